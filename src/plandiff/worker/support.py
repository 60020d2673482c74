"""Whether a worker can run in this interpreter. Run by path, it exits with the reason if not.

Any Python 3 has to be able to read this file.
"""

import os
import re
import sys

_OLDEST_PYTHON = (3, 10)


def obstacle() -> str:
    if sys.version_info < _OLDEST_PYTHON:
        found, needed = (".".join(map(str, v[:2])) for v in (sys.version_info, _OLDEST_PYTHON))
        return "it is Python " + found + ", and plandiff needs " + needed + " or later"
    from importlib import metadata

    try:
        release = metadata.version("semantic-kernel")
    except metadata.PackageNotFoundError:
        return "semantic-kernel is not installed there"
    files = os.listdir(os.path.join(os.path.dirname(__file__), "sdk"))
    oldest = min(_numbers(name) for name in files if name.startswith("since_"))
    if _numbers(release) < oldest:
        supported = ".".join(map(str, oldest))
        return (
            "it has Semantic Kernel " + release + ", and plandiff needs " + supported + " or later"
        )
    return ""


def _numbers(text: str) -> "list[int]":
    return [int(number) for number in re.findall(r"\d+", text)[:3]]


if __name__ == "__main__":
    sys.exit(obstacle() or None)
