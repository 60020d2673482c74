"""This module finds the line of the user's code that is behind a call, a request or some output."""

import inspect
import os
import sys
import time
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple

from ..ownership import is_user_code
from ..wire import Event, Printed, Site

# A program that prints in a loop from several lines would otherwise send an event for each write.
_MAX_PRINT_SITES = 5000

# This is saved at import, since a run replaces the timers of the `time` module.
now = time.monotonic_ns


class CellSource(NamedTuple):
    """A CellSource says which cell of which notebook a piece of compiled code comes from."""

    notebook: str
    cell: int
    # The number of the cell's lines that come before the code, as a cell magic's own line does.
    skipped_lines: int


# This maps the made-up file name of a notebook's code, such as "<cell 3>", to its source.
cell_sources: dict[str, CellSource] = {}


def site_at(file: str, line: int) -> Site | None:
    """Return the site of a line of compiled code at this moment, if that code is the user's."""
    if source := cell_sources.get(file):
        return Site(source.notebook, line + source.skipped_lines, source.cell, now())
    # Code that was compiled from a string has a name such as "<string>".
    if file.startswith("<") or not is_user_code(file):
        return None
    return Site(file if os.path.isabs(file) else os.path.abspath(file), line, None, now())


def site_of_caller() -> Site | None:
    """Return the innermost line of the user's code on the stack, or None if there is none."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        file = frame.f_code.co_filename
        if is_user_code(file) and (site := site_at(file, frame.f_lineno or 1)):
            return site
        frame = frame.f_back
    return None


def site_of_function(function: Any) -> Site | None:
    """Return the first line of a function, or None if it is not a Python function of the user's."""
    if not inspect.isroutine(function):
        return None
    code = getattr(inspect.unwrap(function), "__code__", None)
    return site_at(code.co_filename, code.co_firstlineno) if code else None


def report_printing(output_file: str, send: Callable[[Event], None]) -> None:
    """Send an event before each write to stdout that comes from another line than the last did.

    `output_file` is the file in which the program's output is kept.
    """
    write = sys.stdout.write
    last_line: object = None
    sent_count = 0

    def note_and_write(text: str) -> int:
        nonlocal last_line, sent_count
        site = site_of_caller() if sent_count < _MAX_PRINT_SITES else None
        if site and (line := (site.file, site.cell, site.line)) != last_line:
            last_line = line
            sent_count += 1
            send(Printed(site, size_of(output_file)))
        return write(text)

    sys.stdout.write = note_and_write  # type: ignore[method-assign]


def size_of(file: str) -> int:
    """Return a file's size in bytes, which is 0 if the file does not exist yet."""
    try:
        return os.stat(file).st_size
    except OSError:
        return 0
