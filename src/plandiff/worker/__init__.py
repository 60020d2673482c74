"""Runs inside the environments, and imports nothing from the rest of plandiff.

The host may import `wire` and `secrets`, which need only the standard library.
"""
