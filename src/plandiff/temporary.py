"""Temporary folders that do not pile up, even where their command was killed."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

_PREFIX = "plandiff-"
# Made once the folder is locked, so a folder that has it and no lock has lost its command.
_MARK = ".locked"


@contextlib.contextmanager
def folder() -> Iterator[Path]:
    path = Path(os.path.realpath(tempfile.mkdtemp(prefix=_PREFIX)))
    with _locked(path, wait=True) as is_locked:
        try:
            if is_locked:
                (path / _MARK).touch()
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)


def sweep() -> None:
    """Remove those of this user's folders whose command is gone."""
    for mark in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_MARK}"):
        with contextlib.suppress(OSError), _locked(mark.parent, wait=False) as is_locked:
            if is_locked and mark.parent.lstat().st_uid == os.getuid():
                shutil.rmtree(mark.parent, ignore_errors=True)


@contextlib.contextmanager
def _locked(path: Path, *, wait: bool) -> Iterator[bool]:
    """The system drops the lock with its process, however that ends."""
    if sys.platform == "win32":
        yield False
        return
    import fcntl

    descriptor, is_locked = os.open(path, os.O_RDONLY), False
    try:
        # Another command has it, or the file system has no locks.
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            is_locked = True
        yield is_locked
    finally:
        os.close(descriptor)
