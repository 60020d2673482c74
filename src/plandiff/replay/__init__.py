"""This package stands in for the model and for other HTTP services while a run executes.

A loopback server answers each request from the case's script, from a recording, or, while
recording, from the real endpoint.
"""
