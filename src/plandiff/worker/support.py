"""This module checks whether a worker can run in the current interpreter.

When it is run as a script, it exits with the reason if a worker cannot. Every Python 3 has to be
able to parse this file, so it uses no newer syntax, such as f-strings.
"""

import os
import re
import sys

_OLDEST_PYTHON = (3, 10)


def why_unsupported() -> str:
    """Return the reason why a worker cannot run in this interpreter, or "" if it can."""
    if sys.version_info < _OLDEST_PYTHON:
        found = ".".join(map(str, sys.version_info[:2]))
        needed = ".".join(map(str, _OLDEST_PYTHON))
        return "it is Python " + found + ", and plandiff needs " + needed + " or later"
    from importlib import metadata

    try:
        release = metadata.version("semantic-kernel")
    except metadata.PackageNotFoundError:
        return "" if _has_a_successor() else "semantic-kernel is not installed there"
    adapter_files = os.listdir(os.path.join(os.path.dirname(__file__), "sdk"))
    oldest = min(_parse_version(name) for name in adapter_files if name.startswith("since_"))
    if _parse_version(release) < oldest:
        needed = ".".join(map(str, oldest))
        return "it has Semantic Kernel " + release + ", and plandiff needs " + needed + " or later"
    return ""


def _has_a_successor() -> bool:
    """Check whether a framework is installed that has an adapter `sdk/successor_PACKAGE.py`."""
    from importlib.util import find_spec

    files = os.listdir(os.path.join(os.path.dirname(__file__), "sdk"))
    return any(map(find_spec, re.findall(r"successor_(\w+)\.py", " ".join(files))))


def _parse_version(text: str) -> "list[int]":
    """Return the first three numbers in a release or in the name of a `since_X_Y_Z` file."""
    return [int(number) for number in re.findall(r"\d+", text)[:3]]


if __name__ == "__main__":
    sys.exit(why_unsupported() or None)
