"""Taking a whole suite through the gate, into a report."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from plandiff.cases import acceptances, stored
from plandiff.cases.case import Suite, UnseenPolicy
from plandiff.cases.project import SIDES
from plandiff.compare import advice
from plandiff.compare.result import Part, Report, RunResult
from plandiff.compare.verdict import not_compared
from plandiff.errors import NEEDS_ENDPOINT, PlandiffError, UsageError
from plandiff.gate.main import Gate
from plandiff.gate.options import Options
from plandiff.gate.selection import WHOLE, Selection, Shard, aim, fingerprint, leave_out, select
from plandiff.gate.sides import is_steered
from plandiff.replay.tool_loop import PLUMBING_NOTE
from plandiff.runtime.pool import Choices, Pool

# From the number of runs to a function that shows each result.
Display = Callable[[int], AbstractContextManager[Callable[[RunResult], object]]]


@dataclass(frozen=True)
class Scope:
    """Which of a suite's runs to make, and what the command line overrides in them."""

    keyword: str = ""
    shard: Shard = WHOLE
    # A target's name, "all", or None for each run's own.
    target: str | None = None
    unseen: UnseenPolicy | None = None
    fail_fast: bool = False


def run_suite(
    pool: Pool,
    suite: Suite,
    options: Options,
    scope: Scope,
    display: Display = lambda _: nullcontext(id),
) -> Report:
    """Run and judge the runs in scope, and stop the workers that these did not need."""
    is_live = any(run.network == "live" for case in suite.cases for run in case.runs)
    if options.record and not options.upstream and is_live:
        raise UsageError(
            f"--record {NEEDS_ENDPOINT}. Only under `network: replay` can it do without"
        )
    cases = [
        aim(case, scope.target, all_allowed=True).with_unseen(scope.unseen) for case in suite.cases
    ]
    notes: list[str] = []
    if scope.target == "all":
        cases, notes = leave_out(pool, cases)
    report = _run_shard(pool, select(Suite(tuple(cases)), scope.keyword), options, scope, display)
    report.notes += notes
    pool.stop_idle()
    return report


def _run_shard(
    pool: Pool, whole: Selection, options: Options, scope: Scope, display: Display
) -> Report:
    """Run this machine's share of the selected runs. A failed build becomes an error in each."""
    shard = scope.shard
    selection = shard.take(whole)
    identity = fingerprint(whole, _terms(whole, options, pool.choices))
    part = Part(suite=identity, shard=shard.number, shards=shard.total, selected=len(selection))
    report = Report(parts=[part])
    try:
        with _saving_replies(pool, options) as gate:
            # Ahead of the display, which a build's own progress would otherwise break into.
            gate.sides.prepare(selection)
            with display(len(selection)) as show:
                for result in gate.check(selection):
                    report.runs.append(result)
                    show(result)
                    if scope.fail_fast and not result.passed:
                        break
    except UsageError:
        raise
    except PlandiffError as error:
        # Said once, but kept in every run: a CI that shows the reports must not show old ones.
        pool.say(f"error: {error}")
        report.runs += [not_compared(*left, str(error)) for left in selection[len(report.runs) :]]
    else:
        if not report.omissions():
            is_whole = shard == WHOLE and not scope.keyword
            report.notes = list(_notes(selection, report, options, is_whole=is_whole))
    if any(PLUMBING_NOTE in result.notes for result in report.runs):
        report.notes.append(PLUMBING_NOTE)
    return report


def _terms(whole: Selection, options: Options, choices: Choices) -> list[object]:
    """What the shards of one suite have to agree on."""
    terms: list[object] = [options.strict, sorted(options.preserve)]
    terms += [*map(choices.sdk.get, SIDES), *filter(None, [choices.old_ref])]
    if any(run.unseen == "fail" for _, run in whole):
        terms.append("unseen fails")
    if options.samples:
        terms.append(f"{options.samples} samples")
        if not any(is_steered(run) or run.plans for _, run in whole):
            raise UsageError(
                "--samples needs a run with a plan, and a program or --target function-calling"
            )
    return terms


@contextmanager
def _saving_replies(pool: Pool, options: Options) -> Iterator[Gate]:
    with closing(Gate(pool, options)) as gate:
        try:
            yield gate
        finally:
            # Replies cost money, so those that were had are kept whatever happens next.
            for recording in gate.sides.recordings.values():
                if recording.save():
                    pool.say(f"recorded {recording.path}")


def _notes(
    selection: Selection, report: Report, options: Options, *, is_whole: bool
) -> Iterator[str]:
    checked = [(*picked, result) for picked, result in zip(selection, report.runs, strict=True)]
    # What is idle in these runs may be at work in those that were left out.
    if is_whole:
        yield from advice.idle_rules(checked)
        yield from advice.idle_stubs(checked)
    for case in () if options.strict else {case.path: case for case, _ in selection}.values():
        book = acceptances.load(case.path).renamed_for(case)
        yield from advice.orphaned_acceptances(case, book.runs)


def inputs_of(suite: Suite) -> Iterator[Path]:
    """The files that a suite names, and those that plandiff keeps beside its cases."""
    yield from suite.skipped
    for case in suite.cases:
        yield from (case.path, *(stored.beside(case.path, k) for k in stored.KINDS))
        yield from filter(None, [case.project.file, case.source and case.source.file])
        yield from filter(None, (case.project.side(side).requirements_file for side in SIDES))
        for run in case.runs:
            yield from run.files.values()
            for code in map(run.code, SIDES):
                yield from (Path(reference.location) for reference in code.on_disk().values())
