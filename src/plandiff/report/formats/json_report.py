"""The whole result, as JSON."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from plandiff.cases import stored
from plandiff.compare.result import Report
from plandiff.errors import UsageError


def render(report: Report) -> Iterator[str]:
    """In pieces, a run a line, so that a large report is never in memory twice."""
    yield report.model_dump_json(exclude={"runs"}).removesuffix("}") + ',"runs":['
    for index, run in enumerate(report.runs):
        yield ("," if index else "") + "\n" + run.model_dump_json()
    yield "\n]}\n"


def read(path: Path) -> Report:
    foreign = "this is not a report that `plandiff run --json` wrote"
    try:
        report = stored.read(path, Report)
    except UsageError as error:
        if isinstance(error.__cause__, ValidationError):
            raise UsageError(f"{error}\n    So {foreign}.") from error
        raise
    if not report.parts:
        raise UsageError(f"{path}: {foreign}")
    return report
