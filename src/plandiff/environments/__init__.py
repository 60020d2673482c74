"""This package provides the Python environments that the two sides run in.

It chooses an SDK release, resolves a lock, builds a venv with uv, and keeps the venv in a cache.
"""
