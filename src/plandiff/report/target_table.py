"""Cases against targets, for choosing where to go."""

from collections import defaultdict

from rich.console import Console
from rich.table import Table
from rich.text import Text

from plandiff.compare.result import Report, RunResult
from plandiff.report import wording
from plandiff.report.terminal import COLOURS, print_table


def print_targets(console: Console, report: Report) -> None:
    targets = list(dict.fromkeys(run.target for run in report.runs))
    cells: defaultdict[tuple[str, str], list[RunResult]] = defaultdict(list)
    for run in report.runs:
        cells[run.case, run.target].append(run)
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in ("case", *targets):
        table.add_column(heading, overflow="fold")
    for case in dict.fromkeys(run.case for run in report.runs):
        table.add_row(Text(wording.visible(case)), *(_cell(cells[case, t]) for t in targets))
    print_table(console, table)


def _cell(runs: list[RunResult]) -> Text:
    """The worst verdict, and how many of the runs have it."""
    if not runs:
        return Text("-", "dim")
    worst = max((run.verdict for run in runs), key=wording.VERDICTS.index)
    share = sum(run.verdict == worst for run in runs)
    return Text(worst if share == len(runs) else f"{share}/{len(runs)} {worst}", COLOURS[worst])
