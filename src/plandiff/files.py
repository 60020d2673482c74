"""Where plandiff keeps its own files, and how it writes one whole or not at all."""

import os
import uuid
from collections.abc import Iterable
from pathlib import Path

from plandiff.errors import UsageError


def cache_folder() -> Path:
    if chosen := os.environ.get("PLANDIFF_CACHE_DIR"):
        return Path(os.path.abspath(os.path.expanduser(chosen)))
    from platformdirs import user_cache_path

    return user_cache_path("plandiff", appauthor=False)


def write_atomically(path: Path, text: str | Iterable[str]) -> None:
    """Replace `path` with `text`, which may come in pieces. A failure leaves it as it was."""
    pieces = [text] if isinstance(text, str) else text
    try:
        if path.exists() and not path.is_file():
            # A pipe or a device, such as /dev/stdout, must not be replaced by a file.
            with path.open("w", encoding="utf-8", newline="") as stream:
                stream.writelines(pieces)
        else:
            _replace(path.resolve(), pieces)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error


def _replace(path: Path, pieces: Iterable[str]) -> None:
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
