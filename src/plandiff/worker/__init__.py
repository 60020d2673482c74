"""Runs inside the environments, and imports nothing from the rest of plandiff.

The host imports what both ends need, such as `wire`. That takes only the standard library.
"""
