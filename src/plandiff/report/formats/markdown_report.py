"""A summary for a pull request or a job.

This module renders the Markdown report. Text from the user's runs appears only in code spans and
code blocks. Escaping would not do, because GitHub finds mentions and links in any other text after
it has parsed the Markdown.
"""

import re
from collections.abc import Iterator, Sequence

from plandiff.compare.result import Report
from plandiff.report import wording
from plandiff.report.view import RunView, SuiteView, plain_lines

# A GitHub comment takes 65,536 characters, and a job summary more.
MAX_BYTES = 60_000
_LINES_SHOWN = 50
# Each takes two lines, and they have to fit into one block with the reason for a failure.
_UNSEEN_SHOWN = 24
_LINE_WIDTH = 400


def render(report: Report) -> Iterator[str]:
    """Yield the Markdown in blocks: the summary, and then each run that has something to show.

    The blocks stay within `MAX_BYTES`. A last line counts the runs that did not fit.
    """
    # Some bytes are kept back for the line that counts the runs that did not fit.
    bytes_left = MAX_BYTES - 200
    suite = SuiteView(report)
    views = [view for view in suite.runs if not view.run.is_quiet]
    for block in _summary_blocks(suite):
        if (size := len(block.encode())) <= bytes_left:
            bytes_left -= size
            yield block
    for index, view in enumerate(views):
        block = _run_section(view)
        bytes_left -= len(block.encode())
        if bytes_left < 0:
            more_runs = wording.format_count(len(views) - index, "more run")
            yield f"{more_runs} did not fit here. The HTML and JSON reports have every run.\n"
            return
        yield block


def _summary_blocks(suite: SuiteView) -> Iterator[str]:
    """Yield the heading and totals, then any omissions, causes, coverage, settings and notes."""
    yield f"## plandiff {'passed' if suite.passed else 'failed'}\n\n"
    versions = f" ({_code_span(suite.versions)})" if suite.versions else ""
    yield f"**{wording.format_run_totals(suite.report)}**{versions}\n\n"
    for omission in suite.report.omissions():
        yield f"> **Incomplete:** {omission}.\n\n"
    if rows := [f"| {runs:,} | {_table_cell(cause)} |\n" for cause, runs, _ in suite.causes]:
        yield "| runs | cause |\n| ---: | --- |\n" + "".join(rows) + "\n"
    if suite.coverage:
        rows_text = (
            _code_block(lines) if (lines := plain_lines(suite.coverage_rows(_UNSEEN_SHOWN))) else ""
        )
        yield f"{suite.coverage}\n\n{rows_text}"
    if suite.setting_changes:
        remedy = _code_block(plain_lines([suite.settings_remedy]))
        yield "### Model settings, old to modern\n\n" + _code_block(suite.setting_changes) + remedy
    if suite.notes:
        lines = [line for row in suite.notes for line in row.text.split("\n")]
        yield "### Notes\n\n" + _code_block(lines)


def _run_section(view: RunView) -> str:
    """Return a run's heading and brief account, as a diff so that the two values get colours."""
    signs = {"old": "- ", "first": "- ", "modern": "+ ", "again": "+ "}
    diff_lines = []
    for line in plain_lines(view.brief_rows()):
        label = line.partition(" ")[0]
        diff_lines.append(signs.get(label, "  ") + line)
    heading = f"### {view.run.verdict.capitalize()}: {_code_span(view.title)}"
    return f"{heading}\n\n{_code_block(diff_lines, 'diff')}"


def _code_span(text: str) -> str:
    """Return the text as inline code, on one line of limited length."""
    text = wording.shorten(wording.make_visible(text), _LINE_WIDTH)
    fence = _backtick_fence(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _table_cell(text: str) -> str:
    """Return the text as inline code that is safe inside a table's cell."""
    # Parsers disagree on how to escape a pipe in a table, so it is written as a hex escape.
    return _code_span(text.replace("|", "\\x7c"))


def _code_block(lines: Sequence[str], language: str = "text") -> str:
    """Return the lines as a fenced code block, cut to a limited width and number of lines."""
    kept = [wording.shorten(line, 2 * _LINE_WIDTH) for line in lines[:_LINES_SHOWN]]
    if hidden_count := len(lines) - len(kept):
        kept.append(f"… and {wording.format_count(hidden_count, 'more line')}")
    text = "\n".join(kept)
    fence = _backtick_fence(text, 3)
    return f"{fence}{language}\n{text}\n{fence}\n\n"


def _backtick_fence(text: str, minimum: int) -> str:
    """Return at least `minimum` backticks, and more than the text has in a row anywhere."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(minimum, longest + 1)
