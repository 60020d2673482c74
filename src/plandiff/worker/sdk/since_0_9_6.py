"""This is the adapter from release 0.9.6, whose API is the one that `Adapter` itself has.

A function is called with the kernel and its arguments, and returns its result.
"""

from .adapter import Adapter

Era = Adapter
