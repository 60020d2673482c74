"""Turning plan files into cases."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from plandiff.authoring.init.case_keys import (
    CaseKeys,
    functions_by_plugin,
    relative,
    variables_to_supply,
)
from plandiff.authoring.init.inventory import Inventory, own_files, take_inventory
from plandiff.authoring.init.outcome import Outcome, write_new
from plandiff.authoring.init.sources import Source
from plandiff.cases.document import read_documents
from plandiff.cases.nodes import Place
from plandiff.cases.paths import absolute, plugin_reference, shown
from plandiff.cases.settings import find_settings
from plandiff.cases.text import read_text
from plandiff.cases.writing import dump_case
from plandiff.errors import MistakesError, UsageError
from plandiff.plans.plan import Plan, PlanError
from plandiff.plans.planners import parse_any


@dataclass(frozen=True)
class _Plugins:
    inventory: Inventory
    # From the command line.
    given: dict[str, Source]
    # The settings' keys, which a case inherits unless it has its own.
    settings: dict[str, object]

    def inherited(self, names: set[str]) -> bool:
        listed = self.settings.get("plugins")
        covered = isinstance(listed, dict) and names <= listed.keys()
        return (covered or bool(self.settings.get("kernel"))) and names.isdisjoint(self.given)


def write_cases(paths: Sequence[Path], options: Sequence[str], output: Path) -> list[Outcome]:
    """A case for each plan file, with plugins from `options` and the current folder."""
    files = _plan_files(paths)
    inventory = take_inventory(Path.cwd())
    settings = find_settings(output)
    defaults = settings.node if settings and isinstance(settings.node, dict) else {}
    plugins = _Plugins(inventory, _given_plugins(options, inventory), defaults)
    top = os.path.commonpath([file.parent for file in files])
    return [
        _write_case(file, output / file.relative_to(top).with_suffix(".yaml"), plugins)
        for file in files
    ]


def _plan_files(paths: Sequence[Path]) -> list[Path]:
    files: list[Path] = []
    for path in paths:
        if not os.path.exists(path):
            raise UsageError(f"there is no such file or folder: {path}")
        found = [f for f in own_files(path) if _may_be_plan(f)]
        if path.is_dir() and not found:
            raise UsageError(
                f"{path} has no .xml or .json file with a plan; name other files one by one"
            )
        files += found or [path]
    return sorted({Path(os.path.abspath(file)) for file in files})


def _may_be_plan(file: Path) -> bool:
    suffix = file.suffix.lower()
    try:
        if suffix == ".json":
            return bool(_read(file).steps)
        return suffix == ".xml" and bool(re.search(r"(?i)<(plan\b|function\.)", read_text(file)))
    except (MistakesError, PlanError):
        return suffix == ".xml"


def _read(file: Path) -> Plan:
    return parse_any(read_text(shown(file)))


def _given_plugins(options: Sequence[str], inventory: Inventory) -> dict[str, Source]:
    given: dict[str, Source] = {}
    for option in options:
        name, _, text = option.partition("=")
        if spec := next(
            (s for s in inventory.sources if s.is_openapi and s.location == Path(text).absolute()),
            None,
        ):
            given[name] = spec
            continue
        reference = plugin_reference(text, Place(Path(), Path.cwd(), [], None))
        if not (re.fullmatch(r"[0-9A-Za-z_]+", name) and text and reference):
            forms = "NAME=file.py:Class, NAME=module:Class or NAME=folder"
            raise UsageError(f"--plugin {option}: write {forms}")
        if name in given:
            raise UsageError(f"--plugin {name} is given twice")
        location = reference.location if reference.kind == "module" else Path(reference.location)
        exists = os.path.isdir if reference.kind == "folder" else os.path.isfile
        if isinstance(location, Path) and not exists(location):
            raise UsageError(f"--plugin {option}: there is no {reference.kind} {shown(location)}")
        place = location, reference.name
        known = (s for s in inventory.sources if (s.location, s.class_name) == place)
        given[name] = next(known, Source(*place))
    return given


def _write_case(file: Path, case: Path, plugins: _Plugins) -> Outcome:
    if os.path.lexists(case):
        if _refers_to(case, file):
            return Outcome(f"kept {case}, which exists already")
        return _no_case(file, f"{case} is taken by something else; use --output")
    try:
        plan = _read(file)
    except (MistakesError, PlanError) as error:
        return _no_case(file, str(error))
    if rejection := plan.rejection:
        where = f"line {rejection.line}, column {rejection.column}"
        return _no_case(file, f"the old parser rejects it at {where}: {rejection.reason}")
    if not plan.steps:
        return _no_case(file, "the old parser finds no <function.Plugin-name> inside a <plan>")
    chosen = _keys_for(plan, case.parent, plugins)
    header = [*(f"TODO {todo}" for todo in chosen.todos), *chosen.notes]
    keys: dict[str, object] = {"planner": plan.planner}
    if plan.planner == "sequential":
        keys = {}
        header.append("Give each run its arguments, as in  arguments: {input: abc}")
    keys |= {"plan_file": relative(file, case.parent), **chosen.keys, "runs": [{"name": "default"}]}
    write_new(case, dump_case(keys, "\n".join(header)))
    return Outcome(f"wrote {case}", chosen.todos, chosen.notes)


def _keys_for(plan: Plan, folder: Path, plugins: _Plugins) -> CaseKeys:
    chosen = CaseKeys(folder, plugins.inventory)
    used = functions_by_plugin(plan)
    if plugins.inherited(set(used)):
        chosen.notes.append("The plugins come from the settings")
    else:
        # All that were given, since a prompt may call a plugin that no step names.
        for name, source in plugins.given.items():
            chosen.use(name, source, used.get(name, set()))
        for name, functions in used.items():
            if name not in plugins.given:
                chosen.find(name, functions)
    old = plugins.settings.get("old")
    if plan.planner == "sequential" and any(step.dotted for step in plan.steps) and not old:
        chosen.notes.append(
            "Dotted names are from releases before 0.9.3b1; set `sdk` under [old] in plandiff.toml"
        )
    if variables := variables_to_supply(plan):
        reads = ", ".join(f"${name}" for name in variables)
        arguments = ", ".join(f"{name}: ..." for name in variables)
        chosen.notes.append(f"A run must supply {reads}. Write arguments: {{{arguments}}}")
    return chosen


def _refers_to(case: Path, file: Path) -> bool:
    with suppress(MistakesError):
        for document in read_documents(case):
            if isinstance(document.root, dict) and (text := document.root.get("plan_file")):
                return absolute(str(text), Place(case, case.resolve().parent, [], None)) == file
    return False


def _no_case(file: Path, reason: str) -> Outcome:
    return Outcome(f"no case for {shown(file)}", [reason])
