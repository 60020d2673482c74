"""The view on a terminal: nothing for a pass, and for the rest what, why and what next."""

from collections.abc import Iterable

from rich.console import Console
from rich.table import Table
from rich.text import Text

from plandiff.compare.result import Report, RunResult
from plandiff.report import wording
from plandiff.report.contrast import Line
from plandiff.report.view import Row, RunView, SuiteView, said

COLOURS = {
    "same": "green",
    "accepted": "cyan",
    "diverged": "red",
    "unmet": "yellow",
    "error": "magenta",
}
_STYLES = {"": "", "differs": "bold underline red", "quiet": "dim"}


def styled(line: Line) -> Text:
    return Text.assemble(*((span.text, _STYLES[span.mark]) for span in line))


def print_block(console: Console, label: str, colour: str, title: str, rows: Iterable[Row]) -> None:
    heading = Text.assemble((f"{label.upper():9}", f"bold {colour}"), (title, "bold"))
    console.print(heading, soft_wrap=True)
    print_rows(console, rows)
    console.print()


def print_rows(console: Console, rows: Iterable[Row]) -> None:
    """Labelled rows that wrap under their own text, with no padding left at the ends of lines."""
    for row in rows:
        content, width = styled(row.line), max(console.width - 9, 20)
        lines = [content] if row.is_command else content.wrap(console, width, overflow="fold")
        for number, line in enumerate(lines):
            line.rstrip()
            label = f"  {'' if number else row.label:7}"
            console.print(Text.assemble((label, "dim"), line), soft_wrap=True)


def log_run(console: Console, run: RunResult) -> None:
    """As `print_run`, but with a plain line for a run that has nothing to show."""
    if run.is_quiet:
        console.file.write(f"same     {RunView(run).title}\n")
    print_run(console, run)


def print_run(console: Console, run: RunResult, *, can_explain: bool = True) -> None:
    if not run.is_quiet:
        view = RunView(run)
        rows = view.brief(can_explain=can_explain)
        print_block(console, run.verdict, COLOURS[run.verdict], view.title, rows)


def print_sides(
    console: Console, headings: Iterable[str], rows: Iterable[tuple[str, bool, Text, Text]]
) -> None:
    """Each row has a label, whether the sides differ in it, and a cell for each side."""
    first, *sides = headings
    table = Table(box=None, pad_edge=False, expand=True, header_style="dim")
    table.add_column(f"  {first}", overflow="fold", max_width=28)
    for side in sides:
        table.add_column(Text(side), overflow="fold", ratio=1)
    for label, differs, *cells in rows:
        table.add_row(
            Text.assemble(("! ", "bold red") if differs else ("= ", "dim"), label), *cells
        )
    print_table(console, table)


def print_table(console: Console, table: Table) -> None:
    """Without the padding that rich leaves at the ends of lines."""
    with console.capture() as drawn:
        console.print(table)
    for line in drawn.get().splitlines():
        console.file.write(line.rstrip() + "\n")
    console.print()


def print_summary(console: Console, report: Report, skipped: int = 0) -> None:
    view = SuiteView(report)
    if view.settings:
        console.print(Text("Model settings, old -> modern", "bold"))
        for change in view.settings:
            console.print(Text(f"  {change}"), soft_wrap=True)
        print_rows(console, [view.settings_remedy])
        console.print()
    if view.causes:
        console.print(Text("Runs by cause", "bold"))
        for cause, runs, _ in view.causes:
            console.print(Text(f"{runs:5}  {cause}"))
        console.print()
    print_rows(console, [*(said("why", omission) for omission in report.omissions()), *view.notes])
    if skipped:
        files = wording.count(skipped, "YAML file")
        console.print(Text(f"Skipped {files} with no case in it.", "dim"))
    totals = wording.totals(report), "bold green" if view.passed else "bold red"
    aside = f"  ({view.versions})" if view.versions else ""
    console.print(Text.assemble(totals, (aside, "dim")), soft_wrap=True)
