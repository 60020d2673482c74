"""This module prints the output of `plandiff explain`: all that is known about one run."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from plandiff.cases.case import Run
from plandiff.cases.project import SIDES, Side
from plandiff.compare.origins import argument_sources, walk_run
from plandiff.compare.result import RunResult
from plandiff.report import terminal
from plandiff.report.contrast import Line
from plandiff.report.table import table_rows
from plandiff.report.view import RunView


def print_explanation(
    console: Console, run: Run, result: RunResult, notes: Sequence[str] = ()
) -> None:
    """Print the run's verdict, the table of both sides' steps, and then the run's full account.

    In the table, each argument is followed by where its value came from, if that is known.
    """
    walks = {
        side: walk_run(run, result.side(side).steps, result.old, result.old.sdk) for side in SIDES
    }

    def argument_origins(side: Side, step: int) -> dict[str, str]:
        """Return a word for where each argument of one side's step came from."""
        by_executor = side == "old" and not run.old.flow
        return argument_sources(
            walks[side].at(step), result.side(side).steps[step], old_rules=by_executor
        )

    view = RunView(result)
    terminal.print_block(console, result.verdict, terminal.COLOURS[result.verdict], view.title, [])
    headings = ["step", *(f"{side}  {result.side(side).sdk}" for side in SIDES)]
    rows = [
        (
            f"{row.label} ({row.reason})" if row.reason else row.label,
            row.agreement,
            _cell_text(row.old),
            _cell_text(row.modern),
        )
        for row in table_rows(result, argument_origins)
    ]
    terminal.print_side_by_side(console, headings, rows)
    for block in view.detailed_blocks(notes, can_explain=False):
        terminal.print_rows(console, block)
        console.print()


def _cell_text(lines: list[Line] | None) -> Text:
    """Return a table cell's lines as rich text, or "the same" for a cell that has none."""
    if not lines:
        return Text("the same", "dim")
    return Text("\n").join(map(terminal.to_rich_text, lines))
