"""This module runs a whole suite through the gate, and collects the results into a report."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from plandiff.cases import acceptances, stored
from plandiff.cases.case import Case, Run, Suite, UnseenPolicy
from plandiff.cases.loading import find_candidates, holds_case
from plandiff.cases.project import SIDES
from plandiff.changes.joining import join
from plandiff.changes.tracking import ChangeTracker
from plandiff.compare import advice
from plandiff.compare.result import Part, Report, RunResult
from plandiff.compare.verdict import not_compared
from plandiff.errors import NEEDS_ENDPOINT, PlandiffError, UsageError
from plandiff.gate.main import Gate
from plandiff.gate.options import Options
from plandiff.gate.selection import (
    ALL_RUNS,
    Selection,
    Shard,
    drop_unsupported_runs,
    fingerprint,
    select,
    with_target,
)
from plandiff.gate.sides import model_chooses_steps
from plandiff.replay.tool_loop import PLUMBING_NOTE
from plandiff.runtime.pool import EnvironmentOptions, Pool

# A Display takes the number of runs, and opens a function that shows each result as it comes.
Display = Callable[[int], AbstractContextManager[Callable[[RunResult], object]]]


@dataclass(frozen=True)
class Scope:
    """A Scope says which of a suite's runs to make, and what the command line overrides in them."""

    keyword: str = ""
    shard: Shard = ALL_RUNS
    # A target's name, "all", or None for each run's own.
    target: str | None = None
    unseen: UnseenPolicy | None = None
    fail_fast: bool = False
    # The percentage of the changed lines that has to run, if any.
    min_coverage: float | None = None


def run_suite(
    pool: Pool,
    suite: Suite,
    options: Options,
    scope: Scope,
    display: Display = lambda _: nullcontext(id),
) -> Report:
    """Run and judge the runs in scope, and return the report.

    Recordings are saved, and workers that these runs did not need are stopped. Raise UsageError if
    the options do not fit the runs.
    """
    is_live = any(run.network == "live" for case in suite.cases for run in case.runs)
    if options.record and not options.upstream and is_live:
        raise UsageError(
            f"--record {NEEDS_ENDPOINT}. To record only the answers of HTTP services, "
            "set `network: replay` in every case"
        )
    has_ref = pool.environment_options.old_ref or any(case.project.old_ref for case in suite.cases)
    if scope.min_coverage is not None and not has_ref:
        raise UsageError(
            "--min-coverage needs a commit to find the changed lines. Give one as `ref` under "
            "[old] in plandiff.toml, or with --old-ref"
        )
    cases = [
        with_target(case, scope.target, all_allowed=True).with_unseen(scope.unseen)
        for case in suite.cases
    ]
    notes: list[str] = []
    if scope.target == "all":
        cases, notes = drop_unsupported_runs(pool, cases)
    selection = select(Suite(tuple(cases)), scope.keyword)
    report = _run_shard(pool, selection, options, scope, display)
    if report.coverage:
        is_selection = len(selection) < sum(len(case.runs) for case in cases) or _has_other_cases(
            suite
        )
        _set_coverage_policy(report, scope, selection, is_selection=is_selection)
    report.notes += notes
    pool.stop_idle()
    return report


def _run_shard(
    pool: Pool, all_shards: Selection, options: Options, scope: Scope, display: Display
) -> Report:
    """Run this shard's share of the selected runs, and return its report.

    A PlandiffError, such as a failed build, becomes an `error` result for each run that is left.
    """
    shard = scope.shard
    selection = shard.take(all_shards)
    identity = fingerprint(all_shards, _shared_terms(all_shards, options, pool.environment_options))
    part = Part(suite=identity, shard=shard.number, shards=shard.total, selected=len(selection))
    report = Report(parts=[part])
    try:
        with _gate_that_saves_recordings(pool, options) as gate:
            # Building comes first, since a build's progress messages would break into the display.
            gate.sides.prepare(selection)
            with display(len(selection)) as show:
                for result in gate.check(selection):
                    report.runs.append(result)
                    show(result)
                    if scope.fail_fast and not result.passed:
                        break
            _add_coverage(report, gate, all_shards)
    except UsageError:
        raise
    except PlandiffError as error:
        # The error is printed once but still goes into a report, so that CI shows no stale one.
        pool.on_progress(f"error: {error}")
        report.runs += [
            not_compared(*unfinished, str(error)) for unfinished in selection[len(report.runs) :]
        ]
    else:
        if not report.omissions():
            is_whole = shard == ALL_RUNS and not scope.keyword
            report.notes = list(_suite_notes(selection, report, options, is_whole=is_whole))
    if any(PLUMBING_NOTE in result.notes for result in report.runs):
        report.notes.append(PLUMBING_NOTE)
    return report


