"""What `explain` adds to a run: findings that hold even where both sides agree."""

from collections.abc import Iterator
from typing import Any

from plandiff.cases.case import Case, Run
from plandiff.checks.findings import Finding
from plandiff.checks.review import Describe, plan_findings
from plandiff.compare.origins import walk_plan
from plandiff.compare.result import RunResult
from plandiff.trace import Trace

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
        if finding.rule not in case.project.disabled_rules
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
