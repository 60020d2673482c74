"""From a place in a plan's text, or a function, to the file and line that a user would edit."""

from functools import cached_property
from pathlib import Path

from plandiff.cases.case import PlanSource
from plandiff.cases.paths import shown
from plandiff.cases.text import read_text
from plandiff.checks.rules import Finding, Location
from plandiff.worker.wire import Contract


class PlanInFile:
    def __init__(self, source: PlanSource) -> None:
        self._source = source
        self._lines = source.plan.text.split("\n")

    def locate(self, finding: Finding) -> Location:
        """Where folding or escapes have moved the plan's lines, this is the line it starts on."""
        file = self._source.file
        if self._alignment is None:
            return Location(file, self._source.line)
        start, shifts = self._alignment
        column = finding.column and max(finding.column + shifts[finding.line - 1], 1)
        return Location(file, start + finding.line - 1, column)

    @cached_property
    def _alignment(self) -> tuple[int, list[int]] | None:
        """The file's line for the plan's first, and how far to the right each line stands."""
        written = read_text(self._source.file).split("\n") + [""] * (len(self._lines) + 1)
        # Text can begin on the line below its key.
        for start in self._source.line, self._source.line + 1:
            pairs = list(zip(self._lines, written[start - 1 :], strict=False))
            if all(own.strip() in line for own, line in pairs):
                return start, [
                    line.find(own.strip()) - own.find(own.strip()) for own, line in pairs
                ]
        return None


def is_the_sdks(contract: Contract) -> bool:
    return "semantic_kernel" in Path(contract.file or "").parts


def definition(contract: Contract) -> Location | None:
    """None for a prompt and for the SDK's own functions."""
    if contract.file is None or contract.line is None or is_the_sdks(contract):
        return None
    return Location(shown(Path(contract.file)), contract.line)
