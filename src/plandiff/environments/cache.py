"""Keep built environments in the cache folder, and record which of them are ready.

The folder has this layout:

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
    """An Environment is a venv that has passed its check, with its SDK and Python versions."""

    venv: Path
    sdk: str
    python_version: str

    @property
    def title(self) -> str:
        """Return the SDK's name and release. For a successor, `sdk` holds both already."""
        return f"Semantic Kernel {self.sdk}" if self.sdk[0].isdigit() else self.sdk

    @property
    def python(self) -> Path:
        return python_in(self.venv)

    @property
    def lock(self) -> Path:
        """Return the path of the lock that the environment was built from."""
        return self.venv / "lock.txt"


def folder(key: str) -> Path:
    """Return the folder of a cache entry, whether or not it exists."""
    return cache_folder() / "environments" / key


def entries() -> list[str]:
    """Return the key of every entry in the cache, ready or not."""
    return sorted(path.name for path in cache_folder().glob("environments/*-" + "[0-9a-f]" * 16))


def python_in(venv: Path) -> Path:
    """Return the path of a venv's interpreter."""
    return venv / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def site_packages_of(python: Path) -> Path:
    """Return the folder of the packages in the venv that an interpreter belongs to."""
    patterns = "lib/*/site-packages", "Lib/site-packages"
    return next(folder for pattern in patterns for folder in python.parents[1].glob(pattern))


def find(key: str) -> Environment | None:
    """Return the ready environment for a key, or None if it is missing, unfinished or unusable."""
    try:
        marker = json.loads((folder(key) / "ready.json").read_bytes())
        environment = Environment(folder(key) / marker["build"], marker["sdk"], marker["python"])
        # The venv only links to its interpreter, which may have been uninstalled since.
        return environment if environment.python.is_file() else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def mark_ready(environment: Environment) -> None:
    """Write the marker file that makes `find` return this environment."""
    marker = {
        "build": environment.venv.name,
        "sdk": environment.sdk,
        "python": environment.python_version,
    }
    # A marker that was cut short does not parse, and so counts as none.
    (environment.venv.parent / "ready.json").write_text(json.dumps(marker), encoding="utf-8")


def discard(key: str) -> None:
    """Remove a cache entry, if any. Its marker goes first, so no remnant counts as ready."""
    (folder(key) / "ready.json").unlink(missing_ok=True)
    shutil.rmtree(folder(key), ignore_errors=True)


@contextmanager
def explaining_write_errors() -> Iterator[None]:
    """Turn an OSError inside the block into a PlandiffError that says how to move the cache."""
    try:
        yield
    except OSError as error:
        raise PlandiffError(
            f"cannot keep environments in {cache_folder()}: {error}\n"
            "Set PLANDIFF_CACHE_DIR to a writable folder with room for them."
        ) from error


@contextmanager
def build_lock(
    key: str, on_wait: Callable[[], None], stop: threading.Event | None = None
) -> Iterator[None]:
    """Hold the file lock that keeps other commands from building or removing a cache entry.

    `on_wait` is called once if another command holds the lock. Setting `stop` ends the wait with
    KeyboardInterrupt. The system frees the lock of a command that is killed.
    """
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
