"""The JSON report, which holds the whole result."""

from collections.abc import Iterator

from plandiff.compare.result import Report


def render(report: Report) -> Iterator[str]:
    """In pieces, a run a line, so that a large report is never in memory twice."""
    yield report.model_dump_json(exclude={"runs"}).removesuffix("}") + ',"runs":['
    for index, run in enumerate(report.runs):
        yield ("," if index else "") + "\n" + run.model_dump_json()
    yield "\n]}\n"
