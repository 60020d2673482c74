"""This package parses a plan's text into steps, edits them, and translates them into a flow.

A plan is the list of function calls that a planner of the old SDK got from a model. A flow is
ordinary Python that makes those calls on the modern SDK.
"""
