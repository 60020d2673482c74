"""A summary for a pull request or a job.

Users' text stands only in code spans and blocks. Escaping would not do: GitHub finds mentions and
links in any other text, after it is parsed.
"""

import re
from collections.abc import Iterator, Sequence

from plandiff.compare.result import Report
from plandiff.report import wording
from plandiff.report.view import RunView, SuiteView, plain_lines

# A GitHub comment takes 65,536 characters, and a job summary more.
MAX_BYTES = 60_000
_LINES_SHOWN = 50
_LINE_WIDTH = 400


def render(report: Report) -> Iterator[str]:
    # Less what the closing line may need.
    room = MAX_BYTES - 200
    suite = SuiteView(report)
    shown = [view for view in suite.runs if not view.run.is_quiet]
    for block in _summary(suite):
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


def _summary(suite: SuiteView) -> Iterator[str]:
    yield f"## plandiff {'passed' if suite.passed else 'failed'}\n\n"
    aside = f" ({_span(suite.versions)})" if suite.versions else ""
    yield f"**{wording.totals(suite.report)}**{aside}\n\n"
    for omission in suite.report.omissions():
        yield f"> **Incomplete:** {omission}.\n\n"
    if rows := [f"| {runs:,} | {_cell(cause)} |\n" for cause, runs, _ in suite.causes]:
        yield "| runs | cause |\n| ---: | --- |\n" + "".join(rows) + "\n"
    if suite.settings:
        remedy = _block(plain_lines([suite.settings_remedy]))
        yield "### Model settings, old to modern\n\n" + _block(suite.settings) + remedy
    if suite.notes:
        yield "### Notes\n\n" + _block(
            [line for row in suite.notes for line in row.text.split("\n")]
        )


def _run(view: RunView) -> str:
    marks = {"old": "- ", "first": "- ", "modern": "+ ", "again": "+ "}
    marked = [marks.get(line.partition(" ")[0], "  ") + line for line in plain_lines(view.brief())]
    heading = f"### {view.run.verdict.capitalize()}: {_span(view.title)}"
    return f"{heading}\n\n{_block(marked, 'diff')}"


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
