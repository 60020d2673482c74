"""This module finds a project's possible plugin sources, and matches a plan's plugins to them."""

import ast
import os
import re
import warnings
from collections.abc import Iterator, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from plandiff.authoring.init.python_files import find_plugin_classes, find_registrations
from plandiff.authoring.init.sources import CORE_MEMORY, CORE_PLUGINS, Registration, Source
from plandiff.cases.document import read_documents
from plandiff.cases.loading import is_project_folder
from plandiff.cases.text import read_text
from plandiff.errors import MistakesError


@dataclass(frozen=True)
class Inventory:
    """An Inventory lists a project's plugin sources, and the project's calls that add plugins."""

    sources: list[Source]
    registrations: list[Registration]
    # These are the Python files that do not parse, and so may hide a plugin.
    unparsed: list[Path]


def project_files(top: Path) -> Iterator[Path]:
    """Yield the files below `top`, except hidden ones and those that a tool installed there."""
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = sorted(name for name in subfolders if is_project_folder(Path(folder, name)))
        files = (Path(folder, name) for name in sorted(names) if not name.startswith("."))
        yield from filter(os.path.isfile, files)


def take_inventory(root: Path) -> Inventory:
    """Return the plugin classes, prompt folders and OpenAPI files below `root`, running no code.

    The inventory also has the SDK's own plugins, and the project's calls that add a plugin.
    """
    modules: dict[Path, ast.Module] = {}
    functions_by_folder: dict[Path, set[str]] = {}
    unparsed = []
    openapi_files = []
    for file in project_files(root):
        if file.suffix == ".py":
            try:
                with warnings.catch_warnings(action="ignore"):
                    modules[file] = ast.parse(file.read_bytes())
            except (OSError, SyntaxError, ValueError, RecursionError):
                unparsed.append(file)
        elif file.name == "skprompt.txt":
            functions_by_folder.setdefault(file.parent.parent, set()).add(file.parent.name)
        elif file.suffix in (".yaml", ".yml", ".json") and (ids := _openapi_operation_ids(file)):
            openapi_files.append(Source(file, "", ids, is_openapi=True))
        elif file.suffix in (".yaml", ".yml") and (name := _prompt_name(file)):
            functions_by_folder.setdefault(file.parent, set()).add(name)
    classes = list(find_plugin_classes(modules))
    folders = []
    for folder, functions in functions_by_folder.items():
        # The SDK also loads the classes in a folder of prompts.
        for plugin_class in classes:
            if Path(plugin_class.location).parent == folder:
                functions.update(plugin_class.functions)
        folders.append(Source(folder, "", frozenset(functions)))
    calls = [call for file, module in modules.items() for call in find_registrations(file, module)]
    return Inventory([*classes, *folders, *openapi_files, *CORE_PLUGINS], calls, unparsed)


def _openapi_operation_ids(file: Path) -> frozenset[str]:
    """Return each `operationId` in an OpenAPI file, or an empty set for any other file."""
    with suppress(MistakesError, AttributeError, KeyError, TypeError, IndexError):
        if "openapi" in read_text(file) and "openapi" in (spec := read_documents(file)[0].root):
            return frozenset(
                str(operation["operationId"])
                for path_item in spec["paths"].values()
                for operation in path_item.values()
                if isinstance(operation, dict) and "operationId" in operation
            )
    return frozenset()


def _prompt_name(file: Path) -> str:
    """Return the name of the prompt that a YAML file defines, or "" if it defines none."""
    with suppress(MistakesError):
        for document in read_documents(file):
            if isinstance(document.root, dict) and isinstance(document.root.get("template"), str):
                return str(document.root.get("name") or "")
    return ""


def find_candidates(plugin: str, functions: Set[str], inventory: Inventory) -> list[Source]:
    """Return the sources that most likely hold a plugin with these functions, or an empty list.

    The strongest evidence is a call in the project that adds the plugin. Next comes a similar name,
    and last a source that merely has all the functions.
    """
    sources = inventory.sources
    if calls := [call for call in inventory.registrations if call.plugin == plugin]:
        # If the project adds something that is not in the inventory, no lookalike will do.
        added = (source for call in calls for source in _sources_added_by(call, sources))
        candidates = list(dict.fromkeys(added))
    else:
        name = _normalize_name(plugin)
        candidates = [
            source
            for source in sources
            if _normalize_name(source.name) == name and functions & source.functions
        ]
        if not candidates:
            # Functions such as `save` and `search` are too common to point to the SDK's plugins.
            candidates = [s for s in sources if functions <= s.functions and s not in CORE_PLUGINS]
    if len(candidates) == 1 and candidates[0].is_early:
        # The project may also have a port of this early plugin.
        early = candidates[0]
        candidates += [s for s in sources if not s.is_early and _is_port_of(s, early)]
    complete = [source for source in candidates if functions <= source.functions]
    return complete or candidates


def _is_port_of(source: Source, early: Source) -> bool:
    """Check whether `source` is a project's class with `early`'s name and a function of it."""
    if not source.class_name or source in CORE_PLUGINS:
        return False
    has_same_name = _normalize_name(source.name) == _normalize_name(early.name)
    return has_same_name and not source.functions.isdisjoint(early.functions)


def _sources_added_by(call: Registration, sources: list[Source]) -> list[Source]:
    """Return the sources that a call may be adding, going by their name and where it comes from."""
    same_name = [source for source in sources if source.name == call.source]
    if not call.module:
        in_same_file = [source for source in same_name if source.location == call.file]
        return in_same_file or same_name
    if call.module.partition(".")[0] == "semantic_kernel":
        name = _normalize_name(call.source)
        core = [source for source in CORE_PLUGINS if _normalize_name(source.name) == name]
        if core and core[0].name != call.source and core[0] != CORE_MEMORY:
            # The project uses the class's early name, such as TextSkill for TextPlugin.
            core.append(
                replace(core[0], location=call.module, class_name=call.source, is_early=True)
            )
        return core
    module_path = f"/{call.module.replace('.', '/')}/"
    return [
        source
        for source in same_name
        if isinstance(source.location, Path)
        and module_path in f"{source.location.with_suffix('').as_posix()}/"
    ]


def _normalize_name(name: str) -> str:
    """Return the name in lower case, without underscores or a last "plugin(s)" or "skill(s)"."""
    return re.sub(r"(?<=.)(plugin|skill)s?$", "", name.lower().replace("_", ""))
