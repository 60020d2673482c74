"""From two traces to differences, causes and a verdict, in pure functions."""
