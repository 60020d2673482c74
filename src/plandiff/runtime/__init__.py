"""This package runs one side of a run in a worker process, and turns its events into a trace.

It also makes the copies of a project that a side runs in, sends requests to a server under test,
and runs the user's program for `plandiff capture`.
"""
