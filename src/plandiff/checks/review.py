"""This module applies the rules of `plandiff check` to cases, and reports each finding once.

`review` checks whole cases without running a step. `findings_for_run` checks one run that has been
made, for `plandiff explain`.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from plandiff.cases.case import Case, Run
from plandiff.checks import plugins
from plandiff.checks.locations import PlanInFile, definition, is_sdk_function
from plandiff.checks.rules import Finding, Location, Review, disabled_rules
from plandiff.checks.steps import step_findings
from plandiff.checks.syntax import text_findings
from plandiff.compare.origins import walk_plan
from plandiff.compare.result import RunResult
from plandiff.plans.plan import contract_for
from plandiff.trace import Trace

# A Describe loads a run's code on both sides, and returns traces that hold only its contracts.
Describe = Callable[[Case, Run], tuple[Trace, Trace]]

# This maps a rule to the cause that reports the same thing, where their names differ.
_CAUSE_OF = {"unsupplied-parameter": "omitted-as-none"}


@dataclass
class _RunGroup:
    """A _RunGroup holds those runs of a case that have the same plan and the same functions.

    `old` and `modern` are the traces that describe the functions on each side.
    """

    old: Trace
    modern: Trace
    runs: list[Run] = field(default_factory=list)


def review(cases: Sequence[Case], describe: Describe) -> Review:
    """Check the cases, and return the findings without repeats, sorted by file and line.

    Rules that a project disables are left out. Code that the old side cannot load is listed in the
    review's `unchecked`.
    """
    result = Review(len(cases))
    unique: dict[Hashable, Finding] = {}
    disabled = {case.project: disabled_rules(case.project) for case in cases}
    grouped_cases = [(case, _group_runs(case, describe)) for case in cases]
    called = {
        name for _, groups in grouped_cases for group in groups for name in _called_functions(group)
    }
    for case, groups in grouped_cases:
        # Findings with the same key are reported once, even if they come from different cases.
        keyed: list[tuple[Hashable, Finding]] = [
            (f, f) for f in _located_plan_findings(case, groups)
        ]
        for group in groups:
            if not _has_contracts(group.old):
                result.unchecked.setdefault(
                    _failure_text(group.old), _first_run_location(case, group)
                )
                continue
            for finding, place in _code_findings(group, called):
                located = replace(finding, location=place or _first_run_location(case, group))
                keyed.append(((finding, place), located))
        for key, finding in keyed:
            if finding.rule not in disabled[case.project]:
                unique.setdefault(key, finding)
    result.findings = sorted(unique.values(), key=lambda f: (f.location.file, f.location.line))
    return result


def findings_for_run(case: Case, run: Run, result: RunResult, describe: Describe) -> list[Finding]:
    """Return the findings in a run's plan, and those for values that its old side lost.

    A finding is left out if its rule is disabled, or if a difference already has the matching
    cause. The list is empty if the run has no plan, or if the old side did not load.
    """
    disabled = disabled_rules(case.project)
    if run.plan is None or not result.old.loaded:
        return []
    findings = [*plan_findings([run], *describe(case, run)), *_lost_values(run, result.old)]
    causes = {difference.cause for difference in result.differences}
    return [
        finding
        for finding in findings
        if finding.rule not in disabled and _CAUSE_OF.get(finding.rule, finding.rule) not in causes
    ]


def plan_findings(runs: Sequence[Run], old: Trace, modern: Trace) -> Iterator[Finding]:
    """Yield the findings in the text and the steps of the plan that these runs share.

    Nothing is yielded if there is no plan, or if both sides run a flow. The steps are checked only
    against a side whose functions could be loaded.
    """
    run = runs[0]
    if run.plan is None or (run.old.flow and run.modern.flow):
        return
    yield from text_findings(run.plan)
    if _has_contracts(old):
        callers, allow_missing = [member.arguments for member in runs], run.allow_missing_functions
        yield from step_findings(run.plan, old, callers, allow_missing=allow_missing)
        if _has_contracts(modern) and not run.modern.flow:
            yield from plugins.modern_step_findings(run.plan, old.contracts, modern.contracts)


def _group_runs(case: Case, describe: Describe) -> list[_RunGroup]:
    """Load the code of a case's runs, and return the runs grouped by plan and functions.

    A run whose program builds its own kernel is neither loaded nor returned.
    """
    groups: dict[Hashable, _RunGroup] = {}
    for run in case.runs:
        if run.kind.builds_own_kernel:
            # Only running a program would show which functions it has.
            continue
        old, modern = describe(case, run)
        code = repr((run.old, run.modern, [(t.loaded, t.contracts) for t in (old, modern)]))
        plan_text = run.plan.text if run.plan else None
        key = plan_text, run.planner, run.allow_missing_functions, code
        groups.setdefault(key, _RunGroup(old, modern)).runs.append(run)
    return list(groups.values())


def _located_plan_findings(case: Case, groups: Sequence[_RunGroup]) -> Iterator[Finding]:
    """Yield the findings in all the plans of a case, each with its location filled in.

    A finding in the case's own plan points into the plan's text. A finding in a program's plans, or
    in a plan that a run edits or replaces, points at the run, and is left out if already reported.
    """
    reported: set[tuple[str, str]] = set()
    for run in case.runs:
        for entry in run.plans:
            for finding in text_findings(entry.plan):
                if (finding.rule, finding.message) not in reported:
                    reported.add((finding.rule, finding.message))
                    yield replace(finding, location=Location(case.path, run.line))
    if source := case.source:
        in_file = PlanInFile(source)
        unedited = [group for group in groups if group.runs[0].plan == source.plan]
        findings: list[Finding] = []
        for group in unedited:
            findings += plan_findings(group.runs, group.old, group.modern)
        if not unedited and any(run.edited for run in case.runs):
            # Edits write the plan afresh, without the tags that the parser passed over.
            findings = list(text_findings(source.plan))
        reported.update((finding.rule, finding.message) for finding in findings)
        yield from (replace(finding, location=in_file.locate(finding)) for finding in findings)
    for group in groups:
        findings = list(plan_findings(group.runs, group.old, group.modern))
        for finding in findings:
            if (finding.rule, finding.message) not in reported:
                yield replace(finding, location=_first_run_location(case, group))
        reported.update((finding.rule, finding.message) for finding in findings)


def _called_functions(group: _RunGroup) -> set[str]:
    """Return the names of the functions that the group's plan calls, or all if it has no plan."""
    run, contracts = group.runs[0], [*group.old.contracts, *group.modern.contracts]
    if run.plan is None:
        return {contract.name for contract in contracts}
    return {found.name for step in run.plan.steps if (found := contract_for(step, contracts))}


