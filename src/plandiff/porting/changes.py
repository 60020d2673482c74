"""What a port comes to, and writing it: all of its files or none."""

import contextlib
import os
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from plandiff.errors import UsageError
from plandiff.porting.app import Choice


class Change(NamedTuple):
    file: Path
    # None for a new file.
    old: bytes | None
    new: bytes
    # As text, for showing. A notebook's is that of its cells.
    texts: tuple[str, str]


class Leftover(NamedTuple):
    file: Path
    # In the ported file, or in its cell.
    line: int
    advice: str
    cell: int | None = None


@dataclass
class Port:
    release: str
    changes: list[Change] = field(default_factory=list)
    left: list[Leftover] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def write(changes: Sequence[Change]) -> None:
    drafts = {c: c.file.resolve().with_name(f".plandiff-{uuid.uuid4().hex}.tmp") for c in changes}
    done: list[Change] = []
    try:
        for change, draft in drafts.items():
            if change.old is not None and not os.access(change.file, os.W_OK):
                raise PermissionError(13, "it is read-only")
            draft.write_bytes(change.new)
            if change.old is not None:
                draft.chmod(change.file.stat().st_mode)
        for change, draft in drafts.items():
            draft.replace(change.file.resolve())
            done.append(change)
    except OSError as error:
        raise UsageError(
            f"cannot write {change.file}: {error.strerror}. No file was changed"
        ) from error
    finally:
        for each in done if len(done) < len(changes) else ():
            each.file.unlink() if each.old is None else each.file.write_bytes(each.old)
        for draft in drafts.values():
            with contextlib.suppress(OSError):
                draft.unlink()
