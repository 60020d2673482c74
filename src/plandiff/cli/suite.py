"""Taking a suite through the gate, with its progress and results on the terminal."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial

from rich.console import Console

from plandiff.cases import acceptances
from plandiff.cases.case import Suite
from plandiff.cli.console import complain, progress, stdout
from plandiff.compare import advice
from plandiff.compare.result import Part, Report, RunResult
from plandiff.compare.verdict import not_compared
from plandiff.errors import PlandiffError, UsageError
from plandiff.gate import Gate, Options, Selection, is_steered
from plandiff.replay.tool_loop import PLUMBING_NOTE
from plandiff.report import target_table, terminal
from plandiff.runtime.pool import Pool
from plandiff.sharding import WHOLE, Shard, fingerprint


def run(
    pool: Pool,
    suite: Suite,
    options: Options,
    *,
    keyword: str = "",
    fail_fast: bool = False,
    shard: Shard = WHOLE,
    sdks: Sequence[str | None] = (),
) -> Report:
    whole = _select(suite, keyword)
    selection = shard.take(whole)
    terms = [options.strict, sorted(options.preserve), *sdks]
    if any(run.unseen == "fail" for _, run in whole):
        terms.append("unseen fails")
    if options.sampling:
        terms.append(f"{options.sampling.count} samples")
        if not any(is_steered(run) for _, run in whole):
            raise UsageError("--samples needs a run with a plan, and --target function-calling")
    part = Part(
        suite=fingerprint(whole, terms),
        shard=shard.number,
        shards=shard.total,
        selected=len(selection),
    )
    console, report = stdout(), Report(parts=[part])
    try:
        with closing(Gate(pool, options)) as gate:
            _check(gate, selection, console, report.runs, fail_fast=fail_fast)
    except UsageError:
        raise
    except PlandiffError as error:
        # Said once, but kept in every run: a CI that shows the reports must not show old ones.
        complain(str(error))
        report.runs += [not_compared(*left, str(error)) for left in selection[len(report.runs) :]]
    else:
        if not report.omissions():
            is_whole = shard == WHOLE and not keyword
            report.notes = list(_notes(selection, report, options, is_whole=is_whole))
    if any(PLUMBING_NOTE in result.notes for result in report.runs):
        report.notes.append(PLUMBING_NOTE)
    if len({result.target for result in report.runs}) > 1:
        target_table.print_targets(console, report)
    terminal.print_summary(console, report, len(suite.skipped))
    return report


def _check(
    gate: Gate, selection: Selection, console: Console, results: list[RunResult], *, fail_fast: bool
) -> None:
    # Ahead of the bar, which a build's own progress would otherwise break into.
    gate.prepare(selection)
    try:
        with _progress(console, len(selection)) as show:
            for result in gate.check(selection):
                results.append(result)
                own_notes = [note for note in result.notes if note != PLUMBING_NOTE]
                show(result.model_copy(update={"notes": own_notes}))
                if fail_fast and not result.passed:
                    break
    finally:
        # Replies cost money, so those that were had are kept whatever happens next.
        for recording in gate.recordings.values():
            if recording.save():
                progress(f"recorded {recording.path}")


def _select(suite: Suite, keyword: str) -> Selection:
    selection = [
        (case, run)
        for case in suite.cases
        for run in case.runs
        if keyword.casefold() in f"{case.path.as_posix()} > {run.name}".casefold()
    ]
    if not suite.cases:
        raise UsageError("no case was found; a case is a YAML file with `plan`, `flow` or `runs`")
    if not selection:
        raise UsageError(f"no run matches -k {keyword!r}")
    return selection


def _notes(
    selection: Selection, report: Report, options: Options, *, is_whole: bool
) -> Iterator[str]:
    checked = [(*picked, result) for picked, result in zip(selection, report.runs, strict=True)]
    # What is idle in these runs may be at work in those that were left out.
    if is_whole:
        yield from advice.idle_rules(checked)
        yield from advice.idle_stubs(checked)
    yield from advice.slow_imports(checked)
    for case in () if options.strict else {case.path: case for case, _ in selection}.values():
        book = acceptances.load(case.path).renamed_for(case)
        yield from advice.orphaned_acceptances(case, book.runs)


@contextmanager
def _progress(console: Console, total: int) -> Iterator[Callable[[RunResult], None]]:
    """How to show each result: under a bar on a terminal, or as plain lines in a log."""
    if not console.is_interactive:
        yield partial(terminal.log_run, console)
        return

    from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn

    with Progress(
        SpinnerColumn(), BarColumn(), MofNCompleteColumn(), console=console, transient=True
    ) as bar:
        task = bar.add_task("", total=total)

        def show(result: RunResult) -> None:
            bar.advance(task)
            terminal.print_run(console, result)

        yield show
