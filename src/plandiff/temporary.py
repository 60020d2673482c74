"""Make temporary folders that do not pile up, even if the command that made them is killed."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

_PREFIX = "plandiff-"
# This file is made once its folder is locked. So if a folder has the file and is not locked, the
# command that made the folder has ended.
_MARKER_FILE = ".locked"


@contextlib.contextmanager
def folder() -> Iterator[Path]:
    """Yield a new temporary folder, and remove it on exit.

    The folder is locked in the meantime, so that `remove_abandoned` in another command leaves it
    alone.
    """
    path = Path(os.path.realpath(tempfile.mkdtemp(prefix=_PREFIX)))
    with _lock_folder(path, wait=True) as is_locked:
        try:
            if is_locked:
                (path / _MARKER_FILE).touch()
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)


def remove_abandoned() -> None:
    """Remove this user's temporary folders that were left behind by a killed plandiff command."""
    for marker in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_MARKER_FILE}"):
        with contextlib.suppress(OSError), _lock_folder(marker.parent, wait=False) as is_locked:
            if is_locked and marker.parent.lstat().st_uid == os.getuid():
                shutil.rmtree(marker.parent, ignore_errors=True)


@contextlib.contextmanager
def _lock_folder(path: Path, *, wait: bool) -> Iterator[bool]:
    """Try to lock a folder for the length of the block, and yield whether that worked.

    The system releases the lock when the process ends, however it ends. Windows takes no lock.
    """
    if sys.platform == "win32":
        yield False
        return
    import fcntl

    descriptor = os.open(path, os.O_RDONLY)
    is_locked = False
    try:
        # Locking fails if another command holds the lock, or if the file system has no locks.
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            is_locked = True
        yield is_locked
    finally:
        os.close(descriptor)
