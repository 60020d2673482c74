"""`plandiff run --watch`: run again, on the warm workers, whenever a file is saved."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NoReturn

from plandiff.cases.case import SIDES, Suite
from plandiff.cases.loading import load_suite
from plandiff.cases.paths import shown
from plandiff.compare.result import Report
from plandiff.errors import PlandiffError
from plandiff.gate.inputs import inputs_of
from plandiff.gate.watcher import Watcher

_SETTINGS = ("plandiff.toml", "pyproject.toml")


def watch(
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
