"""A function is called with the kernel and its arguments, and returns its result."""

from .adapter import Adapter

Era = Adapter
