"""`plandiff run --watch`: running again, on the warm workers, whenever a file is saved."""

import os
import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import watchfiles

from plandiff.cases.case import Suite
from plandiff.cases.loading import load_suite
from plandiff.cases.paths import shown
from plandiff.cases.project import SIDES
from plandiff.compare.result import Report
from plandiff.errors import PlandiffError
from plandiff.gate.suite import inputs_of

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


_SETTINGS = ("plandiff.toml", "pyproject.toml")


def rerun_on_changes(
    paths: Sequence[Path],
    outputs: Sequence[Path],
    check: Callable[[Suite], Report],
    say: Callable[[str], None],
) -> NoReturn:
    """Every run is run again, since any of them may import the file that was saved."""
    watcher = Watcher(ignored=outputs)
    folders = [Path(os.path.realpath(path if path.is_dir() else path.parent)) for path in paths]
    above = {parent for folder in folders for parent in folder.parents}
    watcher.add(folders, [*paths, *(parent / name for parent in above for name in _SETTINGS)])
    while True:
        started = time.time()
        try:
            suite = load_suite(paths)
            watcher.add(_folders(suite), inputs_of(suite), since=started)
            watcher.add([], _sources(check(suite)), since=started)
        except PlandiffError as error:
            say(f"error: {error}")
        say("\nWatching for changes. Ctrl-C stops.\n")
        first, *others = watcher.wait()
        say(f"{shown(first)}{f' and {len(others)} more' if others else ''} changed\n")


def _folders(suite: Suite) -> Iterator[Path]:
    """Where a file may matter that nothing names: a prompt, data, or a module yet to be written."""
    for case in suite.cases:
        yield from case.project.pythonpath
        if case.project.file:
            yield case.project.file.parent
    runs = [run for case in suite.cases for run in case.runs]
    yield from {file for run in runs for file in run.files.values()}
    references = {r for run in runs for side in SIDES for r in run.code(side).on_disk().values()}
    for reference in references:
        folder = Path(reference.folder)
        while folder != folder.parent and (folder.parent / "__init__.py").is_file():
            folder = folder.parent
        yield folder


def _sources(report: Report) -> set[Path]:
    files = {file for run in report.runs for side in SIDES for file in run.side(side).sources}
    return set(map(Path, files))
