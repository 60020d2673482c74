"""A survey's findings as a report, and as runs added to the case."""

from typing import Any

from plandiff.cases.case import Case
from plandiff.cases.document import read_documents
from plandiff.cases.nodes import to_data
from plandiff.cases.writing import add_runs
from plandiff.compare.result import Report, RunResult
from plandiff.files import write_atomically
from plandiff.probing.search import Finding, Survey
from plandiff.report.wording import count

# A saved run takes everything else that its base run overrides, such as its edits.
_OWN_KEYS = ("name", "arguments", "faults", "expect")


def report_of(survey: Survey) -> Report:
    runs = [_as_finding(finding.result) for finding in survey.findings]
    tried = f"Tried {count(len(survey.faults), 'fault')} and {count(survey.inputs_tried, 'input')}"
    fresh = sum(not run.passed for run in runs)
    if fresh:
        outcome = f"found {count(fresh, 'difference')} that no acceptance covers."
    else:
        beyond = " beyond the accepted ones" if runs else ""
        outcome = f"found no difference{beyond}. Other inputs may still differ."
    return Report(runs=runs, notes=[f"{tried}, and {outcome}"])


def _as_finding(result: RunResult) -> RunResult:
    """A finding is a difference, whatever else is amiss with the run."""
    unmet = {"verdict": "diverged", "problems": []}
    return result.model_copy(update=unmet) if result.verdict == "unmet" else result


def save(case: Case, survey: Survey) -> int:
    """Add the findings that the case lacks, and say how many."""
    written = read_documents(case.path)[0].root.get("runs") or [{}]
    overrides = {
        run.name: {k: to_data(v) for k, v in (keys or {}).items() if k not in _OWN_KEYS}
        for run, keys in zip(case.runs, written, strict=True)
    }
    taken = set(overrides)
    runs = []
    for finding in survey.findings:
        if finding.run is not finding.base:
            name = finding.result.name
            while name in taken:
                name += "'"
            taken.add(name)
            runs.append({"name": name, **overrides[finding.base.name], **_own_keys(finding)})
    if runs:
        write_atomically(case.path, add_runs(case.path.read_bytes().decode(), runs))
    return len(runs)


def _own_keys(finding: Finding) -> dict[str, Any]:
    keys: dict[str, Any] = {"arguments": finding.run.arguments}
    for fault in finding.run.faults:
        place = {"step": fault.step} if fault.step else {"function": fault.function, "times": 1}
        keys["faults"] = [{**place, "raise": fault.error, "when": fault.when}]
    if finding.run.target != "kernel":
        keys["target"] = finding.run.target
    # What the base run inherits from its case was not part of the finding.
    if finding.base.faults:
        keys.setdefault("faults", [])
    if finding.base.expect != finding.run.expect:
        keys["expect"] = {"status": finding.result.old.status}
    return keys
