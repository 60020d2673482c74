"""The whole result, as JSON.

This module writes the JSON report, and reads it back for `plandiff report`.
"""

from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from plandiff.cases import stored
from plandiff.compare.result import Report
from plandiff.errors import UsageError


def render(report: Report) -> Iterator[str]:
    """Yield the JSON in pieces, one run to a line, so a large report is never in memory twice."""
    yield report.model_dump_json(exclude={"runs"}).removesuffix("}") + ',"runs":['
    for index, run in enumerate(report.runs):
        separator = ",\n" if index > 0 else "\n"
        yield separator + run.model_dump_json()
    yield "\n]}\n"


def read(path: Path) -> Report:
    """Return the report saved in a file. Raise UsageError if the file holds no such report."""
    not_a_report = "this is not a report that `plandiff run --json` wrote"
    try:
        report = stored.read(path, Report)
    except UsageError as error:
        if isinstance(error.__cause__, ValidationError):
            raise UsageError(f"{not_a_report}:\n{error}") from error
        raise
    if not report.parts:
        raise UsageError(f"{path}: {not_a_report}")
    return report
