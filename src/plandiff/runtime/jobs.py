"""Build the job that tells a worker how to execute one side of one run."""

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
from plandiff.worker.run.isolation import relocate_path


@dataclass(frozen=True)
class Placement:
    """A Placement says where one side of a run finds its code and its files."""

    # The run's scratch folder.
    folder: str
    # Pairs of a user's folder and the copy that this side reads in its place.
    moved: list[tuple[str, str]] = field(default_factory=list)
    # What a program's scratch folder starts with, besides the case's `files`.
    files: dict[str, str] = field(default_factory=dict)
    # The folder that a program starts in.
    cwd: str = ""
    # The program's cells, if it is a notebook.
    cells: list[wire.Cell] = field(default_factory=list)
    # The working tree, which holds the modern side's code, if this side's comes from a commit.
    foreign: str | None = None
    # Each path to the working tree's version of a file changed since the commit, and its name.
    changed_files: dict[str, str] = field(default_factory=dict)

    @property
    def run_key(self) -> str:
        """Return a name of fixed length that no other run has, even in another command."""
        command_folder = os.path.dirname(os.path.dirname(self.folder))
        return f"run-{command_folder[-8:]}-{os.path.basename(self.folder)}"

    @property
    def aliases(self) -> dict[str, str]:
        """Return this side's paths and run key, each with the text that a trace shows for it."""
        return wire.aliases_for(self.folder, self.run_key, self.moved)

    def relocate(self, original: str) -> str:
        """Return the path at which this side finds one of the user's files or folders."""
        return relocate_path(original, self.moved)

    def relocate_reference(self, original: wire.Reference) -> wire.Reference:
        """Return a reference to code, with its location moved to where this side finds it."""
        return {**original, "location": self.relocate(original["location"])}


@dataclass(frozen=True)
class JobSetup:
    """A `JobSetup` holds what the gate decides about a job, beyond what the case says."""

    # The job's id.
    number: int
    placement: Placement
    model_url: str
    # The modules for the worker to import ahead of the run.
    warm: list[str]
    # The clock readings and random bytes that were recorded when the run was captured, if any.
    draws: wire.Draws | None
    # Whether requests go to the real services, so that their answers can be recorded.
    asks_services: bool
    # Whether a program is to report the signatures of its plans' functions.
    notes_contracts: bool
    # The port of the host's `Visitor`, or 0 if the run has no visits.
    visitor_port: int
    # The base names of the changed code files and prompt files, whose use is to be reported.
    measured_code: list[str]
    measured_prompts: list[str]


def work_for(run: Run, side: Side, old_release: Callable[[], str]) -> wire.Work:
    """Return what one side of a run executes: a program, a flow, the plan, or its translation.

    For a plan that could not be parsed, the modern side gets the reason for the rejection.
    `old_release` returns the old side's SDK release. It is called only if the plan's meaning
    depends on it.
    """
    if run.code(side).entry:
        return _program_work(run, run.code(side))
    if flow := run.code(side).flow:
        return {"kind": "flow", "flow": _wire_reference(flow), "goal": run.goal}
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
        position = f"line {rejection.line}, column {rejection.column}"
        return {"kind": "rejected", "text": f"{rejection.reason}, at {position} of the plan"}
    tools = None if run.tools is None else tuple(run.tools)
    has_dotted_steps = run.planner == "sequential" and any(
        step.dotted_name for step in run.plan.steps
    )
    release = old_release() if has_dotted_steps else ""
    source = _translate_plan(
        run.target,
        run.plan.text,
        run.planner,
        release,
        run.goal,
        run.allow_missing_functions,
        tools,
    )
    return {"kind": "translation", "text": source}


def _program_work(run: Run, code: Code) -> wire.ProgramWork:
    """Return a program's work. `_place_work` adds its working folder, cells and visitor port."""
    assert code.entry is not None
    return {
        "kind": "program",
        "style": code.style,
        "entry": _wire_reference(code.entry),
        "cwd": "",
        "args": list(run.args),
        "stdin": run.stdin,
        "cells": [],
        "visitor": 0,
    }


