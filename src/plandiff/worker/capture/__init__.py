"""This package observes a program from inside, for `plandiff capture`. It changes no outcome."""
