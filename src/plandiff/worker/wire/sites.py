"""This module defines a site, which is a line of the user's code at a moment of a run."""

from typing import NamedTuple


class Site(NamedTuple):
    """A Site says where in the user's code something happened, and when."""

    # The file's path as the side sees it. The host replaces it with the user's own path.
    file: str
    line: int
    # The number of the cell, if the file is a notebook. `line` then counts from the cell's top.
    cell: int | None = None
    # The machine's monotonic clock in nanoseconds, which orders the events of all processes.
    moment: int = 0
