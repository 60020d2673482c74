"""Where each function came from, as a reference that a case can load."""

import ast
import os
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..ownership import INSTALLED
from ..sdk.adapter import sdk
from ..wire import SeenPlugin
from . import constructors, log

_GUARDS = ("__name__ == '__main__'", "'__main__' == __name__")

# By the id of a function's body, which is kept here so that its id is never used again.
_loaded: dict[int, tuple[Any, str, str]] = {}


@log.harmless()
def note_loaded(functions: Sequence[Any], path: str, option: str) -> None:
    for body in map(sdk().body_of, functions):
        _loaded[id(body)] = body, os.path.abspath(path), option


def describe(name: str, functions: Sequence[Any]) -> SeenPlugin:
    """The plugin that would supply these functions, and the todos in what is known of it."""
    first, *others = [_origin(name, function) for function in functions]
    if any(other != first for other in others):
        return SeenPlugin(
            [f"{name} has functions from several places; build it in a kernel function"]
        )
    return first


def _origin(plugin: str, function: Any) -> SeenPlugin:
    body, is_prompt = sdk().body_of(function), sdk().is_prompt(function)
    if id(body) in _loaded:
        _, path, option = _loaded[id(body)]
        if not os.path.exists(path):
            return SeenPlugin(
                [f"{plugin} is not from a file; save its spec, and name that as openapi"]
            )
        remedy = (
            "build it in a kernel function"
            if sdk().is_operation(function)
            else "name its class under plugins, with them"
        )
        todos = [f"{plugin} was given {option}; {remedy}"] if option and not is_prompt else []
        return SeenPlugin(todos, path, is_openapi=sdk().is_operation(function))
    if is_prompt:
        return SeenPlugin(
            [f"the prompts of {plugin} are made in code; add their folder to plugins"]
        )
    instance = getattr(body, "__self__", None)
    code: Any = body if instance is None else type(instance)
    name = code.__qualname__
    file = getattr(sys.modules.get(code.__module__), "__file__", None)
    if file is None or "<locals>" in name:
        return SeenPlugin(
            [f"{name} cannot be imported; move it to a module and add it as {plugin}"]
        )

    arguments, rest = ({}, {}) if instance is None else constructors.arguments_of(instance)
    todos = [
        f"{plugin} needs its constructor's argument {argument} ({what}); "
        "add it under with, or name a function that builds the plugin"
        for argument, what in rest.items()
    ]
    if file.startswith(INSTALLED):
        return SeenPlugin(todos, module=code.__module__, name=name, arguments=arguments)
    tree = ast.parse(Path(file).read_bytes())
    todos += _import_todos(file, tree, name)
    roots = sorted(set(_roots(tree)))
    return SeenPlugin(todos, os.path.abspath(file), "", name, arguments, roots)


def _import_todos(file: str, tree: ast.Module, name: str) -> Iterator[str]:
    guards = [n for n in tree.body if isinstance(n, ast.If) and ast.unparse(n.test) in _GUARDS]
    guarded = {line for node in guards for line in range(node.lineno, (node.end_lineno or 0) + 1)}
    stack = traceback.walk_stack(sys._current_frames()[threading.main_thread().ident or 0])
    shown = os.path.basename(file)
    for frame, line in stack:
        code = frame.f_code
        if (code.co_name, code.co_filename) == ("<module>", file) and line not in guarded:
            yield (
                f"importing {name} from {shown} would run the program; "
                "put the program under a __main__ guard, or move the plugin to a module"
            )
    if any(getattr(node, "name", None) == name for guard in guards for node in ast.walk(guard)):
        yield f"{name} is defined under the __main__ guard of {shown}; move it above the guard"


def _roots(tree: ast.Module) -> Iterator[str]:
    """The folders on `sys.path` that the file's imports of the user's own modules came from."""
    for node in ast.walk(tree):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names = [node.module]
        for name in names:
            module = sys.modules.get(name.partition(".")[0])
            places = getattr(module, "__path__", None) or [getattr(module, "__file__", None)]
            place = next(iter(places))
            if place and not place.startswith(INSTALLED):
                yield os.path.dirname(os.path.abspath(place))
