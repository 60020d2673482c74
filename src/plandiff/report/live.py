"""A suite on the terminal while it runs: under a bar, or as plain lines in a log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console

from plandiff.compare.result import Report, RunResult
from plandiff.replay.tool_loop import PLUMBING_NOTE
from plandiff.report import target_table, terminal


@contextmanager
def showing(console: Console, total: int) -> Iterator[Callable[[RunResult], None]]:
    if not console.is_interactive:
        yield lambda result: terminal.log_run(console, _with_own_notes(result))
        return

    from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn

    with Progress(
        SpinnerColumn(), BarColumn(), MofNCompleteColumn(), console=console, transient=True
    ) as bar:
        task = bar.add_task("", total=total)

        def show(result: RunResult) -> None:
            bar.advance(task)
            terminal.print_run(console, _with_own_notes(result))

        yield show


def conclude(console: Console, report: Report, skipped: int) -> None:
    if len({result.target for result in report.runs}) > 1:
        target_table.print_targets(console, report)
    terminal.print_summary(console, report, skipped)


def _with_own_notes(result: RunResult) -> RunResult:
    return result.model_copy(update={"notes": [n for n in result.notes if n != PLUMBING_NOTE]})
