"""Applying the rules to cases, so that each finding is said once."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from plandiff.cases.case import Case, Run
from plandiff.checks import plugins
from plandiff.checks.locations import PlanInFile, definition, is_the_sdks
from plandiff.checks.rules import Finding, Location, Review, disabled_rules
from plandiff.checks.steps import step_findings
from plandiff.checks.syntax import text_findings
from plandiff.compare.origins import walk_plan
from plandiff.compare.result import RunResult
from plandiff.plans.plan import contract_for
from plandiff.trace import Trace

Describe = Callable[[Case, Run], tuple[Trace, Trace]]


@dataclass
class _Group:
    """A case's runs that have the same plan and the same functions."""

    old: Trace
    modern: Trace
    runs: list[Run] = field(default_factory=list)


def review(cases: Sequence[Case], describe: Describe) -> Review:
    result = Review(len(cases))
    found: dict[Hashable, Finding] = {}
    disabled = {case.project: disabled_rules(case.project) for case in cases}
    groups = [(case, _groups(case, describe)) for case in cases]
    called = {name for _, own in groups for group in own for name in _called(group)}
    for case, own in groups:
        keyed: list[tuple[Hashable, Finding]] = [(f, f) for f in _placed_in_plan(case, own)]
        for group in own:
            if not _described(group.old):
                result.unchecked.setdefault(_failure(group.old), _at_run(case, group))
                continue
            for finding, place in _code_findings(group, called):
                keyed.append(
                    ((finding, place), replace(finding, location=place or _at_run(case, group)))
                )
        for key, finding in keyed:
            if finding.rule not in disabled[case.project]:
                found.setdefault(key, finding)
    result.findings = sorted(found.values(), key=lambda f: (f.location.file, f.location.line))
    return result


def plan_findings(runs: Sequence[Run], old: Trace, modern: Trace) -> Iterator[Finding]:
    """The findings of the plan that these runs share."""
    run = runs[0]
    if run.plan is None or (run.old.flow and run.modern.flow):
        return
    yield from text_findings(run.plan)
    if _described(old):
        callers, allowed = [each.arguments for each in runs], run.allow_missing_functions
        yield from step_findings(run.plan, old, callers, allow_missing=allowed)
        if _described(modern) and not run.modern.flow:
            yield from plugins.modern_step_findings(run.plan, old.contracts, modern.contracts)


def _groups(case: Case, describe: Describe) -> list[_Group]:
    groups: dict[Hashable, _Group] = {}
    # A program builds its own kernel, and only running it would show its functions.
    for run in (run for run in case.runs if not run.kind.builds_own_kernel):
        old, modern = describe(case, run)
        code = repr((run.old, run.modern, [(t.loaded, t.contracts) for t in (old, modern)]))
        key = run.plan and run.plan.text, run.planner, run.allow_missing_functions, code
        groups.setdefault(key, _Group(old, modern)).runs.append(run)
    return list(groups.values())


def _placed_in_plan(case: Case, groups: Sequence[_Group]) -> Iterator[Finding]:
    said: set[tuple[str, str]] = set()
    source = case.source
    for run in case.runs:
        texts = (f for entry in run.plans for f in text_findings(entry.plan))
        for finding in (f for f in texts if (f.rule, f.message) not in said):
            said.add((finding.rule, finding.message))
            yield replace(finding, location=Location(case.path, run.line))
    shared = [group for group in groups if source and group.runs[0].plan == source.plan]
    if source:
        in_file = PlanInFile(source)
        findings = [finding for g in shared for finding in plan_findings(g.runs, g.old, g.modern)]
        if not shared and any(run.edited for run in case.runs):
            # Edits write the plan afresh, without the tags that the parser passed over.
            findings = list(text_findings(source.plan))
        said.update((finding.rule, finding.message) for finding in findings)
        yield from (replace(finding, location=in_file.locate(finding)) for finding in findings)
    for group in groups:
        findings = list(plan_findings(group.runs, group.old, group.modern))
        fresh = (f for f in findings if (f.rule, f.message) not in said)
        yield from (replace(f, location=_at_run(case, group)) for f in fresh)
        said.update((finding.rule, finding.message) for finding in findings)


def _called(group: _Group) -> set[str]:
    """With no plan there is no telling what is called, so every function counts."""
    run, contracts = group.runs[0], [*group.old.contracts, *group.modern.contracts]
    if run.plan is None:
        return {contract.name for contract in contracts}
    return {found.name for step in run.plan.steps if (found := contract_for(step, contracts))}


def _code_findings(group: _Group, called: set[str]) -> Iterator[tuple[Finding, Location | None]]:
    if not _described(group.modern):
        message = f"the code does not load on the modern side: {_failure(group.modern)}"
        yield Finding("plugin-load", message), None
        return
    old, modern = ({c.name: c for c in trace.contracts} for trace in (group.old, group.modern))
    has_flow = group.runs[0].modern.flow is not None
    # A step that calls a function of one side only has a finding of its own.
    said = set() if has_flow else _called(group) & (old.keys() ^ modern.keys())
    for name, contract in (old | modern).items():
        findings = list(
            plugins.contract_findings(old.get(name), modern.get(name), called=name in called)
        )
        if name in modern and not is_the_sdks(contract):
            findings += plugins.function_advice(contract)
        yield from ((finding, definition(contract)) for finding in findings if name not in said)
    yield from ((finding, None) for finding in plugins.offer_advice(group.modern.contracts))


def _described(trace: Trace) -> bool:
    return trace.loaded and trace.status == "completed"


def _failure(trace: Trace) -> str:
    return str(trace.error or trace.breakdown or trace.status)


def _at_run(case: Case, group: _Group) -> Location:
    return Location(case.path, group.runs[0].line)


# The cause that tells of the same thing, for rules that have another name.
_CAUSE_OF = {"unsupplied-parameter": "omitted-as-none"}


def run_findings(case: Case, run: Run, result: RunResult, describe: Describe) -> list[Finding]:
    """Those that no difference has told of already."""
    if run.plan is None or not result.old.loaded:
        return []
    findings = [*plan_findings([run], *describe(case, run)), *_lost_values(run, result.old)]
    causes = {difference.cause for difference in result.differences}
    return [
        finding
        for finding in findings
        if finding.rule not in disabled_rules(case.project)
        and _CAUSE_OF.get(finding.rule, finding.rule) not in causes
    ]


def _lost_values(run: Run, trace: Trace) -> Iterator[Finding]:
    if run.old.flow:
        return
    for index, position in walk_plan(run, trace.steps).positions.items():
        call, following = trace.steps[index], trace.steps[index + 1 : index + 2]
        is_used = position.step.saves or all("input" in later.given for later in following)
        if is_used and not call.error and (loss := _loss(call.value, call.text)):
            yield Finding("lost-value", f"{call.function} returned {loss}", step=index + 1)


def _loss(value: Any, text: str | None) -> str | None:
    if isinstance(value, int | float) and not value and not text:
        return f"{value!r}, which is passed on as empty text"
    if isinstance(value, dict) and value and value.get("$type", "dict") == "dict":
        return "a dict, of which only the last value is passed on"
    return None
