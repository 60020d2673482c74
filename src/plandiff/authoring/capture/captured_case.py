"""One invocation as a case with one run, redacted, and with every todo in it named."""

import hashlib
import json
import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from plandiff.authoring.capture import replies
from plandiff.cases.case import Project
from plandiff.plans.edits import plan_of
from plandiff.plans.plan import PlanError, step_named
from plandiff.plans.planners import parse_plan
from plandiff.redaction import marks
from plandiff.redaction.redactor import Redactor
from plandiff.replay.recordings import Contact
from plandiff.worker.wire import Invocation, SeenPlan, SeenPlugin

_NAME_LENGTH = 40


@dataclass
class CapturedCase:
    # What makes two invocations one case, whatever the case's file is called by now.
    identity: str = ""
    stem: str = ""
    case: dict[str, Any] = field(default_factory=dict)
    case_todos: list[str] = field(default_factory=list)
    plugin_todos: dict[str, list[str]] = field(default_factory=dict)
    further_plugins: list[str] = field(default_factory=list)
    run: dict[str, Any] = field(default_factory=dict)
    run_todos: list[str] = field(default_factory=list)
    answers: list[replies.Answer] = field(default_factory=list)
    contacts: list[Contact] = field(default_factory=list)
    # Each mark, and a place where it was put.
    replaced: list[tuple[str, str]] = field(default_factory=list)


class CaseMaker:
    def __init__(self, folder: Path, project: Project, redactor: Redactor) -> None:
        self._folder = folder.resolve()
        self._redactor = redactor
        settings = [project.file.parent] if project.file else []
        self._importable = {path.resolve() for path in (folder, *project.pythonpath, *settings)}

    def case_for(self, seen: Invocation) -> CapturedCase:
        captured = CapturedCase(run_todos=list(seen.todos))
        self._add_case(captured, seen)
        self._add_run(captured, seen)
        for answer in replies.answers_of(seen.exchanges, captured.run_todos):
            request, reply = answer.request, answer.reply
            request.messages = self._clean(request.messages, "the recording", captured)
            if request.kind != "embeddings":
                reply = self._clean(reply, "the recording", captured)
            captured.answers.append(replies.Answer(request, reply))
        for contact in replies.contacts_of(captured.run["name"], seen, captured.run_todos):
            captured.contacts.append(self._clean(contact, "the recording", captured))
        if name := replies.model_name(captured.answers):
            captured.case["model"] = {"name": self._clean(name, "the model's name", captured)}
        for todos in captured.case_todos, captured.run_todos, *captured.plugin_todos.values():
            todos[:] = self._redactor.redact(todos)
        return captured

    def _add_case(self, captured: CapturedCase, seen: Invocation) -> None:
        case = captured.case
        steps = self._clean(steps_of(seen.plan), "the plan", captured)
        if goal := self._clean(seen.plan.goal, "the goal", captured):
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
            name = self._clean(name, "a plugin's name", captured)
            captured.plugin_todos[name] = own_todos
            if plugin.path or plugin.module:
                plugins[name] = self._clean(self._entry(plugin), f"the plugin {name}", captured)
        # Not the plugins that only a body calls, since which those are depends on the arguments.
        called = [_plugin_of(function, seen.plugins) for function, _ in steps]
        captured.identity = _digest(steps, goal, [plugins.get(name) for name in called])
        captured.further_plugins = [name for name in captured.plugin_todos if name not in called]
        words = re.findall(r"[^\W_]+", (goal or " ".join(f for f, _ in steps)).lower())
        captured.stem = "-".join(words)[:_NAME_LENGTH].strip("-") or "plan"

    def _add_run(self, captured: CapturedCase, seen: Invocation) -> None:
        run, todos = captured.run, captured.run_todos
        arguments = self._clean(seen.arguments, "arguments", captured)
        # A run that was cut short must not stand in the way of the whole one.
        digest = _digest(arguments, seen.outcome is None)
        words = " ".join(str(value) for _, value in sorted(arguments.items()))
        summary = " ".join(re.findall(r"[\w.-]+", words))[:_NAME_LENGTH].strip(" -")
        run["name"] = f"{summary or 'run'} ({digest})"
        if arguments:
            run["arguments"] = arguments
        if seen.outcome is None:
            todos.append("the plan was cut short; add expect and the model's replies")
            return
        run["expect"] = expect = {key: v for key, v in seen.outcome.items() if v != []}
        if "result" in expect:
            expect["result"] = self._clean(expect["result"], "expect", captured)

    def _plan_text(self, plan: SeenPlan, steps: list[Any], captured: CapturedCase) -> str:
        # XML has many ways to spell a secret, so steps that held one are written afresh.
        if plan.text is not None and (steps == plan.steps or plan.planner != "sequential"):
            return str(self._clean(plan.text, "the plan", captured))
        try:
            return plan_of(step_named(name, attributes=given) for name, given in steps).text
        except PlanError as error:
            problem = f"the steps cannot be written as a plan ({error}); build it in a flow"
            captured.case_todos.append(problem)
            return "<plan/>"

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

    def _clean(self, value: Any, place: str, captured: CapturedCase) -> Any:
        cleaned = self._redactor.redact(value)
        if cleaned is not value:
            captured.replaced += [(mark, place) for mark in marks.MARK.findall(repr(cleaned))]
        return cleaned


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


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:10]
