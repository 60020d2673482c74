"""From a run to the job that one side's worker gets."""

import os
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from typing import cast

from plandiff.cases.case import Case, Code, Reference, Run
from plandiff.cases.project import Side
from plandiff.plans.executors import executor_for
from plandiff.plans.flows import stepwise
from plandiff.plans.plan import Step
from plandiff.plans.planners import parse_plan
from plandiff.plans.targets import target_named
from plandiff.trace import Trace
from plandiff.worker import secrets, wire
from plandiff.worker.placeholders import MODEL_PLACEHOLDERS, placeholder_for
from plandiff.worker.run.isolation import relocated


@dataclass(frozen=True)
class Placement:
    """Where one side of a run finds its code and its files."""

    # The run's scratch folder.
    folder: str
    # Each of the user's folders that this side reads from a copy, and that copy.
    moved: list[tuple[str, str]] = field(default_factory=list)
    # What a program's scratch folder starts with, besides the case's `files`.
    files: dict[str, str] = field(default_factory=dict)
    # The folder that a program starts in, and the cells if it is a notebook.
    cwd: str = ""
    cells: list[wire.Cell] = field(default_factory=list)
    # These two are set if the code comes from a commit. `wire.Job` says what they mean.
    foreign: str | None = None
    changed_files: dict[str, str] = field(default_factory=dict)

    @property
    def run_key(self) -> str:
        """Return a name that no other run has, of any command, and that has a fixed length."""
        command_folder = os.path.dirname(os.path.dirname(self.folder))
        return f"run-{command_folder[-8:]}-{os.path.basename(self.folder)}"

    @property
    def aliases(self) -> dict[str, str]:
        return wire.aliases_for(self.folder, self.run_key, self.moved)

    def path(self, original: str) -> str:
        """Return the place at which this side has a file or folder of the user's."""
        return relocated(original, self.moved)

    def reference(self, original: wire.Reference) -> wire.Reference:
        return {**original, "location": self.path(original["location"])}


@dataclass(frozen=True)
class Setup:
    """What the gate decides about a job, beyond what the case says."""

    number: int
    placement: Placement
    model_url: str
    # The modules for the worker to import ahead of the run.
    warm: list[str]
    # What the capture drew from the clock and from chance, if it drew anything.
    draws: wire.Draws | None
    # Whether requests go to the real services, so that their answers can be recorded.
    asks_services: bool
    notes_contracts: bool
    # The port of the visitor, or 0 if the run has no visits.
    visitor_port: int


def work_for(run: Run, side: Side, release: Callable[[], str]) -> wire.Work:
    """`release` is the old side's, and is asked for only if the plan's meaning depends on it."""
    if run.code(side).entry:
        return _program(run, run.code(side))
    if flow := run.code(side).flow:
        return {"kind": "flow", "flow": _reference(flow), "goal": run.goal}
    if side == "old":
        return {
            "kind": "plan",
            "planner": run.planner,
            "text": run.plan.text if run.plan else "",
            "goal": run.goal,
            "allow_missing_functions": run.allow_missing_functions,
        }
    if run.plan is None:
        return {"kind": "translation", "text": stepwise.translate(run.planner, run.goal)}
    if rejection := run.plan.rejection:
        place = f"line {rejection.line}, column {rejection.column}"
        return {"kind": "rejected", "text": f"{rejection.reason}, at {place} of the plan"}
    tools = None if run.tools is None else tuple(run.tools)
    is_dotted = run.planner == "sequential" and any(step.dotted for step in run.plan.steps)
    read_by = release() if is_dotted else ""
    plan = run.plan.text, run.planner, read_by
    source = _translation(run.target, *plan, run.goal, run.allow_missing_functions, tools)
    return {"kind": "translation", "text": source}


def _program(run: Run, code: Code) -> wire.ProgramWork:
    assert code.entry is not None
    return {
        "kind": "program",
        "style": code.style,
        "entry": _reference(code.entry),
        "cwd": str(run.cwd or ""),
        "args": list(run.args),
        "stdin": run.stdin,
        "cells": [],
        "visitor": 0,
    }


@lru_cache(maxsize=64)
def _translation(
    name: str,
    text: str,
    planner: str,
    read_by: str,
    goal: str,
    allow_missing: bool,
    tools: tuple[str, ...] | None,
) -> str:
    plan = parse_plan(text, planner)
    target = target_named(name)
    translate = target.translate
    if target.offering and tools is not None:
        translate = target.offering(tools)
    return translate(executor_for(read_by).read(plan) if read_by else plan, goal, allow_missing)


def resumed(job: wire.Job, run: Run, work: wire.Work, paused: Trace, number: int) -> wire.Job:
    """The same job for a new process: its folder, run key and model stay."""
    assert run.pause is not None
    resume: wire.Resume = {
        "state": paused.state,
        "answer": run.pause.answer,
        "steps": [step.function for step in paused.steps],
        "calls": sum(1 for _ in paused.walk()),
    }
    return {
        **job,
        "id": number,
        "work": work,
        "pause_after": None,
        "resume": resume,
        "warm": [],
    }


