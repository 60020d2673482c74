"""The worker runs the user's code inside each side's Python environment.

It imports nothing from the rest of plandiff. The host, which is the `plandiff` command's own
process, imports the modules that both ends need, such as `wire`. Those modules take only the
standard library.
"""
