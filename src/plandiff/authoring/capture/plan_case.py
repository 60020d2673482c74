"""One invocation of a plan as a case."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from plandiff.authoring.capture import replies
from plandiff.authoring.capture.captured_case import CapturedCase, digest, run_name, stem_of
from plandiff.cases.project import Project
from plandiff.plans.edits import plan_of
from plandiff.plans.plan import PlanError, step_named
from plandiff.plans.planners import parse_plan
from plandiff.redaction.redactor import Redactor
from plandiff.worker.wire import Invocation, SeenPlan, SeenPlugin


class CaseMaker:
    def __init__(self, folder: Path, project: Project, redactor: Redactor) -> None:
        self._folder = folder.resolve()
        self._redactor = redactor
        settings = [project.file.parent] if project.file else []
        self._importable = {path.resolve() for path in (folder, *project.pythonpath, *settings)}

    def case_for(self, seen: Invocation) -> CapturedCase:
        captured = CapturedCase(self._redactor, "plan", run_todos=list(seen.todos))
        self._add_case(captured, seen)
        self._add_run(captured, seen)
        captured.add_traffic(replies.traffic_of(seen.contacts))
        return captured

    def _add_case(self, captured: CapturedCase, seen: Invocation) -> None:
        case = captured.case
        steps = captured.clean(steps_of(seen.plan), "the plan")
        if goal := captured.clean(seen.plan.goal, "the goal"):
            case["goal"] = goal
        if seen.plan.planner != "sequential":
            case["planner"] = seen.plan.planner
        case["plan"] = self._plan_text(seen.plan, steps, captured)
        if seen.plan.allow_missing_functions:
            case["allow_missing_functions"] = True
        case["network"] = "replay"
        plugins = case["plugins"] = {}
        for name, plugin in seen.plugins.items():
            own_todos = [*plugin.todos, *self._path_todos(name, plugin)]
            name = captured.clean(name, "a plugin's name")
            captured.plugin_todos[name] = own_todos
            if plugin.path or plugin.module:
                plugins[name] = captured.clean(self._entry(plugin), f"the plugin {name}")
        # Not the plugins that only a body calls, since which those are depends on the arguments.
        called = [_plugin_of(function, seen.plugins) for function, _ in steps]
        entries = [plugins.get(name) for name in called]
        captured.identity = digest(steps, entries, seen.plan.planner)
        captured.former_identity = digest(steps, goal, entries)
        captured.further_plugins = [name for name in captured.plugin_todos if name not in called]
        captured.stem = stem_of(goal or " ".join(name for name, _ in steps)) or "plan"

    def _add_run(self, captured: CapturedCase, seen: Invocation) -> None:
        run, todos = captured.run, captured.run_todos
        arguments = captured.clean(seen.arguments, "arguments")
        words = " ".join(str(value) for _, value in sorted(arguments.items()))
        # A run that was cut short must not stand in the way of the whole one.
        stubs = captured.stubs_for(seen.stubbed)
        run["name"] = run_name(words, arguments, seen.outcome is None, *sorted(stubs))
        if arguments:
            run["arguments"] = arguments
        if stubs:
            run["stubs"] = stubs
        if seen.outcome is None:
            todos.append("the plan was cut short; add expect and the model's replies")
            return
        run["expect"] = expect = {key: v for key, v in seen.outcome.items() if v != []}
        if "result" in expect:
            expect["result"] = captured.clean(expect["result"], "expect")

    def _plan_text(self, plan: SeenPlan, steps: list[Any], captured: CapturedCase) -> str:
        # XML has many ways to spell a secret, so steps that held one are written afresh.
        if plan.text is not None and (steps == plan.steps or plan.planner != "sequential"):
            return str(captured.clean(plan.text, "the plan"))
        return text_of_steps(steps, captured.case_todos)

    def _entry(self, plugin: SeenPlugin) -> Any:
        location = plugin.module or self._relative(Path(plugin.path))
        if plugin.is_openapi:
            return {"openapi": location}
        use = f"{location}:{plugin.name}" if plugin.name else location
        return {"use": use, "with": plugin.arguments} if plugin.arguments else use

    def _path_todos(self, name: str, plugin: SeenPlugin) -> Iterator[str]:
        """A run finds a plugin file's neighbours and its package, and other modules by settings."""
        top = beside = Path(plugin.path).resolve().parent
        while (top / "__init__.py").is_file() and top != top.parent:
            top = top.parent
        for root in map(Path, plugin.imports_from):
            if root.resolve() not in {*self._importable, beside, top}:
                yield f"{name} imports from {self._relative(root)}; add that folder to pythonpath"

    def _relative(self, path: Path) -> str:
        return Path(os.path.relpath(path.parent.resolve() / path.name, self._folder)).as_posix()


def text_of_steps(steps: list[Any], todos: list[str]) -> str:
    try:
        return plan_of(step_named(name, attributes=given) for name, given in steps).text
    except PlanError as error:
        todos.append(f"the steps cannot be written as a plan ({error}); build it in a flow")
        return "<plan/>"


def steps_of(plan: SeenPlan) -> list[Any]:
    """Each as the function's name and its arguments."""
    if plan.planner == "sequential":
        return plan.steps
    with suppress(PlanError):
        return [(s.written, s.values) for s in parse_plan(plan.text or "", plan.planner).steps]
    return []


def _plugin_of(function: str, plugins: Collection[str]) -> str:
    # Some releases find it in any case.
    name = re.split(r"[-.]", function)[0]
    return (
        name if name in plugins else next((p for p in plugins if p.lower() == name.lower()), name)
    )
