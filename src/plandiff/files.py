"""Locate plandiff's cache folder, and write files atomically."""

import os
import uuid
from collections.abc import Iterable
from pathlib import Path

from plandiff.errors import UsageError


def cache_folder() -> Path:
    """Return the folder that PLANDIFF_CACHE_DIR names, or else plandiff's user cache folder."""
    if configured := os.environ.get("PLANDIFF_CACHE_DIR"):
        return Path(os.path.abspath(os.path.expanduser(configured)))
    from platformdirs import user_cache_path

    return user_cache_path("plandiff", appauthor=False)


def write_atomically(path: Path, text: str | Iterable[str]) -> None:
    """Replace the file at `path` with `text`, which may come in pieces.

    Missing folders are created, and a pipe or a device is written to directly. If writing fails,
    raise UsageError and leave the file as it was. A BrokenPipeError is passed on.
    """
    pieces = [text] if isinstance(text, str) else text
    try:
        if path.exists() and not path.is_file():
            # A pipe or a device, such as /dev/stdout, must not be replaced by a file.
            with path.open("w", encoding="utf-8", newline="") as stream:
                stream.writelines(pieces)
        else:
            _replace_file(path.resolve(), pieces)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error


def _replace_file(path: Path, pieces: Iterable[str]) -> None:
    """Write a temporary file beside `path` and rename it to `path`, keeping the permissions."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".plandiff-{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("x", encoding="utf-8", newline="") as stream:
            stream.writelines(pieces)
            stream.flush()
            os.fsync(stream.fileno())
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
