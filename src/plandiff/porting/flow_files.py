"""Writing a case's flow, and picking the runs that can prove it."""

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
from plandiff.plans.flows.preserving import beyond_repair
from plandiff.redaction import marks
from plandiff.redaction.redactor import Redactor
from plandiff.report.wording import visible
from plandiff.worker.wire import GROUPED_ARGUMENTS, STEPWISE


@dataclass(frozen=True)
class Flow:
    source: str
    warnings: list[str]


def unedited(case: Case) -> Run:
    """A run that stands for the case's own plan."""
    if all(run.kind.builds_own_kernel for run in case.runs):
        raise UsageError(f"{case.path} runs a whole program, which is for `plandiff port`")
    plain = [run for run in case.runs if run.plan and not run.edited]
    if not plain and case.runs[0].planner in STEPWISE:
        return case.runs[0]
    if case.source is None:
        if len({run.plan.text for run in plain if run.plan}) != 1:
            raise UsageError(f"{case.path} has no plan of its own; pick a run's with --run NAME")
        return plain[0]
    own = case.source.plan
    return next(
        (run for run in plain if run.plan == own), replace(case.runs[0], plan=own, edited=False)
    )


def write_flow(gate: Gate, case: Case, run: Run) -> Flow:
    """The very text that the gate runs for this run when it has no `flow`."""
    if run.planner in STEPWISE:
        return _written(gate, case, run, [])
    if run.plan is None:
        raise UsageError(f"the run {run.name!r} has no plan to migrate")
    if rejection := run.plan.rejection:
        raise UsageError(
            f"the old parser rejects this plan ({rejection.reason}, at its line {rejection.line}), "
            f"so there is no flow to write. `plandiff check {case.path}` says what is likely wrong."
        )
    warnings = [] if run.plan.steps else ["the old parser finds no step in this plan"]
    if gate.options.preserve:
        old, modern = gate.tasks.describe(case, run)
        for side, trace in (("old", old), ("modern", modern)):
            if not trace.loaded:
                raise PlandiffError(f"the {side} side could not load the code: {trace.error}")
        warnings += [
            f"{limit}. A flow cannot mend how the SDK converts it; annotate it as str, and "
            "convert it in the body"
            for limit in beyond_repair(run.plan, old.contracts, modern.contracts)
        ]
        warnings += [
            f"{step.function} is unknown on the modern side"
            for step in run.plan.steps
            if not executor_for(old.sdk, run.planner).find(step, modern.contracts)
            and not run.allow_missing_functions
        ]
    elif any(
        name in GROUPED_ARGUMENTS
        for step in run.plan.steps
        for name in (*step.arguments, *step.values)
    ) and any(plugin.use.kind == "openapi" for plugin in run.modern.plugins.values()):
        warnings.append(
            "the modern SDK drops an operation's grouped arguments; --preserve passes them by name"
        )
    return _written(gate, case, run, warnings)


def _written(gate: Gate, case: Case, run: Run, warnings: list[str]) -> Flow:
    work = gate.tasks.work_for(case, with_flow(run, None), "modern")
    assert work["kind"] == "translation"
    source = work["text"]
    if marks.START in source or Redactor().learn(run).redact(source) != source:
        warnings.append(
            "the flow holds a secret of the plan, or its mark; read it from os.environ there, "
            "and set it under `env` in the case"
        )
    return Flow(source, gate.secrets.conceal([(case, run)], warnings))


def trials(case: Case, subject: Run, file: Path) -> Selection:
    """The runs that have this plan, each with the written file as its flow."""
    flow = Reference("file", os.path.abspath(file), "run")
    return [(case, with_flow(run, flow)) for run in case.runs if _has_plan_of(run, subject)]


def adoption(case: Case, subject: Run, file: Path) -> str:
    """What to add to the case so that the gate runs this file."""
    reference = Path(os.path.relpath(file, case.path.parent)).as_posix() + ":run"
    if not re.fullmatch(r"[\w./:-]+", reference):
        reference = json.dumps(reference, ensure_ascii=False)
    sharing = [run for run in case.runs if _has_plan_of(run, subject)]
    where = str(case.path)
    if subject.edited or len(sharing) < len(case.runs):
        # The other runs have another plan, which this flow does not follow.
        names = ", ".join(repr(run.name) for run in sharing)
        where = f"the {'run' if len(sharing) == 1 else 'runs'} {names} of {where}"
    lines = [
        visible(f"To gate on this flow, add to {where}:"),
        "",
        f"    flow: {visible(reference)}",
    ]
    return "\n".join(lines + [f"    target: {subject.target}"] * (subject.target != "kernel"))


def _has_plan_of(run: Run, subject: Run) -> bool:
    def essence(of: Run) -> object:
        steps = (
            of.plan
            and not of.plan.rejection
            and [(s.function, s.attributes, s.values) for s in of.plan.steps]
        )
        # Explicit calls take their goal as an argument.
        goal = bool(of.goal) if of.target == "kernel" and of.plan else of.goal
        return steps, of.planner, goal, of.allow_missing_functions, of.target

    return essence(run) == essence(subject)


def with_flow(run: Run, flow: Reference | None) -> Run:
    return replace(run, modern=replace(run.modern, flow=flow))
