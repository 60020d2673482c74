"""This module writes the notes on a whole suite: unused rules and stubs, and stale acceptances."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from plandiff.cases.case import Case, Run, run_key
from plandiff.compare.noise import rule_names
from plandiff.compare.result import RunResult
from plandiff.plans.targets import TARGETS

CheckedRuns = Sequence[tuple[Case, Run, RunResult]]


def unused_rule_notes(checked: CheckedRuns) -> Iterator[str]:
    """Yield a note for each `compare` rule that matched nothing in any of the runs."""
    # The inner dicts serve as ordered sets of case paths.
    cases_by_rule: defaultdict[str, dict[str, None]] = defaultdict(dict)
    matched: set[str] = set()
    for _, run, result in checked:
        matched.update(result.rules_matched)
        if result.verdict != "error":
            for rule in rule_names(run.compare):
                cases_by_rule[rule][result.case] = None
    for rule, cases in cases_by_rule.items():
        if rule not in matched:
            where = next(iter(cases)) if len(cases) == 1 else f"{len(cases)} cases"
            yield f"the compare rule `{rule}` matched nothing in {where}"


def unused_stub_notes(checked: CheckedRuns) -> Iterator[str]:
    """Yield a note for each stub that no run of its case called, on either side."""
    uncalled = {(result.case, name): None for _, run, result in checked for name in run.stubs}
    for _, run, result in checked:
        if run.stubs:
            for call in (*result.old.walk(), *result.modern.walk()):
                uncalled.pop((result.case, call.function), None)
    for case, name in uncalled:
        yield f"the stub for {name} was never called in {case}"


def orphaned_acceptance_notes(case: Case, accepted: Mapping[str, object]) -> Iterator[str]:
    """Yield a note for each acceptance that is stored for a run which the case no longer has."""
    run_keys = {run_key(run.name, target) for run in case.runs for target in TARGETS}
    for name in accepted:
        if name not in run_keys:
            yield (
                f"{case.path.as_posix()} has no run {name!r}, so its acceptance no longer "
                "matches; `plandiff accept --prune` drops it"
            )
