"""The case keys of one level (the settings, a case or a run) in their loaded form.

A level is loaded once, so the runs that inherit a value all share it.
"""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from plandiff.cases import case, paths, schema
from plandiff.cases.nodes import Block, Place
from plandiff.cases.project import SIDES, Project, Side, SideSettings
from plandiff.cases.tables import Memory
from plandiff.cases.text import read_text
from plandiff.cases.validation import validate
from plandiff.errors import MistakesError
from plandiff.plans.plan import PlanError
from plandiff.plans.planners import PLANNERS, parse_any, parse_plan


@dataclass(frozen=True)
class Layer:
    # By key, with `plan_file` under `plan`. None clears what a farther level gave.
    values: dict[str, Any] = field(default_factory=dict)
    places: dict[str, Place] = field(default_factory=dict)
    # Keys with a mistake. Nothing is concluded from their absence.
    broken: frozenset[str] = frozenset()

    def under(self, nearer: "Layer") -> "Layer":
        values, places = self.values | nearer.values, self.places | nearer.places
        for key, other in ("program", "web"), ("web", "program"):
            if nearer.values.get(key) and other not in nearer.values:
                values.pop(other, None)
        source, planner = values.get("plan"), values.get("planner") or "sequential"
        # The plan and its planner may stand at different levels.
        if source and planner != source.plan.planner and planner in PLANNERS:
            try:
                values["plan"] = replace(source, plan=parse_plan(source.plan.text, planner))
            except PlanError as error:
                places["plan"].report(str(error))
        return Layer(values, places, self.broken.difference(nearer.values) | nearer.broken)


def load_layer(keys: schema.CaseKeys, place: Place) -> Layer:
    values: dict[str, Any] = {}
    places: dict[str, Place] = {}
    written = place.node if isinstance(place.node, dict) else {}
    known = type(keys).model_fields
    # An unknown key may be a misspelling of the one that would have given the plan.
    broken = {"plan"} if written is not place.node or written.keys() - known.keys() else set()
    if keys.plan and keys.plan_file:
        place.at("plan_file").report("there is a plan here already", "Keep plan or plan_file.")
    for key in written:
        if key not in _CASE_KEYS:
            continue
        name, value, here = "plan" if key == "plan_file" else key, getattr(keys, key), place.at(key)
        mistakes = len(place.mistakes)
        if value is not None and key in _LOADERS:
            value = _LOADERS[key](value, here)
        if key not in keys.model_fields_set or len(place.mistakes) > mistakes:
            broken.add(name)
        if values.get(name) is None:
            values[name], places[name] = value, here
    return Layer(values, places, frozenset(broken))


def _plan(text: str, place: Place) -> case.PlanSource | None:
    line = place.node.first_line if isinstance(place.node, Block) else place.line
    try:
        return case.PlanSource(parse_plan(text), place.file, line)
    except PlanError as error:
        place.report(str(error))
        return None


def _plan_file(text: str, place: Place) -> case.PlanSource | None:
    if (path := paths.existing(text, place)) is None:
        return None
    file = paths.shown(path)
    try:
        plan = parse_plan(read_text(file))
    except PlanError as error:
        place.report(str(error))
    except MistakesError as error:
        place.mistakes.extend(error.mistakes)
    else:
        if plan.text.strip():
            return case.PlanSource(plan, file, 1)
        place.report(f"{text!r} is empty", "Put the model's reply in it.")
    return None


def _plugins(
    written: dict[str, schema.PluginBySide], place: Place
) -> dict[Side, dict[str, case.Plugin]]:
    plugins: dict[Side, dict[str, case.Plugin]] = {side: {} for side in SIDES}
    for name, entry in written.items():
        for side in SIDES:
            plugin = entry if entry.use or entry.openapi else getattr(entry, side)
            if plugin and plugin.openapi:
                if file := paths.existing(plugin.openapi, place.at(name, side, "openapi")):
                    plugins[side][name] = case.Plugin(case.Reference("openapi", str(file)))
            elif plugin and (use := paths.plugin_reference(plugin.use or "", place.at(name, side))):
                plugins[side][name] = case.Plugin(use, plugin.with_ or {})
                if use.kind == "folder" and plugin.with_:
                    place.at(name, side, "with").report(
                        "a folder has no constructor to take these", "Write use: file.py:Name."
                    )
    return plugins


def _functions(written: schema.BySide, place: Place) -> dict[str, case.Reference | None]:
    return {side: paths.function_reference(text, place.at(side)) for side, text in written if text}


def _programs(written: schema.Entries, place: Place) -> dict[str, case.Reference | None]:
    return {side: paths.program_reference(text, place.at(side)) for side, text in written}


