"""This module maps a place in a plan, or a function, to the file and line to edit."""

from functools import cached_property
from pathlib import Path

from plandiff.cases.case import PlanSource
from plandiff.cases.paths import display_path
from plandiff.cases.text import read_text
from plandiff.checks.rules import Finding, Location
from plandiff.worker.wire import Contract


class PlanInFile:
    """A PlanInFile translates lines and columns of a plan's text into those of its file."""

    def __init__(self, source: PlanSource) -> None:
        self._source = source
        self._lines = source.plan.text.split("\n")

    def locate(self, finding: Finding) -> Location:
        """Return where a finding is in the file.

        If YAML folding or escapes have moved the plan's lines, return the line that the plan starts
        on.
        """
        file = self._source.file
        if self._alignment is None:
            return Location(file, self._source.line)
        start, shifts = self._alignment
        column = finding.column
        if column:
            column = max(column + shifts[finding.line - 1], 1)
        return Location(file, start + finding.line - 1, column)

    @cached_property
    def _alignment(self) -> tuple[int, list[int]] | None:
        """Return the file's line number for the plan's first line, and each line's column shift.

        Return None if the plan's lines do not appear in the file one below the other.
        """
        padding = [""] * (len(self._lines) + 1)
        file_lines = read_text(self._source.file).split("\n") + padding
        # In YAML, a text can begin on the line below its key.
        for start in self._source.line, self._source.line + 1:
            pairs = list(zip(self._lines, file_lines[start - 1 :], strict=False))
            if all(plan_line.strip() in file_line for plan_line, file_line in pairs):
                shifts = [
                    file_line.find(plan_line.strip()) - plan_line.find(plan_line.strip())
                    for plan_line, file_line in pairs
                ]
                return start, shifts
        return None


def is_sdk_function(contract: Contract) -> bool:
    """Check whether the function is defined inside the semantic_kernel package."""
    return "semantic_kernel" in Path(contract.file or "").parts


def definition(contract: Contract) -> Location | None:
    """Return where a function is defined, or None for a prompt and for the SDK's own functions."""
    if contract.file is None or contract.line is None or is_sdk_function(contract):
        return None
    return Location(display_path(Path(contract.file)), contract.line)
