"""The keys of one plan's case, and what the user has yet to add to them."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from plandiff.authoring.init.inventory import Inventory, candidates
from plandiff.authoring.init.sources import CORE_MEMORY, Source
from plandiff.cases.paths import shown
from plandiff.plans.plan import VARIABLE, Plan


def relative(path: Path, folder: Path) -> str:
    # A case's paths start from where its folder really is.
    return Path(os.path.relpath(path, folder.resolve())).as_posix()


def functions_by_plugin(plan: Plan) -> dict[str, set[str]]:
    """Steps that name no plugin are under the empty name."""
    used: dict[str, set[str]] = {}
    for step in plan.steps:
        plugin, dash, function = step.function.partition("-")
        used.setdefault(plugin if dash else "", set()).add(function if dash else plugin)
    return used


def variables_to_supply(plan: Plan) -> list[str]:
    """The `$NAME`s that are read before any step has saved them. `$5` is taken for a price."""
    saved: set[str] = set()
    wanted: list[str] = []
    for step in plan.steps:
        names = [name for value in step.arguments.values() for name in VARIABLE.findall(value)]
        names = ["input" if name == "INPUT" else name for name in names]
        wanted += [name for name in names if name not in saved and not name[0].isdigit()]
        saved.update(step.saves, ["input"])
    return list(dict.fromkeys(wanted))


@dataclass
class CaseKeys:
    folder: Path
    inventory: Inventory
    keys: dict[str, Any] = field(default_factory=dict)
    todos: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def find(self, plugin: str, functions: set[str]) -> None:
        calls = ", ".join(sorted(functions))
        if not re.fullmatch(r"[0-9A-Za-z_]+", plugin):
            self.todos.append(f"{calls}: the plan names no valid plugin; add one under plugins")
            return
        found = candidates(plugin, functions, self.inventory)
        if len(found) == 1:
            self.use(plugin, found[0], functions)
            return
        if sorted(source.is_early for source in found) == [False, True]:
            modern, old = sorted(found, key=lambda source: source.is_early)
            self.use(plugin, old, functions, modern)
            return
        if found:
            problem = f"{len(found)} candidates fit"
            options = " or ".join(f"--plugin {plugin}={_reference(s, Path())}" for s in found)
        else:
            problem = f"found no class, prompt folder or OpenAPI file with {calls}"
            problem += "".join(f"; {shown(file)} does not parse" for file in self.inventory.unread)
            options = f"--plugin {plugin}=FILE.py:CLASS"
        remedy = f"Add it under plugins, or delete the case and repeat with {options}"
        self.todos.append(f"{plugin}: {problem}. {remedy}")

    def use(
        self, plugin: str, source: Source, functions: set[str], port: Source | None = None
    ) -> None:
        reference = _reference(source, self.folder)
        if source.functions and (lacking := ", ".join(sorted(functions - source.functions))):
            self.todos.append(f"{plugin}: found no function {lacking} in {reference}")
        if source == CORE_MEMORY:
            self.keys["memory"] = {"plugin": plugin, "records": []}
            self.notes.append(f"{plugin}: the memory is empty; add what to recall under records")
            return
        self.keys.setdefault("plugins", {})[plugin] = (
            {"openapi": reference} if source.is_openapi else reference
        )
        if port:
            self.keys["plugins"][plugin] = {
                "old": reference,
                "modern": _reference(port, self.folder),
            }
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
        self.notes += [
            f"{plugin}: {shown(call.file)}:{call.line} gives its constructor arguments; "
            "put them under with"
            for call in self.inventory.registrations
            if (call.plugin, call.source) == (plugin, source.name) and call.passes_arguments
            if not source.required
        ]


def _reference(source: Source, folder: Path) -> str:
    location = source.location
    place = relative(location, folder) if isinstance(location, Path) else location
    return f"{place}:{source.class_name}" if source.class_name else place
