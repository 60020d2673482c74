"""Capture an app on an old Semantic Kernel, port it, and show that it behaves the same.

plandiff records what the app does as cases. It runs each case on two sides, the old SDK and a
modern one, and reports every difference between their traces with its cause.
"""

__version__ = "0.1.0"
