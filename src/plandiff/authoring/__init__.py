"""This package writes cases: `capture` from a running program, and `init` from plan files."""
