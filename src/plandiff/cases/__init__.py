"""Define a case, and find, load, write and accept cases and their project's settings.

`load_suite` in loading.py is the way in. It parses a file into nodes (document.py), checks them
against the schema (schema.py), merges the settings, the case and each run (layers.py, runs.py), and
returns the dataclasses of case.py.
"""
