"""This module turns plan files into cases, finding each plan's plugins in the project."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from plandiff.authoring.init.case_keys import (
    CaseKeys,
    functions_by_plugin,
    relative_path,
    variables_to_supply,
)
from plandiff.authoring.init.inventory import Inventory, project_files, take_inventory
from plandiff.authoring.init.outcome import Outcome, write_new_file
from plandiff.authoring.init.sources import Source
from plandiff.cases.document import read_documents
from plandiff.cases.nodes import Place
from plandiff.cases.paths import absolute, display_path, plugin_reference
from plandiff.cases.settings import find_settings
from plandiff.cases.text import read_text
from plandiff.cases.writing import dump_case
from plandiff.errors import MistakesError, UsageError
from plandiff.plans.plan import Plan, PlanError
from plandiff.plans.planners import parse_with_any_planner


@dataclass(frozen=True)
class _PluginSources:
    """_PluginSources holds the three places that a new case's plugins can come from."""

    inventory: Inventory
    # These are the plugins that --plugin names on the command line.
    from_options: dict[str, Source]
    # These are the keys of plandiff.toml, which a case inherits unless it has its own.
    settings: dict[str, object]

    def are_inherited(self, names: set[str]) -> bool:
        """Check whether the settings supply all these plugins, and --plugin overrides none."""
        listed = self.settings.get("plugins")
        are_listed = isinstance(listed, dict) and names <= listed.keys()
        are_supplied = are_listed or bool(self.settings.get("kernel"))
        return are_supplied and names.isdisjoint(self.from_options)


def write_cases(paths: Sequence[Path], options: Sequence[str], output: Path) -> list[Outcome]:
    """Write a case into `output` for each plan file in `paths`, and return each file's outcome.

    `options` are the values of --plugin. Other plugins are searched for in the current folder.
    The cases are laid out in folders as the plan files are, and no file is overwritten.
    """
    files = _find_plan_files(paths)
    inventory = take_inventory(Path.cwd())
    settings = find_settings(output)
    defaults = settings.node if settings and isinstance(settings.node, dict) else {}
    plugins = _PluginSources(inventory, _parse_plugin_options(options, inventory), defaults)
    common_folder = os.path.commonpath([file.parent for file in files])
    return [
        _write_case(file, output / file.relative_to(common_folder).with_suffix(".yaml"), plugins)
        for file in files
    ]


def _find_plan_files(paths: Sequence[Path]) -> list[Path]:
    """Return the absolute paths of the named files, and of the plan files in the named folders.

    Raise UsageError if a path does not exist, or if a folder has no plan file.
    """
    files: list[Path] = []
    for path in paths:
        if not os.path.exists(path):
            raise UsageError(f"there is no such file or folder: {path}")
        plans_inside = [file for file in project_files(path) if _may_be_plan(file)]
        if path.is_dir() and not plans_inside:
            raise UsageError(
                f"{path} has no .xml or .json file with a plan; name other files one by one"
            )
        files += plans_inside or [path]
    return sorted({Path(os.path.abspath(file)) for file in files})


def _may_be_plan(file: Path) -> bool:
    """Check whether a .json or .xml file seems to hold a plan.

    An .xml file that cannot be read counts as a plan, so that the user is told of it.
    """
    suffix = file.suffix.lower()
    try:
        if suffix == ".json":
            return bool(_read_plan(file).steps)
        return suffix == ".xml" and bool(re.search(r"(?i)<(plan\b|function\.)", read_text(file)))
    except (MistakesError, PlanError):
        return suffix == ".xml"


def _read_plan(file: Path) -> Plan:
    """Return the plan in a file, in whichever planner's format it is written."""
    return parse_with_any_planner(read_text(display_path(file)))


