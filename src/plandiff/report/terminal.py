"""This module prints runs and summaries on the terminal.

A run that passes prints next to nothing. Any other run says what differs, why, and what to do.
"""

from collections.abc import Iterable

from rich.console import Console
from rich.table import Table
from rich.text import Text

from plandiff.compare.differences import Difference
from plandiff.compare.result import Report, RunResult
from plandiff.report import wording
from plandiff.report.contrast import Line
from plandiff.report.table import Agreement
from plandiff.report.view import Row, RunView, SuiteView, text_row, value_rows

COLOURS = {
    "same": "green",
    "accepted": "cyan",
    "diverged": "red",
    "unmet": "yellow",
    "error": "magenta",
}
_STYLES = {
    "": "",
    "differs": "bold underline red",
    "quiet": "dim",
    "added": "green",
    "removed": "red",
}
_SIGNS = {"differs": ("! ", "bold red"), "agrees": ("= ", "dim"), "neutral": ("~ ", "dim")}


def to_rich_text(line: Line) -> Text:
    """Return a line as rich text, with each span in the style of its mark."""
    return Text.assemble(*((span.text, _STYLES[span.mark]) for span in line))


def print_block(console: Console, label: str, colour: str, title: str, rows: Iterable[Row]) -> None:
    """Print a heading of a coloured label and a title, then the rows, then a blank line."""
    heading = Text.assemble((f"{label.upper():9}", f"bold {colour}"), (title, "bold"))
    console.print(heading, soft_wrap=True)
    print_rows(console, rows)
    console.print()


def print_rows(console: Console, rows: Iterable[Row]) -> None:
    """Print each row beside its label, wrapping all but commands, and with no trailing spaces."""
    for row in rows:
        content = to_rich_text(row.line)
        width = max(console.width - 9, 20)
        lines = [content] if row.is_command else content.wrap(console, width, overflow="fold")
        for index, line in enumerate(lines):
            line.rstrip()
            label = row.label if index == 0 else ""
            labelled = Text.assemble((f"  {label:7}", "dim"), line)
            labelled.rstrip()
            console.print(labelled, soft_wrap=True)


def print_differences(console: Console, differences: Iterable[Difference]) -> None:
    """Print each difference's place, its two values and its cause, with a blank line after each."""
    for difference in differences:
        cause = text_row("why", wording.shorten(wording.format_cause(difference), 600))
        print_rows(console, [*value_rows(difference), cause])
        console.print()


def log_run(console: Console, run: RunResult) -> None:
    """Print a run as `print_run` does, but with one plain line for a run with nothing to show."""
    if run.is_quiet:
        console.file.write(f"same     {RunView(run).title}\n")
    print_run(console, run)


def print_run(console: Console, run: RunResult, *, can_explain: bool = True) -> None:
    """Print a run's verdict and brief account, or nothing if the run is `same` with no notes."""
    if not run.is_quiet:
        view = RunView(run)
        rows = view.brief_rows(can_explain=can_explain)
        print_block(console, run.verdict, COLOURS[run.verdict], view.title, rows)


def print_side_by_side(
    console: Console, headings: Iterable[str], rows: Iterable[tuple[str, Agreement, Text, Text]]
) -> None:
    """Print a table with the two sides next to each other, and a sign before each row.

    Each row holds a label, whether the sides agree in that row, and a cell for each side.
    """
    label_heading, *side_headings = headings
    table = Table(box=None, pad_edge=False, expand=True, header_style="dim")
    table.add_column(f"  {label_heading}", overflow="fold", max_width=28)
    for heading in side_headings:
        table.add_column(Text(heading), overflow="fold", ratio=1)
    for label, agreement, *cells in rows:
        table.add_row(Text.assemble(_SIGNS[agreement], label), *cells)
    print_table(console, table)


def print_table(console: Console, table: Table) -> None:
    """Print a table and a blank line, without the padding that rich leaves at line ends."""
    with console.capture() as drawn:
        console.print(table)
    for line in drawn.get().splitlines():
        console.file.write(line.rstrip() + "\n")
    console.print()


def print_summary(console: Console, report: Report, skipped: int = 0) -> None:
    """Print the end of a suite's output: model settings, causes, coverage, notes and totals.

    `skipped` is the number of YAML files that were passed over because they hold no case.
    """
    view = SuiteView(report)
    if view.setting_changes:
        console.print(Text("Model settings, old -> modern", "bold"))
        for change in view.setting_changes:
            console.print(Text(f"  {change}"), soft_wrap=True)
        print_rows(console, [view.settings_remedy])
        console.print()
    if view.causes:
        console.print(Text("Runs by cause", "bold"))
        for cause, run_count, _ in view.causes:
            console.print(Text(f"{run_count:5}  {cause}"))
        console.print()
    if view.coverage:
        console.print(Text(view.coverage, "bold" if report.unseen else ""), soft_wrap=True)
        print_rows(console, view.coverage_rows())
    omissions = [text_row("why", omission) for omission in report.omissions()]
    print_rows(console, [*omissions, *view.notes])
    if skipped:
        files = wording.format_count(skipped, "YAML file")
        console.print(Text(f"Skipped {files} with no case in it.", "dim"))
    totals = wording.format_run_totals(report), "bold green" if view.passed else "bold red"
    versions = f"  ({view.versions})" if view.versions else ""
    console.print(Text.assemble(totals, (versions, "dim")), soft_wrap=True)
