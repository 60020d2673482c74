"""A summary for a pull request or a job.

Users' text stands only in code spans and blocks. Escaping would not do: GitHub finds mentions and
links in any other text, after it is parsed.
"""

import re
from collections.abc import Iterator, Sequence

from plandiff.compare.causes import CAUSES
from plandiff.compare.result import Report, RunResult
from plandiff.report import terminal, wording

# A GitHub comment takes 65,536 characters, and a job summary more.
MAX_BYTES = 60_000
_LINES_SHOWN = 25
_LINE_WIDTH = 400


def render(report: Report) -> Iterator[str]:
    # Less what the closing line may need.
    room = MAX_BYTES - 200
    shown = [run for run in report.runs if not run.is_quiet]
    shown.sort(key=lambda run: (run.passed, run.verdict != "error"))
    for block in _summary(report):
        if (size := len(block.encode())) <= room:
            room -= size
            yield block
    for number, run in enumerate(shown):
        block = _run(run)
        room -= len(block.encode())
        if room < 0:
            left = wording.count(len(shown) - number, "more run")
            yield f"{left} did not fit here. The HTML and JSON reports have every run.\n"
            return
        yield block


def _summary(report: Report) -> Iterator[str]:
    yield f"## plandiff {'failed' if report.exit_code() else 'passed'}\n\n"
    versions = wording.versions(report.runs)
    aside = f" ({_span(versions)})" if versions else ""
    yield f"**{wording.totals(report)}**{aside}\n\n"
    for omission in report.omissions():
        yield f"> **Incomplete:** {omission}.\n\n"
    if causes := wording.runs_by_cause(report):
        rows = [f"| {runs:,} | {_cell(cause)} |\n" for cause, runs in causes.most_common()]
        yield "| runs | cause |\n| ---: | --- |\n" + "".join(rows) + "\n"
    if changes := wording.setting_changes(report):
        remedy = _block([f"fix    {CAUSES['model-settings'].remedy}"])
        yield "### Model settings, old to modern\n\n" + _block(changes) + remedy
    if report.notes:
        lines = [line for note in report.notes for line in wording.visible_lines(note)]
        yield "### Notes\n\n" + _block(lines)


def _run(run: RunResult) -> str:
    marks = {"old": "- ", "first": "- ", "modern": "+ ", "again": "+ "}
    lines = terminal.plain_lines(run)
    marked = [marks.get(line.partition(" ")[0], "  ") + line for line in lines]
    return (
        f"### {run.verdict.capitalize()}: {_span(wording.title(run))}\n\n{_block(marked, 'diff')}"
    )


def _span(text: str) -> str:
    text = wording.shorten(wording.visible(text), _LINE_WIDTH)
    fence = _fence(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _cell(text: str) -> str:
    # Parsers disagree on how to escape a pipe in a table, so it is spelt out.
    return _span(text.replace("|", "\\x7c"))


def _block(lines: Sequence[str], language: str = "text") -> str:
    kept = [wording.shorten(line, 2 * _LINE_WIDTH) for line in lines[:_LINES_SHOWN]]
    if left := len(lines) - len(kept):
        kept.append(f"… and {wording.count(left, 'more line')}")
    text = "\n".join(kept)
    fence = _fence(text, 3)
    return f"{fence}{language}\n{text}\n{fence}\n\n"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
