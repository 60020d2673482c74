"""`plandiff run --watch`: run again, on the warm workers, whenever a file is saved."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NoReturn

import watchfiles

from plandiff.cases.loading import load_suite
from plandiff.cases.model import SIDES, Suite
from plandiff.cli.console import complain, progress
from plandiff.errors import PlandiffError


def watch(
    paths: Sequence[Path], outputs: Sequence[Path], check: Callable[[Suite], object]
) -> NoReturn:
    """Every run is run again, since any of them may import the file that was saved."""
    saved = threading.Event()
    watched: set[Path] = set()
    written = {os.path.realpath(output) for output in outputs}

    def look_after(places: Iterator[Path]) -> None:
        folders = {Path(os.path.realpath(p if p.is_dir() else p.parent)) for p in places}
        for folder in sorted(folders):
            if folder.is_dir() and watched.isdisjoint([folder, *folder.parents]):
                watched.add(folder)
                _start_watching(folder, written, saved)

    look_after(iter(paths))
    while True:
        saved.clear()
        try:
            suite = load_suite(paths)
            look_after(_inputs(suite))
            check(suite)
        except PlandiffError as error:
            complain(str(error))
        progress("\nWatching for changes. Ctrl-C stops.\n")
        saved.wait()


def _start_watching(folder: Path, written: set[str], saved: threading.Event) -> None:
    default_filter = watchfiles.DefaultFilter()

    def matters(change: watchfiles.Change, path: str) -> bool:
        # Our own reports, their drafts and their folder must not set off another round.
        ours = path in written or Path(path).name.startswith(".plandiff-") or os.path.isdir(path)
        return not ours and default_filter(change, os.path.relpath(path, folder))

    listening = threading.Event()

    def listen() -> None:
        for changes in watchfiles.watch(
            folder,
            watch_filter=matters,
            step=15,
            rust_timeout=50,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            listening.set()
            if changes:
                saved.set()

    thread = threading.Thread(target=listen, daemon=True)
    thread.start()
    # A save that came before the watcher was listening would be lost.
    while not listening.wait(0.05):
        if not thread.is_alive():
            raise PlandiffError(f"cannot watch {folder}")


def _inputs(suite: Suite) -> Iterator[Path]:
    for case in suite.cases:
        yield from case.project.pythonpath
        yield from filter(None, [case.project.file, case.source and case.source.file])
        for run in case.runs:
            yield from run.files.values()
            for code in map(run.code, SIDES):
                references = [
                    code.kernel,
                    code.flow,
                    code.observe,
                    *(p.use for p in code.plugins.values()),
                ]
                yield from (Path(r.location) for r in references if r and r.kind != "module")