def _add_coverage(report: Report, gate: Gate, selection: Selection) -> None:
    """Add to the report how much of the change its runs have reached, if any has an old commit."""
    by_tracker: defaultdict[ChangeTracker, list[tuple[Case, Run]]] = defaultdict(list)
    for case, run in selection:
        if tracker := gate.sides.change_tracker(case):
            by_tracker[tracker].append((case, run))
    if by_tracker:
        report.coverage, unseen = join(
            [tracker.coverage(runs) for tracker, runs in by_tracker.items()]
        )
        # A hint quotes the code, as with a route that has a token in its path.
        report.unseen = gate.secrets.conceal(selection, unseen) if unseen else []


def _set_coverage_policy(
    report: Report, scope: Scope, selection: Selection, *, is_selection: bool
) -> None:
    """Note in the report's coverage whether it is partial, and what it has to meet.

    `is_selection` says that the project has further runs. `unseen: fail` in a case or the settings
    then does not apply to the lines, or no single case could be run. The command's own flags do.
    """
    assert report.coverage is not None
    if is_selection or report.omissions():
        report.coverage.partial.append("selection")
    if scope.shard != ALL_RUNS:
        report.coverage.partial.append("shard")
    report.coverage.minimum = scope.min_coverage or 0
    if scope.unseen == "fail" or not is_selection:
        report.coverage.unseen_fails = any(run.unseen == "fail" for _, run in selection)


def _has_other_cases(suite: Suite) -> bool:
    """Check whether the folders of a suite's cases hold further cases, which were not named."""
    known = {
        os.path.realpath(path) for path in (*suite.skipped, *(case.path for case in suite.cases))
    }
    candidates = find_candidates(list({case.path.parent for case in suite.cases}))
    return any(
        holds_case(other.path) for other in candidates if os.path.realpath(other.path) not in known
    )


def _shared_terms(
    selection: Selection, options: Options, choices: EnvironmentOptions
) -> list[object]:
    """Return a list of the values that all the shards of one suite have to agree on.

    It holds, in order, --strict, the preserved quirks and each side's SDK option. The old ref,
    "unseen fails" and the number of samples follow, each only if it applies. The filters that
    select runs are not in the list.

    Raise UsageError if --samples is given, but no selected run has `plans` or lets a model choose
    its steps.
    """
    terms: list[object] = [options.strict, sorted(options.preserve)]
    terms += [choices.sdk.get(side) for side in SIDES]
    if choices.old_ref:
        terms.append(choices.old_ref)
    if any(run.unseen == "fail" for _, run in selection):
        terms.append("unseen fails")
    if options.samples:
        terms.append(f"{options.samples} samples")
        if not any(model_chooses_steps(run) or run.plans for _, run in selection):
            raise UsageError(
                "--samples needs a run in which a model chooses the steps of a plan. Add "
                "--target function-calling to a case with a plan, or select a program that has one"
            )
    return terms


@contextmanager
def _gate_that_saves_recordings(pool: Pool, options: Options) -> Iterator[Gate]:
    """Open a gate, and on the way out save what it recorded, even after an error."""
    with closing(Gate(pool, options)) as gate:
        try:
            yield gate
        finally:
            # Replies cost money, so those that were received are kept whatever happens.
            for recording in gate.sides.recordings.values():
                if recording.save():
                    pool.on_progress(f"recorded {recording.path}")


def _suite_notes(
    selection: Selection, report: Report, options: Options, *, is_whole: bool
) -> Iterator[str]:
    """Yield notes on unused `compare` rules and stubs, and on acceptances of runs that are gone.

    Rules and stubs are reported only if the whole suite ran, and acceptances only without --strict.
    """
    checked = [(*picked, result) for picked, result in zip(selection, report.runs, strict=True)]
    # A rule or a stub that these runs do not use may be used by the runs that were left out.
    if is_whole:
        yield from advice.unused_rule_notes(checked)
        yield from advice.unused_stub_notes(checked)
    if options.strict:
        return
    cases = {case.path: case for case, _ in selection}
    for case in cases.values():
        accepted = acceptances.load(case.path).upgrade_keys(case)
        yield from advice.orphaned_acceptance_notes(case, accepted.runs)


def input_files(suite: Suite) -> Iterator[Path]:
    """Yield the files that a suite names, and those that plandiff keeps beside its cases."""
    yield from suite.skipped
    for case in suite.cases:
        yield from (case.path, *(stored.path_beside(case.path, k) for k in stored.KINDS))
        if case.project.file:
            yield case.project.file
        if case.source:
            yield case.source.file
        for side in SIDES:
            if requirements := case.project.side(side).requirements_file:
                yield requirements
        for run in case.runs:
            yield from run.files.values()
            for code in map(run.code, SIDES):
                yield from (
                    Path(reference.location) for reference in code.path_references().values()
                )