def _apps(written: schema.Entries, place: Place) -> dict[str, case.Reference | None]:
    return {side: paths.code_reference(text, place.at(side)) for side, text in written}


def _visits(written: list[schema.Visit], place: Place) -> tuple[case.Visit, ...]:
    visits = []
    for visit in written:
        given = visit.model_dump(by_alias=True, exclude_unset=True)
        method = next(name for name in schema.METHODS if given.get(name))
        bodies = "json", "form", "parts", "body", "base64"
        content = {key: part for key, part in given.items() if key in bodies}
        visits.append(case.Visit(method.upper(), given[method], visit.headers, content, visit.port))
    return tuple(visits)


def _plans(written: list[schema.GoalPlan], place: Place) -> tuple[case.GoalPlan, ...]:
    plans = []
    for index, entry in enumerate(written):
        try:
            plans.append(
                case.GoalPlan(entry.match, parse_any(entry.plan), entry.times, entry.answer)
            )
        except PlanError as error:
            place.at(index, "plan").report(str(error))
    return tuple(plans)


def _http(written: list[schema.Http], place: Place) -> tuple[case.HttpRule, ...]:
    rules = []
    for rule in written:
        is_json = "json_" in rule.model_fields_set and rule.body is None
        kind = {"content-type": "application/json" if is_json else "text/plain; charset=utf-8"}
        headers = kind | {name.lower(): value for name, value in rule.headers.items()}
        body = json.dumps(rule.json_) if is_json else rule.body or ""
        rules.append(case.HttpRule(rule.match, case.Answer(rule.status, headers, body), rule.times))
    return tuple(rules)


def _memory(written: Memory, place: Place) -> Memory:
    seen = set()
    for index, record in enumerate(written.records):
        if (record.collection, record.id) in seen:
            place.at("records", index, "id").report(
                f"the collection already has a record {record.id!r}", "Give each its own id."
            )
        seen.add((record.collection, record.id))
    return written


def _stubs(written: dict[str, schema.Stub], place: Place) -> dict[str, Any]:
    def loaded(stub: schema.Stub) -> list[dict[str, Any]]:
        if stub.calls is None:
            return [{"returns": stub.returns}]
        return [call.model_dump(exclude_unset=True) for call in stub.calls]

    return {function: loaded(stub) for function, stub in written.items()}


_CASE_KEYS = frozenset(schema.CaseKeys.model_fields)
# The other keys are loaded as the schema gives them.
_LOADERS: dict[str, Callable[[Any, Place], object]] = {
    "plan": _plan,
    "plan_file": _plan_file,
    "plugins": _plugins,
    "kernel": _functions,
    "flow": _functions,
    "observe": _functions,
    "program": _programs,
    "web": _apps,
    "cwd": paths.absolute,
    "visits": _visits,
    "plans": _plans,
    "faults": lambda written, _: tuple(written),
    "http": _http,
    "memory": _memory,
    "files": paths.scratch_files,
    "stubs": _stubs,
}


def read_settings(place: Place) -> tuple[Project, Layer]:
    keys = validate(schema.SettingsFile, place)
    folders = [
        paths.existing(text, place.at("pythonpath", index), "file or folder")
        for index, text in enumerate(keys.pythonpath)
    ]
    project = Project(
        file=place.folder / place.file.name,
        pythonpath=tuple(folder for folder in folders if folder),
        preload=tuple(keys.preload),
        old=_side(keys.old, place.at("old")),
        modern=_side(keys.modern, place.at("modern")),
        old_ref=str(keys.old.ref) if keys.old and keys.old.ref else None,
        leave_out=tuple(map(str, keys.leave_out)),
        disabled_rules=tuple(map(str, keys.check.disable)) if keys.check else (),
        disabled_rules_line=place.at("check", "disable").line,
    )
    return project, load_layer(keys, place)


def _side(keys: schema.SideSettings | None, place: Place) -> SideSettings:
    if keys is None:
        return SideSettings()
    if keys.interpreter:
        return SideSettings(interpreter=_interpreter(keys.interpreter, place.at("interpreter")))
    if isinstance(keys.requirements, str):
        file = paths.existing(keys.requirements, place.at("requirements"))
        return SideSettings(keys.sdk, requirements_file=file)
    return SideSettings(keys.sdk, tuple(map(str, keys.requirements or ())))


def _interpreter(text: str, place: Place) -> Path | None:
    path = paths.existing(text, place, "file or folder")
    if path is None or not path.is_dir():
        return path
    for python in path / "bin" / "python", path / "Scripts" / "python.exe", path / "python.exe":
        if os.path.isfile(python):
            return python
    place.report(f"there is no python in {text!r}", "Name a venv's folder, or its python.")
    return None
