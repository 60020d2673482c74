"""Turn what `plandiff probe` found into a report, or into new runs of the case."""

from typing import Any

from plandiff.cases.case import Case
from plandiff.cases.document import read_documents
from plandiff.cases.nodes import to_data
from plandiff.cases.writing import add_runs
from plandiff.compare.result import Report, RunResult
from plandiff.files import write_atomically
from plandiff.probing.search import Finding, Survey
from plandiff.report.wording import format_count

# A saved run does not copy these keys from its base run. It copies all others, such as the edits.
_KEYS_NOT_COPIED = ("name", "arguments", "faults", "expect")


def report_of(survey: Survey) -> Report:
    """Return a report with a run for each finding, in which `unmet` has become `diverged`.

    The report's one note says how many faults and inputs were tried, and how many findings are
    not accepted.
    """
    results = [_unmet_as_diverged(finding.result) for finding in survey.findings]
    faults = format_count(len(survey.fault_trials), "fault")
    tried = f"Tried {faults} and {format_count(survey.inputs_tried, 'input')}"
    unaccepted = sum(not result.passed for result in results)
    if unaccepted:
        outcome = f"found {format_count(unaccepted, 'difference')} that no acceptance covers."
    else:
        beyond = " beyond the accepted ones" if results else ""
        outcome = f"found no difference{beyond}. Other inputs may still differ."
    return Report(runs=results, notes=[f"{tried}, and {outcome}"])


def _unmet_as_diverged(result: RunResult) -> RunResult:
    """Return an `unmet` result as `diverged` with no problems, and any other result unchanged.

    A finding is a difference, whatever else is amiss with the run.
    """
    if result.verdict != "unmet":
        return result
    return result.model_copy(update={"verdict": "diverged", "problems": []})


def save(case: Case, survey: Survey) -> int:
    """Add a run to the case's file for each finding that is not one yet, and return how many."""
    written_runs = read_documents(case.path)[0].root.get("runs") or [{}]
    keys_to_copy = {}
    for run, written in zip(case.runs, written_runs, strict=True):
        entries = (written or {}).items()
        keys_to_copy[run.name] = {k: to_data(v) for k, v in entries if k not in _KEYS_NOT_COPIED}
    taken_names = set(keys_to_copy)
    new_runs = []
    for finding in survey.findings:
        if finding.run is not finding.base_run:
            name = finding.result.name
            while name in taken_names:
                name += "'"
            taken_names.add(name)
            new_runs.append(
                {"name": name, **keys_to_copy[finding.base_run.name], **_reproducing_keys(finding)}
            )
    if new_runs:
        write_atomically(case.path, add_runs(case.path.read_bytes().decode(), new_runs))
    return len(new_runs)


def _reproducing_keys(finding: Finding) -> dict[str, Any]:
    """Return the keys of a case's run that reproduce a finding: its arguments, fault and so on."""
    keys: dict[str, Any] = {"arguments": finding.run.arguments}
    for fault in finding.run.faults:
        place = {"step": fault.step} if fault.step else {"function": fault.function, "times": 1}
        keys["faults"] = [{**place, "raise": fault.error, "when": fault.when}]
    if finding.run.target != "kernel":
        keys["target"] = finding.run.target
    # The new run would inherit the case's faults and `expect`, which the finding was made without.
    if finding.base_run.faults:
        keys.setdefault("faults", [])
    if finding.base_run.expect != finding.run.expect:
        keys["expect"] = {"status": finding.result.old.status}
    return keys
