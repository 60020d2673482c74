"""This module holds what `init` reports about each file, and writes files that must be new."""

from dataclasses import dataclass, field
from pathlib import Path

from plandiff.errors import UsageError


@dataclass(frozen=True)
class Outcome:
    """An Outcome tells the user what `init` did about one file, and what is left to do."""

    headline: str
    # These are the things that the user must do before the plan can be checked.
    todos: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def write_new_file(path: Path, text: str) -> None:
    """Create a file with this text, and any missing folders.

    Raise UsageError if the file exists already or cannot be written.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        stream = path.open("x", encoding="utf-8", newline="")
        try:
            with stream:
                stream.write(text)
        except BaseException:
            # The next attempt would keep a half-written case, since it overwrites nothing.
            path.unlink()
            raise
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}: {error.filename}") from error
