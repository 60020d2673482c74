"""This module works out the plugin keys of a plan's case, and what the user has yet to add."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from plandiff.authoring.init.inventory import Inventory, find_candidates
from plandiff.authoring.init.sources import CORE_MEMORY, Source
from plandiff.cases.paths import display_path
from plandiff.plans.plan import VARIABLE, Plan


def relative_path(path: Path, folder: Path) -> str:
    """Return the path as a case file in `folder` must spell it: relative, with forward slashes."""
    # A case's paths start from where its folder really is, after any symbolic links.
    return Path(os.path.relpath(path, folder.resolve())).as_posix()


def functions_by_plugin(plan: Plan) -> dict[str, set[str]]:
    """Return the functions that the plan calls, by plugin. A step with no plugin is under ""."""
    functions: dict[str, set[str]] = {}
    for step in plan.steps:
        if "-" in step.function:
            plugin, function = step.function.split("-", 1)
        else:
            plugin, function = "", step.function
        functions.setdefault(plugin, set()).add(function)
    return functions


def variables_to_supply(plan: Plan) -> list[str]:
    """Return the name of each `$NAME` that the plan reads before any step has saved it.

    A name that starts with a digit, as in `$5`, is taken for a price and left out.
    """
    saved: set[str] = set()
    missing: list[str] = []
    for step in plan.steps:
        names = [name for value in step.arguments.values() for name in VARIABLE.findall(value)]
        names = ["input" if name == "INPUT" else name for name in names]
        missing += [name for name in names if name not in saved and not name[0].isdigit()]
        saved.update(step.saves, ["input"])
    return list(dict.fromkeys(missing))


@dataclass
class CaseKeys:
    """CaseKeys collects the keys that load a case's plugins, with TODOs and notes for the user."""

    # This is the folder that the case file will be in.
    folder: Path
    inventory: Inventory
    keys: dict[str, Any] = field(default_factory=dict)
    todos: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def find_plugin(self, plugin: str, functions: set[str]) -> None:
        """Search the inventory for a plugin's source and add it to the case.

        If no source fits, or if several do, add a TODO in its place.
        """
        function_names = ", ".join(sorted(functions))
        if not re.fullmatch(r"[0-9A-Za-z_]+", plugin):
            self.todos.append(
                f"{function_names}: the plan names no valid plugin; add one under plugins"
            )
            return
        candidates = find_candidates(plugin, functions, self.inventory)
        if len(candidates) == 1:
            self.add_plugin(plugin, candidates[0], functions)
            return
        if len(candidates) == 2 and candidates[0].is_early != candidates[1].is_early:
            # One is written for an early release, and the other is taken to be its port.
            modern, old = sorted(candidates, key=lambda source: source.is_early)
            self.add_plugin(plugin, old, functions, modern)
            return
        if candidates:
            problem = f"{len(candidates)} candidates fit"
            options = " or ".join(f"--plugin {plugin}={_reference(s, Path())}" for s in candidates)
        else:
            problem = f"found no class, prompt folder or OpenAPI file with {function_names}"
            for file in self.inventory.unparsed:
                problem += f"; {display_path(file)} does not parse"
            options = f"--plugin {plugin}=FILE.py:CLASS"
        remedy = f"Add it under plugins, or delete the case and repeat with {options}"
        self.todos.append(f"{plugin}: {problem}. {remedy}")

    def add_plugin(
        self, plugin: str, source: Source, functions: set[str], modern_source: Source | None = None
    ) -> None:
        """Add the keys that load a plugin from `source`, with any TODOs and notes that it needs.

        `functions` are those that the plan calls. `modern_source` is the plugin's port, if the
        modern side is to load another class than the old side.
        """
        reference = _reference(source, self.folder)
        if source.functions and (missing := ", ".join(sorted(functions - source.functions))):
            self.todos.append(f"{plugin}: found no function {missing} in {reference}")
        if source == CORE_MEMORY:
            self.keys["memory"] = {"plugin": plugin, "records": []}
            self.notes.append(f"{plugin}: the memory is empty; add what to recall under records")
            return
        plugins = self.keys.setdefault("plugins", {})
        plugins[plugin] = {"openapi": reference} if source.is_openapi else reference
        if modern_source:
            plugins[plugin] = {"old": reference, "modern": _reference(modern_source, self.folder)}
        elif source.is_early:
            self.notes.append(
                f"{plugin}: once it is ported, write {{old: {reference}, modern: ...}}"
            )
        if source.is_openapi:
            self.keys["network"] = "replay"
            self.notes.append(
                f"{plugin}: nothing is sent; answer under http, or use `run --record`"
            )
        if source.required:
            arguments = ", ".join(f"{name}: ..." for name in source.required)
            entry = f'{plugin}: {{use: "{reference}", with: {{{arguments}}}}}'
            self.todos.append(f"{plugin}: its constructor needs arguments. Write {entry}")
            return
        for call in self.inventory.registrations:
            if call.plugin == plugin and call.source == source.name and call.passes_arguments:
                self.notes.append(
                    f"{plugin}: {display_path(call.file)}:{call.line} gives its "
                    "constructor arguments; put them under with"
                )


def _reference(source: Source, folder: Path) -> str:
    """Return how a case in `folder` refers to the source, as in "plugins/text.py:Text"."""
    location = source.location
    place = relative_path(location, folder) if isinstance(location, Path) else location
    return f"{place}:{source.class_name}" if source.class_name else place
