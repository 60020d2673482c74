"""Load the keys that are written at one level: the project's settings, a case or a run.

The case keys of a level become a Layer. Layers are merged so that the nearest level wins: a run
over its case, and a case over the settings. A level is loaded once, so all the runs that inherit a
value share it. The settings also hold keys that are not case keys, and those become the Project.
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
from plandiff.plans.planners import PLANNERS, parse_plan, parse_with_any_planner

_CASE_KEYS = frozenset(schema.CaseKeys.model_fields)
_VISIT_BODY_KEYS = ("json", "form", "parts", "body", "base64")


@dataclass(frozen=True)
class Layer:
    """A Layer holds the loaded case keys of one level, or of several levels merged."""

    # The loaded values by case key, with `plan_file` under `plan`. None clears an inherited value.
    values: dict[str, Any] = field(default_factory=dict)
    # Where each of the values is written.
    places: dict[str, Place] = field(default_factory=dict)
    # The keys that have a mistake. No further mistake is reported because such a key has no value.
    broken: frozenset[str] = frozenset()

    def overridden_by(self, nearer: "Layer") -> "Layer":
        """Return a new layer in which the keys of `nearer` replace those of this layer.

        If the result names a planner that the plan was not parsed for, the plan is parsed again,
        and a failure is reported as a mistake.
        """
        values = self.values | nearer.values
        places = self.places | nearer.places
        # A program replaces an inherited web app, and the other way round.
        for key, rival in ("program", "web"), ("web", "program"):
            if nearer.values.get(key) and rival not in nearer.values:
                values.pop(rival, None)
        source = values.get("plan")
        planner = values.get("planner") or "sequential"
        # The plan and its planner may stand at different levels.
        if source and planner != source.plan.planner and planner in PLANNERS:
            try:
                values["plan"] = replace(source, plan=parse_plan(source.plan.text, planner))
            except PlanError as error:
                places["plan"].report(str(error))
        return Layer(values, places, self.broken.difference(nearer.values) | nearer.broken)


def load_layer(keys: schema.CaseKeys, place: Place) -> Layer:
    """Return the layer of the case keys that are written at `place`, and report their mistakes.

    `keys` is what `validate` returned for `place`. Plans are parsed, and paths are made absolute.
    """
    values: dict[str, Any] = {}
    places: dict[str, Place] = {}
    broken = set()
    written = place.node if isinstance(place.node, dict) else {}
    unknown_keys = written.keys() - type(keys).model_fields.keys()
    # An unknown key may be a misspelling of the key that would have given the plan.
    if not isinstance(place.node, dict) or unknown_keys:
        broken.add("plan")
    if keys.plan and keys.plan_file:
        place.at("plan_file").report("there is a plan here already", "Keep plan or plan_file.")
    for key in written:
        if key not in _CASE_KEYS:
            continue
        name = "plan" if key == "plan_file" else key
        value = getattr(keys, key)
        key_place = place.at(key)
        mistakes_before = len(place.mistakes)
        if value is not None and key in _LOADERS:
            value = _LOADERS[key](value, key_place)
        if key not in keys.model_fields_set or len(place.mistakes) > mistakes_before:
            broken.add(name)
        if values.get(name) is None:
            values[name] = value
            places[name] = key_place
    return Layer(values, places, frozenset(broken))


def read_settings(place: Place) -> tuple[Project, Layer]:
    """Return the Project, and the layer of defaults for its cases, from the settings at `place`.

    Mistakes are added to `place.mistakes`, and not raised.
    """
    keys = validate(schema.SettingsFile, place)
    folders = [
        paths.existing(text, place.at("pythonpath", index), "file or folder")
        for index, text in enumerate(keys.pythonpath)
    ]
    project = Project(
        file=place.folder / place.file.name,
        pythonpath=tuple(folder for folder in folders if folder),
        preload=tuple(keys.preload),
        old=_load_side_settings(keys.old, place.at("old")),
        modern=_load_side_settings(keys.modern, place.at("modern")),
        old_ref=str(keys.old.ref) if keys.old and keys.old.ref else None,
        leave_out=tuple(map(str, keys.leave_out)),
        disabled_rules=tuple(map(str, keys.check.disable)) if keys.check else (),
        disabled_rules_line=place.at("check", "disable").line,
    )
    return project, load_layer(keys, place)


def _load_plan(text: str, place: Place) -> case.PlanSource | None:
    """Parse the text of `plan`. Return None after reporting a plan that cannot be parsed."""
    line = place.node.first_line if isinstance(place.node, Block) else place.line
    try:
        return case.PlanSource(parse_plan(text), place.file, line)
    except PlanError as error:
        place.report(str(error))
        return None


def _load_plan_file(text: str, place: Place) -> case.PlanSource | None:
    """Read and parse the file of `plan_file`. Return None after reporting a bad or empty file."""
    if (path := paths.existing(text, place)) is None:
        return None
    file = paths.display_path(path)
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


def _load_plugins(
    written: dict[str, schema.PluginBySide], place: Place
) -> dict[Side, dict[str, case.Plugin]]:
    """Return each side's plugins by name. A plugin with a bad reference is reported instead."""
    plugins: dict[Side, dict[str, case.Plugin]] = {side: {} for side in SIDES}
    for name, entry in written.items():
        for side in SIDES:
            plugin = entry if entry.use or entry.openapi else getattr(entry, side)
            if not plugin:
                continue
            if plugin.openapi:
                if file := paths.existing(plugin.openapi, place.at(name, side, "openapi")):
                    plugins[side][name] = case.Plugin(case.Reference("openapi", str(file)))
            elif reference := paths.plugin_reference(plugin.use or "", place.at(name, side)):
                plugins[side][name] = case.Plugin(reference, plugin.with_ or {})
                if reference.kind == "folder" and plugin.with_:
                    place.at(name, side, "with").report(
                        "a folder has no constructor to take these", "Write use: file.py:Name."
                    )
    return plugins


