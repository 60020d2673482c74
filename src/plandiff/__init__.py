"""Run a Semantic Kernel plan on the old SDK and the new one, and see what differs."""

__version__ = "0.1.0"
