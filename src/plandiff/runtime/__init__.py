"""Environments and workers. Nothing outside this package starts a process."""
