"""This module holds the outcome of a port, and writes either all of its files or none."""

import contextlib
import os
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from plandiff.environments.requirements import Requirements
from plandiff.errors import UsageError
from plandiff.porting.app import PlannerChoice


class Change(NamedTuple):
    """A Change holds one file's content before and after the port."""

    file: Path
    # This is the content before the port, or None for a new file.
    old: bytes | None
    new: bytes
    # These are the old and the new text that the diff shows. For a notebook they are its cells.
    diff_texts: tuple[str, str]


class Leftover(NamedTuple):
    """A Leftover is a place that the user has to port by hand, with advice on how.

    The names of the fields are keys of the JSON that `plandiff port` writes.
    """

    file: Path
    # This is the line in the ported file, or in the cell of a notebook.
    line: int
    advice: str
    cell: int | None = None


@dataclass
class Port:
    """A Port holds all that `plandiff port` would change, and all that it has to tell the user."""

    # This holds the folder of each service that is ported, with its old release if that is known.
    services: list[tuple[Path, str | None]] = field(default_factory=list)
    # This is what to record as the modern side's `sdk`, if the port has been given a destination.
    destination: str | None = None
    changes: list[Change] = field(default_factory=list)
    leftovers: list[Leftover] = field(default_factory=list)
    planner_choices: list[PlannerChoice] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # This holds each declaration of packages that names the SDK, with what it asks for once ported.
    requirements: dict[Path, Requirements] = field(default_factory=dict)
    # These lock files name the old release, and their tools will be asked to renew them.
    locks: list[Path] = field(default_factory=list)
    # This is the number of the cases' runs that were made on the written port, or None for none.
    runs: int | None = None

    @property
    def release(self) -> str | None:
        """Return the old release of the SDK, or None if the services do not have the same one."""
        known = {release for _, release in self.services if release}
        return known.pop() if len(known) == 1 else None


def write(changes: Sequence[Change]) -> None:
    """Write every change to disk, or else undo those already written and raise UsageError."""
    temporary_files = {
        change: change.file.resolve().with_name(f".plandiff-{uuid.uuid4().hex}.tmp")
        for change in changes
    }
    applied: list[Change] = []
    try:
        for change, temporary in temporary_files.items():
            if change.old is not None and not os.access(change.file, os.W_OK):
                raise PermissionError(13, "it is read-only")
            temporary.write_bytes(change.new)
            if change.old is not None:
                temporary.chmod(change.file.stat().st_mode)
        for change, temporary in temporary_files.items():
            temporary.replace(change.file.resolve())
            applied.append(change)
    except OSError as error:
        raise UsageError(
            f"cannot write {change.file}: {error.strerror}. No file was changed"
        ) from error
    finally:
        if len(applied) < len(changes):
            _undo(applied)
        for temporary in temporary_files.values():
            with contextlib.suppress(OSError):
                temporary.unlink()


def _undo(changes: Sequence[Change]) -> None:
    """Restore the old content of each changed file, and delete each new file."""
    for change in changes:
        if change.old is None:
            change.file.unlink()
        else:
            change.file.write_bytes(change.old)
