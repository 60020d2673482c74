"""The files that a suite depends on."""

from collections.abc import Iterator
from pathlib import Path

from plandiff.cases import stored
from plandiff.cases.case import SIDES, Suite


def inputs_of(suite: Suite) -> Iterator[Path]:
    """The files that a suite names, and those that plandiff keeps beside its cases."""
    yield from suite.skipped
    for case in suite.cases:
        yield from (case.path, *(stored.beside(case.path, k) for k in stored.KINDS))
        yield from filter(None, [case.project.file, case.source and case.source.file])
        yield from filter(None, (case.project.side(side).requirements_file for side in SIDES))
        for run in case.runs:
            yield from run.files.values()
            for code in map(run.code, SIDES):
                yield from (Path(reference.location) for reference in code.on_disk().values())