@lru_cache(maxsize=64)
def _translate_plan(
    target_name: str,
    plan_text: str,
    planner: str,
    release: str,
    goal: str,
    allow_missing: bool,
    tools: tuple[str, ...] | None,
) -> str:
    """Parse a plan, and return the source code of the equivalent flow for the named target.

    If `release` is not empty, the plan is first interpreted as that SDK release would read it.
    """
    plan = parse_plan(plan_text, planner)
    target = target_named(target_name)
    translate = target.translate
    if target.translator_for_tools and tools is not None:
        translate = target.translator_for_tools(tools)
    if release:
        plan = executor_for(release).interpret(plan)
    return translate(plan, goal, allow_missing)


def build_resumed_job(
    job: wire.Job, run: Run, work: wire.Work, paused: Trace, job_id: int
) -> wire.Job:
    """Return the job that resumes a paused run in a new process.

    The new job has the given id and work, starts from the state in the `paused` trace, and does not
    pause again. It keeps the first job's folder, run key and model.
    """
    assert run.pause is not None
    resume: wire.Resume = {
        "state": paused.state,
        "answer": run.pause.answer,
        "steps": [step.function for step in paused.steps],
        "calls": sum(1 for _ in paused.walk()),
    }
    return {
        **job,
        "id": job_id,
        "work": work,
        "pause_after": None,
        "resume": resume,
        "warm": [],
    }


def build_job(case: Case, run: Run, side: Side, work: wire.Work, setup: JobSetup) -> wire.Job:
    """Return all that a worker needs for one side of a run, with its paths in that side's copy."""
    placement = setup.placement
    code = run.code(side)
    has_prompt_folder = any(plugin.use.kind == "folder" for plugin in code.plugins.values())
    takes_kernel = any("$kernel" in p.arguments.values() for p in code.plugins.values())
    model_chooses_steps = side == "modern" and target_named(run.target).model_chooses
    model_chooses_steps |= run.planner in wire.STEPWISE or run.kind.builds_own_kernel
    other_code = run.modern if side == "old" else run.old
    expects_model = (
        has_prompt_folder
        or takes_kernel
        or model_chooses_steps
        or code.flow
        or code.kernel
        or run.memory
    )
    variables = dict(_environment_variables(run))
    if run.kind.runs_in_a_copy:
        variables = {name: _expand_scratch(text, placement) for name, text in variables.items()}
    return {
        "id": setup.number,
        "timeout": run.timeout,
        "retry_limit": run.retry_limit,
        "work": _place_work(work, setup),
        "rejects_late": run.planner == "basic",
        "pause_after": run.pause.after if run.pause else None,
        "resume": None,
        "arguments": run.arguments,
        "warm": setup.warm,
        "pythonpath": [placement.relocate(folder) for folder in _pythonpath(case)],
        "counterparts": [
            (placement.relocate(folder_here), placement.relocate(folder_there))
            for folder_here, folder_there in _counterpart_folders(code, other_code)
        ],
        "plugins": {
            name: {
                "use": placement.relocate_reference(_wire_reference(plugin.use)),
                "arguments": plugin.arguments,
            }
            for name, plugin in code.plugins.items()
        },
        "kernel": placement.relocate_reference(_wire_reference(code.kernel))
        if code.kernel
        else None,
        "observe": placement.relocate_reference(_wire_reference(code.observe))
        if code.observe
        else None,
        "faults": list(_wire_faults(run)),
        "stubs": run.stubs,
        "model": {"url": setup.model_url, "name": run.model.name, "expected": bool(expects_model)},
        "is_offline": run.network == "replay" and not setup.asks_services,
        "memory": cast(wire.Memory, asdict(run.memory)) if run.memory else None,
        "folder": placement.folder,
        "moved": placement.moved,
        "foreign": placement.foreign,
        "changed_files": placement.changed_files,
        "measured_code": setup.measured_code,
        "measured_prompts": setup.measured_prompts,
        "run_key": placement.run_key,
        "files": placement.files
        | {destination: str(source) for destination, source in run.files.items()},
        "env": variables,
        "unset": list(run.unset),
        "dotenv": {
            name: value for entries in run.dotenv.values() for name, value in entries.items()
        },
        "draws": setup.draws or {"zone": "", "clock": [], "random": []},
        "clock": run.clock.timestamp() if run.clock else None,
        "seed": run.seed,
        "note_contracts": setup.notes_contracts,
        "note_answers": run.sides_share_flow,
    }


