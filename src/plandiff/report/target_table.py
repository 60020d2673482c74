"""This module prints each case's verdict on each target, to help the user choose a target."""

from collections import defaultdict

from rich.console import Console
from rich.table import Table
from rich.text import Text

from plandiff.compare.result import Report, RunResult
from plandiff.report import wording
from plandiff.report.terminal import COLOURS, print_table


def print_targets(console: Console, report: Report) -> None:
    """Print a table with a row for each case, a column for each target, and verdicts inside."""
    targets = list(dict.fromkeys(run.target for run in report.runs))
    runs_by_cell: defaultdict[tuple[str, str], list[RunResult]] = defaultdict(list)
    for run in report.runs:
        runs_by_cell[run.case, run.target].append(run)
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in ("case", *targets):
        table.add_column(heading, overflow="fold")
    for case in dict.fromkeys(run.case for run in report.runs):
        cells = [_verdict_cell(runs_by_cell[case, target]) for target in targets]
        table.add_row(Text(wording.make_visible(case)), *cells)
    print_table(console, table)


def _verdict_cell(runs: list[RunResult]) -> Text:
    """Return the runs' worst verdict, with a count unless all have it, or "-" for no runs."""
    if not runs:
        return Text("-", "dim")
    worst = max((run.verdict for run in runs), key=wording.VERDICTS.index)
    worst_count = sum(run.verdict == worst for run in runs)
    text = worst if worst_count == len(runs) else f"{worst_count}/{len(runs)} {worst}"
    return Text(text, COLOURS[worst])
