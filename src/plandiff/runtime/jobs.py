"""From a run to the job that one side's worker gets."""

import os
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import cast

from plandiff.cases.case import Case, Code, Reference, Run, Side
from plandiff.plans.executors import executor_for
from plandiff.plans.flows import stepwise
from plandiff.plans.plan import Step
from plandiff.plans.planners import parse_plan
from plandiff.plans.targets import target_named
from plandiff.trace import Trace
from plandiff.worker import secrets, wire
from plandiff.worker.placeholders import MODEL_PLACEHOLDERS, placeholder_for


def work_for(run: Run, side: Side, release: Callable[[], str]) -> wire.Work:
    """`release` is the old side's, and is asked for only if the plan's meaning depends on it."""
    if run.is_program:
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


def build_job(
    case: Case, run: Run, side: Side, work: wire.Work, number: int, folder: Path, url: str
) -> wire.Job:
    code = run.code(side)
    has_folder = any(plugin.use.kind == "folder" for plugin in code.plugins.values())
    takes_kernel = any("$kernel" in p.arguments.values() for p in code.plugins.values())
    steered = side == "modern" and target_named(run.target).model_chooses
    steered |= run.planner in wire.STEPWISE or run.is_program
    expects_model = has_folder or takes_kernel or steered or code.flow or code.kernel or run.memory
    return {
        "id": number,
        "timeout": run.timeout,
        "retry_limit": run.retry_limit,
        "work": work,
        "rejects_late": run.planner == "basic",
        "pause_after": run.pause.after if run.pause else None,
        "resume": None,
        "arguments": run.arguments,
        "warm": [],
        "pythonpath": _pythonpath(case),
        "counterparts": _counterparts(code, run.modern if side == "old" else run.old),
        "plugins": {
            name: {"use": _reference(plugin.use), "arguments": plugin.arguments}
            for name, plugin in code.plugins.items()
        },
        "kernel": _reference(code.kernel) if code.kernel else None,
        "observe": _reference(code.observe) if code.observe else None,
        "faults": list(_faults(run)),
        "stubs": run.stubs,
        "model": {"url": url, "name": run.model.name, "expected": bool(expects_model)},
        "is_offline": run.network == "replay",
        "memory": cast(wire.Memory, asdict(run.memory)) if run.memory else None,
        "folder": os.path.join(folder, f"{number:08}"),
        "moved": [],
        "foreign": None,
        "changed_files": {},
        "run_key": f"run-{folder.parent.name[-8:]}-{number:08}",
        "files": {place: str(source) for place, source in run.files.items()},
        "env": dict(_variables(run)),
        "unset": list(run.unset),
        "dotenv": {
            name: value for entries in run.dotenv.values() for name, value in entries.items()
        },
        "draws": {"zone": "", "clock": [], "random": []},
        "clock": run.clock.timestamp() if run.clock else None,
        "seed": run.seed,
        "note_contracts": False,
        "note_answers": run.has_one_flow,
    }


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
