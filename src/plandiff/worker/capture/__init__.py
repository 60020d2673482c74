"""Observing a program from inside it, for `plandiff capture`. It changes no outcome."""