def _load_functions(written: schema.BySide, place: Place) -> dict[str, case.Reference | None]:
    """Return the reference of `kernel`, `flow` or `observe` for each side that has one."""
    return {side: paths.function_reference(text, place.at(side)) for side, text in written if text}


def _load_programs(written: schema.Entries, place: Place) -> dict[str, case.Reference | None]:
    """Return the reference to each side's program."""
    return {side: paths.program_reference(text, place.at(side)) for side, text in written}


def _load_web_apps(written: schema.Entries, place: Place) -> dict[str, case.Reference | None]:
    """Return the reference to each side's web app."""
    return {side: paths.code_reference(text, place.at(side)) for side, text in written}


def _load_visits(written: list[schema.Visit], _place: Place) -> tuple[case.Visit, ...]:
    """Return the HTTP requests to send to the app's server, each with its method and body."""
    visits = []
    for visit in written:
        fields = visit.model_dump(by_alias=True, exclude_unset=True)
        method = next(name for name in schema.METHODS if fields.get(name))
        content = {key: value for key, value in fields.items() if key in _VISIT_BODY_KEYS}
        path = fields[method]
        visits.append(case.Visit(method.upper(), path, visit.headers, content, visit.port))
    return tuple(visits)


def _load_goal_plans(written: list[schema.GoalPlan], place: Place) -> tuple[case.GoalPlan, ...]:
    """Parse each entry of `plans`, in any planner's format. A bad entry is reported instead."""
    plans = []
    for index, entry in enumerate(written):
        try:
            plans.append(
                case.GoalPlan(
                    entry.match, parse_with_any_planner(entry.plan), entry.times, entry.answer
                )
            )
        except PlanError as error:
            place.at(index, "plan").report(str(error))
    return tuple(plans)


def _load_http_rules(written: list[schema.Http], _place: Place) -> tuple[case.HttpRule, ...]:
    """Return the rules of `http`. An answer's content type defaults to JSON or plain text."""
    rules = []
    for rule in written:
        is_json = "json_" in rule.model_fields_set and rule.body is None
        headers = {"content-type": "application/json" if is_json else "text/plain; charset=utf-8"}
        headers |= {name.lower(): value for name, value in rule.headers.items()}
        body = json.dumps(rule.json_) if is_json else (rule.body or "")
        rules.append(case.HttpRule(rule.match, case.Answer(rule.status, headers, body), rule.times))
    return tuple(rules)


def _check_memory(written: Memory, place: Place) -> Memory:
    """Report each record whose id is repeated in its collection, and return `written` as it is."""
    seen = set()
    for index, record in enumerate(written.records):
        if (record.collection, record.id) in seen:
            place.at("records", index, "id").report(
                f"the collection already has a record {record.id!r}", "Give each its own id."
            )
        seen.add((record.collection, record.id))
    return written


def _load_stubs(written: dict[str, schema.Stub], _place: Place) -> dict[str, Any]:
    """Return each stubbed function's calls. A bare `returns` is one call for any arguments."""
    stubs = {}
    for function, stub in written.items():
        if stub.calls is None:
            stubs[function] = [{"returns": stub.returns}]
        else:
            stubs[function] = [call.model_dump(exclude_unset=True) for call in stub.calls]
    return stubs


def _load_side_settings(keys: schema.SideSettings | None, place: Place) -> SideSettings:
    """Return the settings under [old] or [modern], or the defaults if there are none."""
    if keys is None:
        return SideSettings()
    if keys.interpreter:
        return SideSettings(
            interpreter=_find_interpreter(keys.interpreter, place.at("interpreter"))
        )
    if isinstance(keys.requirements, str):
        file = paths.existing(keys.requirements, place.at("requirements"))
        return SideSettings(keys.sdk, requirements_file=file)
    return SideSettings(keys.sdk, tuple(map(str, keys.requirements or ())))


def _find_interpreter(text: str, place: Place) -> Path | None:
    """Return the Python that `text` names, itself or by its venv, or None after reporting why."""
    path = paths.existing(text, place, "file or folder")
    if path is None or not path.is_dir():
        return path
    for python in path / "bin" / "python", path / "Scripts" / "python.exe", path / "python.exe":
        if os.path.isfile(python):
            return python
    place.report(f"there is no python in {text!r}", "Name a venv's folder, or its python.")
    return None


# This maps a case key to the function that loads its value, so it has to follow those functions.
# Any other key's value is used as the schema gives it.
_LOADERS: dict[str, Callable[[Any, Place], object]] = {
    "plan": _load_plan,
    "plan_file": _load_plan_file,
    "plugins": _load_plugins,
    "kernel": _load_functions,
    "flow": _load_functions,
    "observe": _load_functions,
    "program": _load_programs,
    "web": _load_web_apps,
    "cwd": paths.absolute,
    "visits": _load_visits,
    "plans": _load_goal_plans,
    "faults": lambda written, _: tuple(written),
    "http": _load_http_rules,
    "memory": _check_memory,
    "files": paths.scratch_files,
    "stubs": _load_stubs,
}
