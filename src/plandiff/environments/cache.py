"""Where environments are kept, and how one comes to count as ready.

environments/KEY/ready.json   names the build that passed its check; written last
environments/KEY/BUILD/       a venv. Each attempt has its own, so that an installer that
                              outlived a killed command cannot write into a later one
locks/KEY                     held while KEY is built or removed
latest/NAME                   the newest SDK release, as last seen
"""

import json
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from plandiff.errors import PlandiffError
from plandiff.files import cache_folder


@dataclass(frozen=True)
class Environment:
    venv: Path
    sdk: str
    python_version: str

    @property
    def python(self) -> Path:
        return python_in(self.venv)

    @property
    def lock(self) -> Path:
        return self.venv / "lock.txt"


def folder(key: str) -> Path:
    return cache_folder() / "environments" / key


def entries() -> list[str]:
    """Everything in the cache, ready or not."""
    return sorted(path.name for path in cache_folder().glob("environments/*-" + "[0-9a-f]" * 16))


def python_in(venv: Path) -> Path:
    return venv / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def find(key: str) -> Environment | None:
    try:
        mark = json.loads((folder(key) / "ready.json").read_bytes())
        found = Environment(folder(key) / mark["build"], mark["sdk"], mark["python"])
        # The venv only links to its interpreter, which may have been uninstalled since.
        return found if found.python.is_file() else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def mark_ready(built: Environment) -> None:
    mark = {"build": built.venv.name, "sdk": built.sdk, "python": built.python_version}
    # A mark that was cut short does not parse, and so counts as none.
    (built.venv.parent / "ready.json").write_text(json.dumps(mark), encoding="utf-8")


def discard(key: str) -> None:
    (folder(key) / "ready.json").unlink(missing_ok=True)
    shutil.rmtree(folder(key), ignore_errors=True)


@contextmanager
def usable() -> Iterator[None]:
    """Explain a failure to write to the cache."""
    try:
        yield
    except OSError as error:
        raise PlandiffError(
            f"cannot keep environments in {cache_folder()}: {error}\n"
            "Set PLANDIFF_CACHE_DIR to a writable folder with room for them."
        ) from error


@contextmanager
def exclusive(
    key: str, on_wait: Callable[[], None], stop: threading.Event | None = None
) -> Iterator[None]:
    """Keep other commands away from `key`. The system frees the lock of one that is killed."""
    import filelock

    (cache_folder() / "locks").mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(cache_folder() / "locks" / key)
    waiting = False
    while not lock.is_locked:
        if stop and stop.is_set():
            raise KeyboardInterrupt
        try:
            lock.acquire(timeout=0.2)
        except filelock.Timeout:
            if not waiting:
                on_wait()
            waiting = True
    try:
        yield
    finally:
        lock.release()
