"""Waiting for a change to some files and folders, even those that are replaced or not yet there."""

import os
import queue
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import watchfiles

from plandiff.errors import PlandiffError

_NOISE = watchfiles.DefaultFilter()
# A save is several events, and should be one change.
_QUIET_MILLISECONDS = 15


class Watcher:
    def __init__(self, ignored: Iterable[Path]) -> None:
        """`ignored` are the files that we write ourselves."""
        written = {Path(os.path.realpath(file)) for file in ignored}
        self._ours = written | {folder for file in written for folder in file.parents}
        self._trees: set[Path] = set()
        # The trees' tops and the single files, and every folder on the way to them.
        self._places: set[Path] = set()
        self._changes: queue.SimpleQueue[set[Path]] = queue.SimpleQueue()
        self._stop = threading.Event()

    def add(
        self, folders: Iterable[Path], files: Iterable[Path], since: float | None = None
    ) -> None:
        """Watch these too. A file that is new to us, and was saved after `since`, has changed."""
        trees = {tree for tree in _both_names(folders) if not self._is_in_a_tree(tree)}
        known = self._trees | self._places
        singles = {f for f in _both_names(files) - known if not self._is_in_a_tree(f)}
        if not trees and not singles:
            return
        self._trees = self._trees | trees
        self._places = self._places.union(*([p, *p.parents] for p in trees | singles))
        self._restart()
        if missed := {file for file in singles if since and _saved_at(file) >= since}:
            self._changes.put(missed)

    def wait(self) -> list[Path]:
        """What has changed since the last call, as soon as anything has."""
        changed = self._changes.get()
        while not self._changes.empty():
            changed |= self._changes.get()
        # A watch belongs to the folder that was there, not to its name.
        if any(not path.is_file() for path in changed & self._places):
            self._restart()
        return sorted(changed)

    def _is_in_a_tree(self, path: Path) -> bool:
        return not self._trees.isdisjoint([path, *path.parents])

    def _restart(self) -> None:
        earlier, self._stop = self._stop, threading.Event()
        tops = {tree for tree in self._trees if self._trees.isdisjoint(tree.parents)}
        ways = {p.parent for p in self._places if not self._is_in_a_tree(p.parent)}
        self._listen(tops, recursive=True)
        self._listen(ways, recursive=False)
        earlier.set()

    def _listen(self, folders: set[Path], *, recursive: bool) -> None:
        present = [f for f in folders if os.path.isdir(f) and os.access(f, os.R_OK)]
        if not present:
            return
        listening, stop = threading.Event(), self._stop

        def matters(change: watchfiles.Change, name: str) -> bool:
            # Beside a file that is written all the time, there is never a quiet moment to tell by.
            listening.set()
            return self._matters(change, Path(name))

        def listen() -> None:
            # A folder that went just now is met again by the restart that its going brings.
            with suppress(FileNotFoundError):
                for changes in watchfiles.watch(
                    *present,
                    watch_filter=matters,
                    recursive=recursive,
                    step=_QUIET_MILLISECONDS,
                    debounce=10 * _QUIET_MILLISECONDS,
                    stop_event=stop,
                    rust_timeout=2 * _QUIET_MILLISECONDS,
                    yield_on_timeout=True,
                    ignore_permission_denied=True,
                ):
                    listening.set()
                    if changes:
                        self._changes.put({Path(path) for _, path in changes})
            listening.set()

        thread = threading.Thread(target=listen, daemon=True)
        thread.start()
        # A save that came before the thread was listening would be lost.
        while not listening.wait(0.05):
            if not thread.is_alive():
                raise PlandiffError(f"cannot watch {present[0]}")

    def _matters(self, change: watchfiles.Change, path: Path) -> bool:
        if change == watchfiles.Change.modified and path.is_dir():
            return False
        if path in self._places:
            return True
        tree = next((parent for parent in path.parents if parent in self._trees), None)
        if tree is None or path in self._ours or path.name.startswith(".plandiff-"):
            return False
        return _NOISE(change, str(path.relative_to(tree)))


def _both_names(paths: Iterable[Path]) -> set[Path]:
    """A link may be pointed elsewhere, and what it points to may be edited."""
    return {
        Path(os.path.normpath(name))
        for path in set(paths)
        for name in (os.path.join(os.path.realpath(path.parent), path.name), os.path.realpath(path))
    }


def _saved_at(file: Path) -> float:
    return os.path.getmtime(file) if os.path.isfile(file) else 0
