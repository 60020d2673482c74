"""This module shows a suite while it runs: with a progress bar, or as plain lines in a log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console

from plandiff.compare.result import Report, RunResult
from plandiff.replay.tool_loop import PLUMBING_NOTE
from plandiff.report import target_table, terminal


@contextmanager
def live_display(console: Console, total: int) -> Iterator[Callable[[RunResult], None]]:
    """Yield a function that prints a run's result, to be called as each of `total` runs ends.

    An interactive terminal gets a progress bar. Any other output gets at least a line for each run.
    """
    if not console.is_interactive:
        yield lambda result: terminal.log_run(console, _without_suite_note(result))
        return

    from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn

    with Progress(
        SpinnerColumn(), BarColumn(), MofNCompleteColumn(), console=console, transient=True
    ) as bar:
        task = bar.add_task("", total=total)

        def show_result(result: RunResult) -> None:
            """Advance the progress bar, and print the result if there is anything to say."""
            bar.advance(task)
            terminal.print_run(console, _without_suite_note(result))

        yield show_result


def print_conclusion(console: Console, report: Report, skipped: int) -> None:
    """Print the suite's summary, after a table of targets if more than one target was run."""
    if len({result.target for result in report.runs}) > 1:
        target_table.print_targets(console, report)
    terminal.print_summary(console, report, skipped)


def _without_suite_note(result: RunResult) -> RunResult:
    """Return a copy of the result without `PLUMBING_NOTE`, which the summary shows once."""
    notes = [note for note in result.notes if note != PLUMBING_NOTE]
    return result.model_copy(update={"notes": notes})
