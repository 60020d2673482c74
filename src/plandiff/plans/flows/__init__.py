"""This package writes flows: Python modules that do a plan's work on the modern SDK."""
