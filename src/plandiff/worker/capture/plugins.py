"""Work out where each function came from, as a reference that a case can load."""

import ast
import os
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..ownership import INSTALLED_FOLDERS
from ..sdk.adapter import sdk
from ..wire import SeenPlugin
from . import constructors, log

_MAIN_GUARDS = ("__name__ == '__main__'", "'__main__' == __name__")

# This maps the id of each loaded function's body to the body, its path, and any loader option that
# a case cannot give. The body is kept so that its id is never used again.
_loaded: dict[int, tuple[Any, str, str]] = {}


@log.contain_errors()
def note_loaded(functions: Sequence[Any], path: str, option: str) -> None:
    """Remember that the SDK loaded these functions from a folder or an OpenAPI document.

    `option` names a loader option that was used and that a case cannot give, or is empty.
    """
    for body in map(sdk().body_of, functions):
        _loaded[id(body)] = body, os.path.abspath(path), option


def describe(name: str, functions: Sequence[Any]) -> SeenPlugin:
    """Return the plugin that would supply these functions, with a TODO for what is not known.

    If the functions come from different places, the result holds only a TODO.
    """
    first, *others = [_describe_origin(name, function) for function in functions]
    if any(other != first for other in others):
        return SeenPlugin(
            [f"{name} has functions from several places; build it in a kernel function"]
        )
    return first


def _describe_origin(plugin: str, function: Any) -> SeenPlugin:
    """Return the folder, document, file or module that a function came from, with any TODOs."""
    body = sdk().body_of(function)
    is_prompt = sdk().is_prompt(function)
    if id(body) in _loaded:
        _, path, option = _loaded[id(body)]
        if not os.path.exists(path):
            return SeenPlugin(
                [f"{plugin} is not from a file; save its spec, and name that file under `openapi`"]
            )
        remedy = (
            "build it in a kernel function"
            if sdk().is_operation(function)
            else "name its class under `plugins`, and give those arguments under `with`"
        )
        todos = []
        if option and not is_prompt:
            todos.append(f"{plugin} was given {option}; {remedy}")
        return SeenPlugin(todos, path, is_openapi=sdk().is_operation(function))
    if is_prompt:
        return SeenPlugin(
            [f"the prompts of {plugin} are made in code; add their folder to plugins"]
        )
    instance = getattr(body, "__self__", None)
    definition: Any = body if instance is None else type(instance)
    name = definition.__qualname__
    file = getattr(sys.modules.get(definition.__module__), "__file__", None)
    if file is None or "<locals>" in name:
        return SeenPlugin(
            [f"{name} cannot be imported; move it to a module and add it as {plugin}"]
        )

    arguments, rest = ({}, {}) if instance is None else constructors.arguments_of(instance)
    todos = [
        f"{plugin} needs its constructor's argument {argument} ({description}); "
        "add it under `with`, or name a function that builds the plugin"
        for argument, description in rest.items()
    ]
    if file.startswith(INSTALLED_FOLDERS):
        return SeenPlugin(todos, module=definition.__module__, name=name, arguments=arguments)
    tree = ast.parse(Path(file).read_bytes())
    todos += _import_todos(file, tree, name)
    roots = sorted(set(_import_roots(tree)))
    return SeenPlugin(todos, os.path.abspath(file), "", name, arguments, roots)


def _import_todos(file: str, tree: ast.Module, name: str) -> Iterator[str]:
    """Yield a TODO if importing `file` would run the program, or would not define `name`."""
    guards = [
        node
        for node in tree.body
        if isinstance(node, ast.If) and ast.unparse(node.test) in _MAIN_GUARDS
    ]
    guarded_lines: set[int] = set()
    for guard in guards:
        guarded_lines.update(range(guard.lineno, (guard.end_lineno or 0) + 1))
    stack = traceback.walk_stack(sys._current_frames()[threading.main_thread().ident or 0])
    file_name = os.path.basename(file)
    for frame, line in stack:
        code = frame.f_code
        if (code.co_name, code.co_filename) == ("<module>", file) and line not in guarded_lines:
            yield (
                f"importing {name} from {file_name} would run the program; "
                "put the program under a __main__ guard, or move the plugin to a module"
            )
    if any(getattr(node, "name", None) == name for guard in guards for node in ast.walk(guard)):
        yield f"{name} is defined under the __main__ guard of {file_name}; move it above the guard"


def _import_roots(tree: ast.Module) -> Iterator[str]:
    """Yield the folders on `sys.path` that a file's imports of the user's own modules came from."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names = [node.module]
        else:
            continue
        for name in names:
            module = sys.modules.get(name.partition(".")[0])
            locations = getattr(module, "__path__", None) or [getattr(module, "__file__", None)]
            location = next(iter(locations))
            if location and not location.startswith(INSTALLED_FOLDERS):
                yield os.path.dirname(os.path.abspath(location))
