"""Searching a project for what its plugins could be loaded from, and matching names to those."""

import ast
import os
import re
import warnings
from collections.abc import Iterator, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from plandiff.authoring.init.python_files import plugin_classes, registrations
from plandiff.authoring.init.sources import CORE_MEMORY, CORE_PLUGINS, Registration, Source
from plandiff.cases.document import read_documents
from plandiff.cases.loading import is_the_projects_own
from plandiff.cases.text import read_text
from plandiff.errors import MistakesError


@dataclass(frozen=True)
class Inventory:
    sources: list[Source]
    registrations: list[Registration]
    # Python files that do not parse, and so may hide a plugin.
    unread: list[Path]


def own_files(top: Path) -> Iterator[Path]:
    """The files below `top` that are not hidden, and not installed there by a tool."""
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = sorted(
            name for name in subfolders if is_the_projects_own(Path(folder, name))
        )
        files = (Path(folder, name) for name in sorted(names) if not name.startswith("."))
        yield from filter(os.path.isfile, files)


def take_inventory(root: Path) -> Inventory:
    modules: dict[Path, ast.Module] = {}
    prompts: dict[Path, set[str]] = {}
    unread, specs = [], []
    for file in own_files(root):
        if file.suffix == ".py":
            try:
                with warnings.catch_warnings(action="ignore"):
                    modules[file] = ast.parse(file.read_bytes())
            except (OSError, SyntaxError, ValueError, RecursionError):
                unread.append(file)
        elif file.name == "skprompt.txt":
            prompts.setdefault(file.parent.parent, set()).add(file.parent.name)
        elif file.suffix in (".yaml", ".yml", ".json") and (operations := _operations(file)):
            specs.append(Source(file, "", operations, is_openapi=True))
        elif file.suffix in (".yaml", ".yml") and (name := _prompt_name(file)):
            prompts.setdefault(file.parent, set()).add(name)
    classes = list(plugin_classes(modules))
    for folder, names in prompts.items():
        # The SDK also loads the classes in a folder of prompts.
        names.update(*(c.functions for c in classes if Path(c.location).parent == folder))
    folders = [Source(folder, "", frozenset(names)) for folder, names in prompts.items()]
    calls = [call for file, module in modules.items() for call in registrations(file, module)]
    return Inventory([*classes, *folders, *specs, *CORE_PLUGINS], calls, unread)


def _operations(file: Path) -> frozenset[str]:
    """Those of an OpenAPI file."""
    with suppress(MistakesError, AttributeError, KeyError, TypeError, IndexError):
        if "openapi" in read_text(file) and "openapi" in (spec := read_documents(file)[0].root):
            found = (each for path in spec["paths"].values() for each in path.values())
            return frozenset(
                str(o["operationId"]) for o in found if isinstance(o, dict) and "operationId" in o
            )
    return frozenset()


def _prompt_name(file: Path) -> str:
    with suppress(MistakesError):
        for document in read_documents(file):
            if isinstance(document.root, dict) and isinstance(document.root.get("template"), str):
                return str(document.root.get("name") or "")
    return ""


def candidates(plugin: str, functions: Set[str], inventory: Inventory) -> list[Source]:
    """The sources with the strongest evidence: the project's own call, the name, the functions."""
    sources = inventory.sources
    if calls := [call for call in inventory.registrations if call.plugin == plugin]:
        # If the project adds something that is not in the inventory, no lookalike will do.
        found = list(dict.fromkeys(s for call in calls for s in _added_by(call, sources)))
    else:
        found = [s for s in sources if _stem(s.name) == _stem(plugin) and functions & s.functions]
        # Functions such as `save` and `search` are too common to point to the SDK's plugins.
        found = found or [s for s in sources if functions <= s.functions and s not in CORE_PLUGINS]
    if len(found) == 1 and found[0].is_early:
        # The project may have its port beside it.
        found += [s for s in sources if not s.is_early and _is_port(s, found[0])]
    return [source for source in found if functions <= source.functions] or found


def _is_port(source: Source, of: Source) -> bool:
    is_own_class = source.class_name and source not in CORE_PLUGINS
    return bool(
        is_own_class and _stem(source.name) == _stem(of.name) and source.functions & of.functions
    )


def _added_by(call: Registration, sources: list[Source]) -> list[Source]:
    named = [source for source in sources if source.name == call.source]
    if not call.module:
        return [source for source in named if source.location == call.file] or named
    if call.module.partition(".")[0] == "semantic_kernel":
        core = [source for source in CORE_PLUGINS if _stem(source.name) == _stem(call.source)]
        if core and core[0].name != call.source and core[0] != CORE_MEMORY:
            core.append(
                replace(core[0], location=call.module, class_name=call.source, is_early=True)
            )
        return core
    module = f"/{call.module.replace('.', '/')}/"
    return [
        source
        for source in named
        if isinstance(source.location, Path)
        and module in f"{source.location.with_suffix('').as_posix()}/"
    ]


def _stem(name: str) -> str:
    return re.sub(r"(?<=.)(plugin|skill)s?$", "", name.lower().replace("_", ""))