def build_job(case: Case, run: Run, side: Side, work: wire.Work, setup: Setup) -> wire.Job:
    """Return all that a worker needs for one side of a run, with its paths in that side's copy."""
    placement = setup.placement
    code = run.code(side)
    has_folder = any(plugin.use.kind == "folder" for plugin in code.plugins.values())
    takes_kernel = any("$kernel" in p.arguments.values() for p in code.plugins.values())
    steered = side == "modern" and target_named(run.target).model_chooses
    steered |= run.planner in wire.STEPWISE or run.kind.builds_own_kernel
    expects_model = has_folder or takes_kernel or steered or code.flow or code.kernel or run.memory
    variables = dict(_variables(run))
    if run.kind.runs_in_a_copy:
        variables = {name: _in_scratch(text, placement) for name, text in variables.items()}
    return {
        "id": setup.number,
        "timeout": run.timeout,
        "retry_limit": run.retry_limit,
        "work": _placed(work, setup),
        "rejects_late": run.planner == "basic",
        "pause_after": run.pause.after if run.pause else None,
        "resume": None,
        "arguments": run.arguments,
        "warm": setup.warm,
        "pythonpath": [placement.path(folder) for folder in _pythonpath(case)],
        "counterparts": [
            (placement.path(ours), placement.path(theirs))
            for ours, theirs in _counterparts(code, run.modern if side == "old" else run.old)
        ],
        "plugins": {
            name: {
                "use": placement.reference(_reference(plugin.use)),
                "arguments": plugin.arguments,
            }
            for name, plugin in code.plugins.items()
        },
        "kernel": placement.reference(_reference(code.kernel)) if code.kernel else None,
        "observe": placement.reference(_reference(code.observe)) if code.observe else None,
        "faults": list(_faults(run)),
        "stubs": run.stubs,
        "model": {"url": setup.model_url, "name": run.model.name, "expected": bool(expects_model)},
        "is_offline": run.network == "replay" and not setup.asks_services,
        "memory": cast(wire.Memory, asdict(run.memory)) if run.memory else None,
        "folder": placement.folder,
        "moved": placement.moved,
        "foreign": placement.foreign,
        "changed_files": placement.changed_files,
        "run_key": placement.run_key,
        "files": placement.files | {place: str(source) for place, source in run.files.items()},
        "env": variables,
        "unset": list(run.unset),
        "dotenv": {
            name: value for entries in run.dotenv.values() for name, value in entries.items()
        },
        "draws": setup.draws or {"zone": "", "clock": [], "random": []},
        "clock": run.clock.timestamp() if run.clock else None,
        "seed": run.seed,
        "note_contracts": setup.notes_contracts,
        "note_answers": run.has_one_flow,
    }


def _placed(work: wire.Work, setup: Setup) -> wire.Work:
    placement = setup.placement
    if work["kind"] == "flow":
        return {**work, "flow": placement.reference(work["flow"])}
    if work["kind"] == "program":
        return {
            **work,
            "entry": placement.reference(work["entry"]),
            "cwd": placement.cwd,
            "cells": placement.cells,
            "args": [_in_scratch(argument, placement) for argument in work["args"]],
            "visitor": setup.visitor_port,
        }
    return work


def _in_scratch(text: str, placement: Placement) -> str:
    return text.replace(wire.SCRATCH, placement.folder)


def _variables(run: Run) -> Iterator[tuple[str, str]]:
    for name, given in run.env.items():
        if given is not None:
            yield name, given
        elif (own := os.environ.get(name, MODEL_PLACEHOLDERS.get(name))) is not None:
            yield name, placeholder_for(name, own) if secrets.is_secret(name, own) else own


def _reference(reference: Reference) -> wire.Reference:
    return cast(wire.Reference, vars(reference))


def _pythonpath(case: Case) -> list[str]:
    files = [file for file in (case.path, case.project.file) if file]
    folders = [*map(str, case.project.pythonpath), *(os.path.dirname(file) for file in files)]
    return list(dict.fromkeys(os.path.abspath(folder) for folder in folders))


def _counterparts(ours: Code, theirs: Code) -> list[tuple[str, str]]:
    if ours == theirs:
        return []
    own, other = ours.on_disk(), theirs.on_disk()
    pairs = {(own[key].folder, other[key].folder) for key in own.keys() & other.keys()}
    return sorted(pair for pair in pairs if pair[0] != pair[1])


def _faults(run: Run) -> Iterator[wire.Fault]:
    """A fault's step becomes its function's nth call, which means the same in any flow."""
    steps = [Step(step.function.lower()) for step in (run.plan.steps if run.plan else ())]
    for index, fault in enumerate(run.faults):
        function, first, times = fault.function, 1, fault.times
        if fault.step is not None:
            if fault.step > len(steps):
                continue
            step = steps[fault.step - 1]
            function, times = step.function, fault.times or 1
            first = sum(step.names(s.function) or s.names(function) for s in steps[: fault.step])
        assert function is not None
        yield {
            "index": index,
            "function": function,
            "top_level_only": fault.step is not None,
            "first": first,
            "times": times,
            "error": fault.error,
            "message": fault.message,
            "when": fault.when,
        }
