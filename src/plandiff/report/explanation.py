"""What `plandiff explain` prints: the whole view of a run, and where each argument came from."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from plandiff.cases.case import Run
from plandiff.cases.project import SIDES, Side
from plandiff.compare.origins import sources, walk_run
from plandiff.compare.result import RunResult
from plandiff.report import terminal
from plandiff.report.contrast import Line
from plandiff.report.table import table_of
from plandiff.report.view import RunView


def print_explanation(
    console: Console, run: Run, result: RunResult, notes: Sequence[str] = ()
) -> None:
    walks = {s: walk_run(run, result.side(s).steps, result.old, result.old.sdk) for s in SIDES}

    def origins(side: Side, step: int) -> dict[str, str]:
        by_executor = side == "old" and not run.old.flow
        return sources(walks[side].at(step), result.side(side).steps[step], old_rules=by_executor)

    view = RunView(result)
    terminal.print_block(console, result.verdict, terminal.COLOURS[result.verdict], view.title, [])
    rows = [(r.label, r.differs, _cell(r.old), _cell(r.modern)) for r in table_of(result, origins)]
    terminal.print_sides(console, ["step", *(f"{s}  {result.side(s).sdk}" for s in SIDES)], rows)
    for block in view.blocks(notes, can_explain=False):
        terminal.print_rows(console, block)
        console.print()


def _cell(lines: list[Line] | None) -> Text:
    return Text("\n").join(map(terminal.styled, lines)) if lines else Text("the same", "dim")
