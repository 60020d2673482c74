"""Runs inside the environments, and imports nothing from the rest of plandiff.

The host may import the modules that need only the standard library, such as `wire` and `values`.
"""
