"""Generate a case's flow for `plandiff migrate`, and pick the runs that can prove the flow."""

import json
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from plandiff.cases.case import Case, Reference, Run
from plandiff.errors import PlandiffError, UsageError
from plandiff.gate.main import Gate
from plandiff.gate.selection import Selection
from plandiff.plans.executors import executor_for
from plandiff.plans.flows.preserving import unpreservable_parameters
from plandiff.plans.plan import Plan
from plandiff.redaction import marks
from plandiff.redaction.redactor import Redactor
from plandiff.report.wording import make_visible
from plandiff.worker.wire import GROUPED_ARGUMENTS, STEPWISE


@dataclass(frozen=True)
class Flow:
    """A Flow holds the Python source generated for a plan, and the warnings for the user."""

    source: str
    warnings: list[str]


def unedited_run(case: Case) -> Run:
    """Return a run that has the case's plan without edits, making one up if no run has.

    A stepwise planner has no plan, so its first run is returned. Raise UsageError if the case
    runs a whole program, or has no single plan.
    """
    if all(run.kind.builds_own_kernel for run in case.runs):
        raise UsageError(f"{case.path} runs a whole program, which is for `plandiff port`")
    unedited_runs = [run for run in case.runs if run.plan and not run.edited]
    if not unedited_runs and case.runs[0].planner in STEPWISE:
        return case.runs[0]
    if case.source is None:
        if len({run.plan.text for run in unedited_runs if run.plan}) != 1:
            raise UsageError(f"{case.path} has no plan of its own; pick a run's with --run NAME")
        return unedited_runs[0]
    for run in unedited_runs:
        if run.plan == case.source.plan:
            return run
    return replace(case.runs[0], plan=case.source.plan, edited=False)


def generate_flow(gate: Gate, case: Case, run: Run) -> Flow:
    """Return the flow that the gate itself uses for a run with no `flow`. No file is written.

    Raise UsageError if the run has no plan, or the old parser rejects the plan.
    """
    if run.planner in STEPWISE:
        return _translate(gate, case, run, [])
    if run.plan is None:
        raise UsageError(f"the run {run.name!r} has no plan to migrate")
    if rejection := run.plan.rejection:
        raise UsageError(
            f"the old parser rejects this plan ({rejection.reason}, at its line {rejection.line}), "
            f"so there is no flow to write. `plandiff check {case.path}` says what is likely wrong."
        )
    warnings = [] if run.plan.steps else ["the old parser finds no step in this plan"]
    if gate.options.preserve:
        warnings += _preserving_warnings(gate, case, run, run.plan)
    elif _passes_grouped_arguments(run.plan) and _has_openapi_plugin(run):
        warnings.append(
            "the modern SDK drops an operation's grouped arguments; --preserve passes them by name"
        )
    return _translate(gate, case, run, warnings)


def _preserving_warnings(gate: Gate, case: Case, run: Run, plan: Plan) -> list[str]:
    """Return a warning for each parameter or function whose old behaviour no flow can preserve.

    This loads the case's code on both sides, and raises PlandiffError if either side fails.
    """
    old, modern = gate.tasks.describe(case, run)
    for side, trace in (("old", old), ("modern", modern)):
        if not trace.loaded:
            raise PlandiffError(f"the {side} side could not load the code: {trace.error}")
    warnings = [
        f"{limit}. A flow cannot mend how the SDK converts it; annotate it as str, and "
        "convert it in the body"
        for limit in unpreservable_parameters(plan, old.contracts, modern.contracts)
    ]
    for step in plan.steps:
        modern_contract = executor_for(old.sdk, run.planner).find_contract(step, modern.contracts)
        if not modern_contract and not run.allow_missing_functions:
            warnings.append(f"{step.function} is unknown on the modern side")
    return warnings


def _passes_grouped_arguments(plan: Plan) -> bool:
    """Check whether a step passes one of the old SDK's OpenAPI groups, such as `path_params`."""
    names = (name for step in plan.steps for name in (*step.arguments, *step.values))
    return any(name in GROUPED_ARGUMENTS for name in names)


def _has_openapi_plugin(run: Run) -> bool:
    return any(plugin.use.kind == "openapi" for plugin in run.modern.plugins.values())


def _translate(gate: Gate, case: Case, run: Run, warnings: list[str]) -> Flow:
    """Return the gate's translation of a run, with `warnings` and one more if it holds a secret."""
    work = gate.tasks.work_for(case, with_flow(run, None), "modern")
    assert work["kind"] == "translation"
    source = work["text"]
    if marks.START in source or Redactor().learn(run).redact(source) != source:
        warnings.append(
            "the flow holds a secret of the plan, or its mark; read it from os.environ there, "
            "and set it under `env` in the case"
        )
    return Flow(source, gate.secrets.conceal([(case, run)], warnings))


def proving_runs(case: Case, migrated_run: Run, file: Path) -> Selection:
    """Return the case's runs that have the migrated run's plan, each with `file` as its flow."""
    flow = Reference("file", os.path.abspath(file), "run")
    return [(case, with_flow(run, flow)) for run in _runs_sharing_flow(case, migrated_run)]


def adoption_advice(case: Case, migrated_run: Run, file: Path) -> str:
    """Return advice on what to add to the case, so that the gate runs `file` as the flow."""
    reference = Path(os.path.relpath(file, case.path.parent)).as_posix() + ":run"
    if not re.fullmatch(r"[\w./:-]+", reference):
        reference = json.dumps(reference, ensure_ascii=False)
    runs = _runs_sharing_flow(case, migrated_run)
    place = str(case.path)
    if migrated_run.edited or len(runs) < len(case.runs):
        # The other runs have another plan, which this flow does not follow.
        names = ", ".join(repr(run.name) for run in runs)
        place = f"the {'run' if len(runs) == 1 else 'runs'} {names} of {place}"
    lines = [
        make_visible(f"To gate on this flow, add to {place}:"),
        "",
        f"    flow: {make_visible(reference)}",
    ]
    if migrated_run.target != "kernel":
        lines.append(f"    target: {migrated_run.target}")
    return "\n".join(lines)


def _runs_sharing_flow(case: Case, migrated_run: Run) -> list[Run]:
    """Return the case's runs for which the migrated run's flow is the right flow too."""
    return [run for run in case.runs if _flow_key(run) == _flow_key(migrated_run)]


def _flow_key(run: Run) -> object:
    """Return the properties of a run that its flow depends on, for comparing runs."""
    steps: object
    if run.plan is None:
        steps = None
    elif run.plan.rejection:
        steps = "rejected"
    else:
        steps = [(step.function, step.attributes, step.values) for step in run.plan.steps]
    # A flow of explicit calls takes the goal as an argument, so only having a goal matters.
    goal = bool(run.goal) if run.target == "kernel" and run.plan else run.goal
    return steps, run.planner, goal, run.allow_missing_functions, run.target


def with_flow(run: Run, flow: Reference | None) -> Run:
    """Return a copy of a run whose modern side runs `flow`, or the plan's translation for None."""
    return replace(run, modern=replace(run.modern, flow=flow))