def _parse_plugin_options(options: Sequence[str], inventory: Inventory) -> dict[str, Source]:
    """Return the source that each `--plugin NAME=REF` option names, by the plugin's name.

    Raise UsageError if an option is malformed, repeats a name, or names a missing file or folder.
    """
    sources: dict[str, Source] = {}
    for option in options:
        name, _, text = option.partition("=")
        openapi_file = _find_openapi_source(Path(text), inventory)
        reference = plugin_reference(text, Place(Path(), Path.cwd(), [], None))
        if not (re.fullmatch(r"[0-9A-Za-z_]+", name) and text and (openapi_file or reference)):
            forms = "NAME=file.py:Class, NAME=module:Class or NAME=folder"
            raise UsageError(f"--plugin {option}: write {forms}")
        if name in sources:
            raise UsageError(f"--plugin {name} is given twice")
        if openapi_file:
            sources[name] = openapi_file
            continue
        assert reference is not None
        location = reference.location if reference.kind == "module" else Path(reference.location)
        exists = os.path.isdir if reference.kind == "folder" else os.path.isfile
        if isinstance(location, Path) and not exists(location):
            raise UsageError(
                f"--plugin {option}: there is no {reference.kind} {display_path(location)}"
            )
        # A source from the inventory is preferred, since its functions and constructor are known.
        in_inventory = (
            source
            for source in inventory.sources
            if source.location == location and source.class_name == reference.name
        )
        sources[name] = next(in_inventory, Source(location, reference.name))
    return sources


def _find_openapi_source(path: Path, inventory: Inventory) -> Source | None:
    """Return the inventory's OpenAPI file at this path, or None if there is none."""
    for source in inventory.sources:
        if source.is_openapi and source.location == path.absolute():
            return source
    return None


def _write_case(file: Path, case: Path, plugins: _PluginSources) -> Outcome:
    """Write the case for one plan file to the path `case`, and return the outcome.

    Nothing is written if that path is taken, or if the file holds no plan that can be used.
    """
    if os.path.lexists(case):
        if _refers_to(case, file):
            return Outcome(f"kept {case}, which exists already")
        return _no_case(file, f"{case} is taken by something else; use --output")
    try:
        plan = _read_plan(file)
    except (MistakesError, PlanError) as error:
        return _no_case(file, str(error))
    if rejection := plan.rejection:
        where = f"line {rejection.line}, column {rejection.column}"
        return _no_case(file, f"the old parser rejects it at {where}: {rejection.reason}")
    if not plan.steps:
        return _no_case(file, "the old parser finds no <function.Plugin-name> inside a <plan>")
    case_keys = _case_keys_for(plan, case.parent, plugins)
    header = [*(f"TODO {todo}" for todo in case_keys.todos), *case_keys.notes]
    keys: dict[str, object] = {"planner": plan.planner}
    if plan.planner == "sequential":
        keys = {}
        header.append("Give each run its arguments, as in  arguments: {input: abc}")
    keys |= {
        "plan_file": relative_path(file, case.parent),
        **case_keys.keys,
        "runs": [{"name": "default"}],
    }
    write_new_file(case, dump_case(keys, "\n".join(header)))
    return Outcome(f"wrote {case}", case_keys.todos, case_keys.notes)


def _case_keys_for(plan: Plan, folder: Path, plugins: _PluginSources) -> CaseKeys:
    """Return the plugin keys, the TODOs and the notes for a plan whose case will be in `folder`."""
    case_keys = CaseKeys(folder, plugins.inventory)
    called_functions = functions_by_plugin(plan)
    if plugins.are_inherited(set(called_functions)):
        case_keys.notes.append("The plugins come from the settings")
    else:
        # Every --plugin is added, since a prompt may call a plugin that no step names.
        for name, source in plugins.from_options.items():
            case_keys.add_plugin(name, source, called_functions.get(name, set()))
        for name, functions in called_functions.items():
            if name not in plugins.from_options:
                case_keys.find_plugin(name, functions)
    has_dotted_names = plan.planner == "sequential" and any(step.dotted_name for step in plan.steps)
    if has_dotted_names and not plugins.settings.get("old"):
        case_keys.notes.append(
            "Dotted names are from releases before 0.9.3b1; set `sdk` under [old] in plandiff.toml"
        )
    if variables := variables_to_supply(plan):
        reads = ", ".join(f"${name}" for name in variables)
        arguments = ", ".join(f"{name}: ..." for name in variables)
        case_keys.notes.append(f"A run must supply {reads}. Write arguments: {{{arguments}}}")
    return case_keys


def _refers_to(case: Path, file: Path) -> bool:
    """Check whether an existing case file has this plan file as its `plan_file`."""
    with suppress(MistakesError):
        for document in read_documents(case):
            if isinstance(document.root, dict) and (text := document.root.get("plan_file")):
                return absolute(str(text), Place(case, case.resolve().parent, [], None)) == file
    return False


def _no_case(file: Path, reason: str) -> Outcome:
    """Return the outcome for a plan file that got no case, with the reason as its TODO."""
    return Outcome(f"no case for {display_path(file)}", [reason])
