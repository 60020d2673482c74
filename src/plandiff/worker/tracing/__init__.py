"""This package watches what the user's code does, for runs and for capture alike.

`tracer` reports calls and requests. The other modules cover values, errors, ports, the clock,
effects, and the blind spots that a trace cannot hold.
"""
