"""This package turns two traces into differences, causes and a verdict, in pure functions."""