def _place_work(work: wire.Work, setup: JobSetup) -> wire.Work:
    """Return the work with its paths moved to this side's copy, and a program's setup added."""
    placement = setup.placement
    if work["kind"] == "flow":
        return {**work, "flow": placement.relocate_reference(work["flow"])}
    if work["kind"] == "program":
        return {
            **work,
            "entry": placement.relocate_reference(work["entry"]),
            "cwd": placement.cwd,
            "cells": placement.cells,
            "args": [_expand_scratch(argument, placement) for argument in work["args"]],
            "visitor": setup.visitor_port,
        }
    return work


def _expand_scratch(text: str, placement: Placement) -> str:
    """Replace the scratch folder's placeholder in a text with the folder's real path."""
    return text.replace(wire.SCRATCH, placement.folder)


def _environment_variables(run: Run) -> Iterator[tuple[str, str]]:
    """Yield the name and value of each environment variable that the run sets.

    A variable that the case lists with no value is taken from the host's environment, or else from
    the model's placeholders, and is skipped if neither has it. An inherited secret is replaced with
    a placeholder.
    """
    for name, value in run.env.items():
        if value is not None:
            yield name, value
        elif (inherited := os.environ.get(name, MODEL_PLACEHOLDERS.get(name))) is not None:
            yield (
                name,
                placeholder_for(name, inherited)
                if secrets.is_secret(name, inherited)
                else inherited,
            )


def _wire_reference(reference: Reference) -> wire.Reference:
    """Return a reference to code as the dictionary that a job carries."""
    return cast(wire.Reference, vars(reference))


def _pythonpath(case: Case) -> list[str]:
    """Return the import folders: the project's `pythonpath`, the case's and the settings file's."""
    files = [file for file in (case.path, case.project.file) if file]
    folders = [*map(str, case.project.pythonpath), *(os.path.dirname(file) for file in files)]
    return list(dict.fromkeys(os.path.abspath(folder) for folder in folders))


def _counterpart_folders(code: Code, other_code: Code) -> list[tuple[str, str]]:
    """Pair this side's folder with the other side's, wherever each has its own code for a thing."""
    if code == other_code:
        return []
    here, there = code.path_references(), other_code.path_references()
    pairs = {(here[key].folder, there[key].folder) for key in here.keys() & there.keys()}
    return sorted(pair for pair in pairs if pair[0] != pair[1])


def _wire_faults(run: Run) -> Iterator[wire.Fault]:
    """Yield the run's faults in the form that a job carries.

    A fault at a step of the plan becomes a fault at the nth call of that step's function, which
    means the same in any flow. A fault at a step past the plan's end is skipped.
    """
    steps = [Step(step.function.lower()) for step in run.plan.steps] if run.plan else []
    for index, fault in enumerate(run.faults):
        function, first, times = fault.function, 1, fault.times
        if fault.step is not None:
            if fault.step > len(steps):
                continue
            step = steps[fault.step - 1]
            function, times = step.function, fault.times or 1
            first = sum(
                step.refers_to(other.function) or other.refers_to(function)
                for other in steps[: fault.step]
            )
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
