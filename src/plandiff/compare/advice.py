"""Remarks on a whole suite: rules that do nothing, and stale acceptances."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from plandiff.cases.case import Case, Run, run_key
from plandiff.compare.noise import rule_names
from plandiff.compare.result import RunResult
from plandiff.plans.targets import TARGETS

Checked = Sequence[tuple[Case, Run, RunResult]]


def idle_rules(checked: Checked) -> Iterator[str]:
    users: defaultdict[str, dict[str, None]] = defaultdict(dict)
    matched: set[str] = set()
    for _, run, result in checked:
        matched |= result.rules_matched
        for rule in rule_names(run.compare) if result.verdict != "error" else ():
            users[rule][result.case] = None
    for rule, cases in users.items():
        if rule not in matched:
            where = next(iter(cases)) if len(cases) == 1 else f"{len(cases)} cases"
            yield f"the compare rule `{rule}` matched nothing in {where}"


def idle_stubs(checked: Checked) -> Iterator[str]:
    wanted = {(result.case, name): None for _, run, result in checked for name in run.stubs}
    for _, run, result in checked:
        for call in (*result.old.walk(), *result.modern.walk()) if run.stubs else ():
            wanted.pop((result.case, call.function), None)
    for case, name in wanted:
        yield f"the stub for {name} was never called in {case}"


def orphaned_acceptances(case: Case, accepted: Mapping[str, object]) -> Iterator[str]:
    names = {run_key(run.name, target) for run in case.runs for target in TARGETS}
    for name in accepted:
        if name not in names:
            yield (
                f"{case.path.as_posix()} has no run {name!r}, so its acceptance no longer "
                "matches; `plandiff accept --prune` drops it"
            )
