"""This module turns one captured invocation of a plan into a case with one run."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from plandiff.authoring.capture import replies
from plandiff.authoring.capture.captured_case import (
    CapturedCase,
    digest,
    make_file_stem,
    make_run_name,
)
from plandiff.cases.project import Project
from plandiff.plans.edits import plan_from_steps
from plandiff.plans.plan import PlanError, step_from_name
from plandiff.plans.planners import parse_plan
from plandiff.redaction.redactor import Redactor
from plandiff.worker.wire import Invocation, SeenPlan, SeenPlugin


class PlanCaseMaker:
    """A PlanCaseMaker makes cases, to be written into `folder`, from invocations of plans."""

    def __init__(self, folder: Path, project: Project, redactor: Redactor) -> None:
        self._folder = folder.resolve()
        self._redactor = redactor
        import_folders = [folder, *project.pythonpath]
        if project.file:
            import_folders.append(project.file.parent)
        self._import_folders = {path.resolve() for path in import_folders}

    def case_for(self, invocation: Invocation) -> CapturedCase:
        """Return a redacted case, with the invocation as its one run. Nothing is written."""
        captured = CapturedCase(self._redactor, "plan", run_todos=list(invocation.todos))
        self._add_case_keys(captured, invocation)
        self._add_run_keys(captured, invocation)
        captured.add_traffic(replies.split_traffic(invocation.contacts))
        return captured

    def _add_case_keys(self, captured: CapturedCase, invocation: Invocation) -> None:
        """Add the case's goal, plan and plugins, and set its identity and the stem of its file."""
        case = captured.case
        steps = captured.redact(steps_of(invocation.plan), "the plan")
        if goal := captured.redact(invocation.plan.goal, "the goal"):
            case["goal"] = goal
        if invocation.plan.planner != "sequential":
            case["planner"] = invocation.plan.planner
        case["plan"] = self._plan_text(invocation.plan, steps, captured)
        if invocation.plan.allow_missing_functions:
            case["allow_missing_functions"] = True
        case["network"] = "replay"
        plugins = case["plugins"] = {}
        for name, plugin in invocation.plugins.items():
            plugin_todos = [*plugin.todos, *self._pythonpath_todos(name, plugin)]
            name = captured.redact(name, "a plugin's name")
            captured.plugin_todos[name] = plugin_todos
            if plugin.path or plugin.module:
                plugins[name] = captured.redact(self._plugin_entry(plugin), f"the plugin {name}")
        # The identity leaves out the plugins that only a function's body calls, since those depend
        # on the arguments.
        called = [_plugin_of(function, invocation.plugins) for function, _ in steps]
        entries = [plugins.get(name) for name in called]
        captured.identity = digest(steps, entries, invocation.plan.planner)
        captured.former_identity = digest(steps, goal, entries)
        captured.indirect_plugins = [name for name in captured.plugin_todos if name not in called]
        captured.file_stem = make_file_stem(goal or " ".join(name for name, _ in steps)) or "plan"

    def _add_run_keys(self, captured: CapturedCase, invocation: Invocation) -> None:
        """Add the run's name, arguments, stubs and `expect`, or a TODO if it was cut short."""
        run, todos = captured.run, captured.run_todos
        arguments = captured.redact(invocation.arguments, "arguments")
        words = " ".join(str(value) for _, value in sorted(arguments.items()))
        stubs = captured.stubs_for(invocation.stubbed)
        # A run that was cut short gets another name, so that a complete run can be added later.
        run["name"] = make_run_name(words, arguments, invocation.outcome is None, *sorted(stubs))
        if arguments:
            run["arguments"] = arguments
        if stubs:
            run["stubs"] = stubs
        if invocation.outcome is None:
            todos.append("the plan was cut short; add expect and the model's replies")
            return
        expect = {key: value for key, value in invocation.outcome.items() if value != []}
        run["expect"] = expect
        if "result" in expect:
            expect["result"] = captured.redact(expect["result"], "expect")

    def _plan_text(self, plan: SeenPlan, steps: list[Any], captured: CapturedCase) -> str:
        """Return the plan's own text, redacted, or XML written from the redacted `steps`.

        XML is written if the plan has no text, or if it is a sequential plan whose steps redaction
        changed. Steps that cannot be written give an empty plan, and add a TODO to `captured`.
        """
        # XML has many ways to spell a secret, so steps that held one are written afresh.
        if plan.text is not None and (steps == plan.steps or plan.planner != "sequential"):
            return str(captured.redact(plan.text, "the plan"))
        return text_of_steps(steps, captured.case_todos)

    def _plugin_entry(self, plugin: SeenPlugin) -> Any:
        """Return the value that loads this plugin under the case's `plugins` key."""
        location = plugin.module or self._relative_path(Path(plugin.path))
        if plugin.is_openapi:
            return {"openapi": location}
        use = f"{location}:{plugin.name}" if plugin.name else location
        return {"use": use, "with": plugin.arguments} if plugin.arguments else use

    def _pythonpath_todos(self, name: str, plugin: SeenPlugin) -> Iterator[str]:
        """Yield a TODO for each folder that the plugin imports from and a run would not search.

        A run finds the modules beside a plugin's file and in its package. It finds other modules
        only through the settings.
        """
        plugin_folder = Path(plugin.path).resolve().parent
        package_root = plugin_folder
        while (package_root / "__init__.py").is_file() and package_root != package_root.parent:
            package_root = package_root.parent
        for folder in map(Path, plugin.imports_from):
            if folder.resolve() not in {*self._import_folders, plugin_folder, package_root}:
                relative = self._relative_path(folder)
                yield f"{name} imports from {relative}; add that folder to pythonpath"

    def _relative_path(self, path: Path) -> str:
        """Return the path from the cases' folder. If the path is itself a link, it stays one."""
        return Path(os.path.relpath(path.parent.resolve() / path.name, self._folder)).as_posix()


def text_of_steps(steps: list[Any], todos: list[str]) -> str:
    """Return the XML of a plan with these (function, arguments) steps.

    If the steps cannot be written as a plan, add to `todos` and return an empty plan.
    """
    try:
        return plan_from_steps(
            step_from_name(name, attributes=attributes) for name, attributes in steps
        ).text
    except PlanError as error:
        todos.append(f"the steps cannot be written as a plan ({error}); build it in a flow")
        return "<plan/>"


def steps_of(plan: SeenPlan) -> list[Any]:
    """Return the plan's steps as (function, arguments) pairs, or [] if its text does not parse."""
    if plan.planner == "sequential":
        return plan.steps
    with suppress(PlanError):
        parsed = parse_plan(plan.text or "", plan.planner)
        return [(step.written_name, step.values) for step in parsed.steps]
    return []


def _plugin_of(function: str, plugins: Collection[str]) -> str:
    """Return the plugin in a function's full name, spelt as in `plugins` if it is among them."""
    name = re.split(r"[-.]", function)[0]
    if name in plugins:
        return name
    # Some releases of the SDK ignore upper and lower case when they look a plugin up.
    return next((plugin for plugin in plugins if plugin.lower() == name.lower()), name)
