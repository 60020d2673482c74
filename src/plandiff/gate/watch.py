"""This module is `plandiff run --watch`: it runs the suite again whenever a file is saved.

The workers stay warm from one pass to the next.
"""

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
from plandiff.cases.paths import display_path
from plandiff.cases.project import SIDES
from plandiff.compare.result import Report
from plandiff.errors import PlandiffError
from plandiff.gate.suite import input_files

_SETTINGS_FILES = ("plandiff.toml", "pyproject.toml")
# This filter rejects such files as bytecode, an editor's swap files and the contents of `.git`.
_DEFAULT_FILTER = watchfiles.DefaultFilter()
# One save is several events, so events this close together count as one change.
_QUIET_MILLISECONDS = 15


def rerun_on_changes(
    paths: Sequence[Path],
    outputs: Sequence[Path],
    check: Callable[[Suite], Report],
    say: Callable[[str], None],
) -> NoReturn:
    """Load and check the suite, wait for a file to change, and repeat until interrupted.

    Every run is made again, since any of them may import the file that was saved. Changes to the
    `outputs` are ignored. A PlandiffError from loading or checking is printed, not raised.
    """
    watcher = Watcher(ignored=outputs)
    folders = [Path(os.path.realpath(path if path.is_dir() else path.parent)) for path in paths]
    above = {parent for folder in folders for parent in folder.parents}
    watcher.add(folders, [*paths, *(parent / name for parent in above for name in _SETTINGS_FILES)])
    while True:
        started = time.time()
        try:
            suite = load_suite(paths)
            watcher.add(_folders_to_watch(suite), input_files(suite), since=started)
            watcher.add([], _loaded_sources(check(suite)), since=started)
        except PlandiffError as error:
            say(f"error: {error}")
        say("\nWatching for changes. Ctrl-C stops.\n")
        first, *others = watcher.wait()
        more = f" and {len(others)} more" if others else ""
        say(f"{display_path(first)}{more} changed\n")


class Watcher:
    """A Watcher reports changes to folder trees and to single files, from background threads."""

    def __init__(self, ignored: Iterable[Path]) -> None:
        """Start with nothing watched. `ignored` are the files that plandiff itself writes."""
        written = {Path(os.path.realpath(file)) for file in ignored}
        self._ignored = written | {folder for file in written for folder in file.parents}
        self._trees: set[Path] = set()
        # These are the roots of the trees, the single files, and every folder above either.
        self._tracked_paths: set[Path] = set()
        self._changes: queue.SimpleQueue[set[Path]] = queue.SimpleQueue()
        self._stop = threading.Event()

    def add(
        self, folders: Iterable[Path], files: Iterable[Path], since: float | None = None
    ) -> None:
        """Start to watch these folders, with all that is in them, and these files.

        A newly watched file that was saved at or after the time `since` counts as changed.
        """
        trees = {tree for tree in _with_link_targets(folders) if not self._is_in_a_tree(tree)}
        known = self._trees | self._tracked_paths
        single_files = {
            path for path in _with_link_targets(files) - known if not self._is_in_a_tree(path)
        }
        if not trees and not single_files:
            return
        self._trees = self._trees | trees
        self._tracked_paths = self._tracked_paths.union(
            *([p, *p.parents] for p in trees | single_files)
        )
        self._restart()
        if missed := {file for file in single_files if since and _saved_at(file) >= since}:
            self._changes.put(missed)

    def wait(self) -> list[Path]:
        """Block until something has changed since the last call, and return the changed paths."""
        changed = self._changes.get()
        while not self._changes.empty():
            changed |= self._changes.get()
        # A watch follows a folder and not its name, so a replaced folder needs a new watch.
        if any(not path.is_file() for path in changed & self._tracked_paths):
            self._restart()
        return sorted(changed)

    def _is_in_a_tree(self, path: Path) -> bool:
        """Check whether the path is a watched folder tree, or is inside one."""
        return not self._trees.isdisjoint([path, *path.parents])

    def _restart(self) -> None:
        """Start new threads for all that is watched, and then stop the previous ones."""
        stop_previous, self._stop = self._stop, threading.Event()
        roots = {tree for tree in self._trees if self._trees.isdisjoint(tree.parents)}
        parent_folders = {
            path.parent for path in self._tracked_paths if not self._is_in_a_tree(path.parent)
        }
        self._listen(roots, recursive=True)
        self._listen(parent_folders, recursive=False)
        stop_previous.set()

    def _listen(self, folders: set[Path], *, recursive: bool) -> None:
        """Start a thread that watches the readable folders, and wait until it is listening.

        Raise PlandiffError if the thread dies before it is listening.
        """
        present = [f for f in folders if os.path.isdir(f) and os.access(f, os.R_OK)]
        if not present:
            return
        listening, stop = threading.Event(), self._stop

        def matters(change: watchfiles.Change, name: str) -> bool:
            """Check whether an event counts, and signal that the thread is listening."""
            # Any event proves that the watch is on. If a nearby file is written all the time, the
            # loop below never gets the quiet moment in which it would say so.
            listening.set()
            return self._matters(change, Path(name))

        def listen() -> None:
            """Put each batch of changed paths on the queue, until `stop` is set."""
            # If a folder was removed just now, that removal brings a restart which deals with it.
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
                raise PlandiffError(
                    f"cannot watch {present[0]} for changes. Check the system's limit on file "
                    "watches, or run without --watch"
                )

    def _matters(self, change: watchfiles.Change, path: Path) -> bool:
        """Check whether a file system event should make the suite run again."""
        if change == watchfiles.Change.modified and path.is_dir():
            return False
        if path in self._tracked_paths:
            return True
        tree = next((parent for parent in path.parents if parent in self._trees), None)
        if tree is None or path in self._ignored or path.name.startswith(".plandiff-"):
            return False
        return _DEFAULT_FILTER(change, str(path.relative_to(tree)))


def _with_link_targets(paths: Iterable[Path]) -> set[Path]:
    """Return each path as an absolute path, and also its target if it is a symbolic link.

    Both are watched, since a link may be pointed elsewhere, and its target may be edited.
    """
    return {
        Path(os.path.normpath(name))
        for path in set(paths)
        for name in (os.path.join(os.path.realpath(path.parent), path.name), os.path.realpath(path))
    }


def _saved_at(file: Path) -> float:
    """Return the time at which a file was last modified, or 0 if there is no such file."""
    return os.path.getmtime(file) if os.path.isfile(file) else 0


def _folders_to_watch(suite: Suite) -> Iterator[Path]:
    """Yield the folders in which a file may matter although no case names it.

    Such a file may be a prompt, data, or a module that is yet to be written.
    """
    for case in suite.cases:
        yield from case.project.pythonpath
        if case.project.file:
            yield case.project.file.parent
    runs = [run for case in suite.cases for run in case.runs]
    yield from {file for run in runs for file in run.files.values()}
    references = {
        r for run in runs for side in SIDES for r in run.code(side).path_references().values()
    }
    for reference in references:
        folder = Path(reference.folder)
        while folder != folder.parent and (folder.parent / "__init__.py").is_file():
            folder = folder.parent
        yield folder


def _loaded_sources(report: Report) -> set[Path]:
    """Return the user's Python files that any of the report's runs loaded."""
    files = {file for run in report.runs for side in SIDES for file in run.side(side).sources}
    return set(map(Path, files))