def _code_findings(group: _RunGroup, called: set[str]) -> Iterator[tuple[Finding, Location | None]]:
    """Yield each finding in the group's functions, with the function's location or else None.

    `called` holds the names of the functions that any of the reviewed cases calls.
    """
    if not _has_contracts(group.modern):
        message = f"the code does not load on the modern side: {_failure_text(group.modern)}"
        yield Finding("plugin-load", message), None
        return
    old, modern = ({c.name: c for c in trace.contracts} for trace in (group.old, group.modern))
    has_flow = group.runs[0].modern.flow is not None
    # A function that only one side has is already reported at the step that calls it.
    reported_at_steps = (
        set() if has_flow else _called_functions(group) & (old.keys() ^ modern.keys())
    )
    for name, contract in (old | modern).items():
        findings = list(
            plugins.contract_findings(old.get(name), modern.get(name), called=name in called)
        )
        if name in modern and not is_sdk_function(contract):
            findings += plugins.function_advice(contract)
        yield from (
            (finding, definition(contract)) for finding in findings if name not in reported_at_steps
        )
    yield from ((finding, None) for finding in plugins.offer_advice(group.modern.contracts))


def _has_contracts(trace: Trace) -> bool:
    """Check whether the side loaded the code and described its functions."""
    return trace.loaded and trace.status == "completed"


def _failure_text(trace: Trace) -> str:
    """Return why a side could not describe its functions."""
    return str(trace.error or trace.breakdown or trace.status)


def _first_run_location(case: Case, group: _RunGroup) -> Location:
    """Return the line of the case file on which the group's first run starts."""
    return Location(case.path, group.runs[0].line)


def _lost_values(run: Run, trace: Trace) -> Iterator[Finding]:
    """Yield a finding for each step that passes on a value which does not survive as text.

    A step passes its value on if it is the last step, if it saves a variable (whether or not that
    is read), or if the next step is given an `input`. Steps that failed are skipped. Nothing is
    yielded if the old side runs a flow.
    """
    if run.old.flow:
        return
    for index, position in walk_plan(run, trace.steps).positions.items():
        call = trace.steps[index]
        is_last = index == len(trace.steps) - 1
        is_used = position.step.saves or is_last or "input" in trace.steps[index + 1].given
        if is_used and not call.error and (loss := _describe_loss(call.value, call.text)):
            yield Finding("lost-value", f"{call.function} returned {loss}", step=index + 1)


def _describe_loss(value: Any, text: str | None) -> str | None:
    """Return a phrase for what is lost when a step's value is passed on as text, or None."""
    if isinstance(value, int | float) and not value and not text:
        return f"{value!r}, which is passed on as empty text"
    if isinstance(value, dict) and value and value.get("$type", "dict") == "dict":
        return "a dict, of which only the last value is passed on"
    return None
