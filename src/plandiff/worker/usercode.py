"""Importing the user's code, so that each of its files is one module however it is reached."""

import asyncio
import importlib
import importlib.machinery
import importlib.util
import inspect
import os
import sys
import sysconfig
import traceback
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from . import wire
from .bytecode import INSTALLED

_SITE_PACKAGES = (sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))

_roots: list[str] = []
_names_by_file: dict[str, str] = {}
_new_packages: set[str] = set()


def open_paths(folders: Sequence[str]) -> None:
    _roots.extend(folders)
    sys.path[:0] = folders
    position = sys.meta_path.index(importlib.machinery.PathFinder)
    sys.meta_path.insert(position, _OneModulePerFile())


def slow_packages() -> list[str]:
    """The installed packages that this run had to import, which `preload` would import once."""
    return sorted(_new_packages)


def load(reference: wire.Reference) -> Any:
    location = reference["location"]
    is_file = reference["kind"] == "file"
    found: Any = _import_file(location) if is_file else importlib.import_module(location)
    for attribute in reference["name"].split("."):
        found = getattr(found, attribute)
    return found


def settle(result: Any, loop: asyncio.AbstractEventLoop) -> Any:
    """The user's functions may be plain or async."""
    return loop.run_until_complete(result) if inspect.isawaitable(result) else result


def add_sibling_path(folder: str) -> None:
    # Last, so that a plugin file named email.py hides nothing.
    if folder not in sys.path:
        sys.path.append(folder)


def _import_file(file: str) -> ModuleType:
    # Every run comes through here, and pathlib is measurably slower.
    if not os.path.isfile(file):
        raise FileNotFoundError(f"there is no file {file}")
    real = os.path.realpath(file)
    if (known := _names_by_file.get(real)) in sys.modules:
        return sys.modules[str(known)]
    top = os.path.dirname(file)
    while os.path.isfile(os.path.join(top, "__init__.py")) and top != os.path.dirname(top):
        top = os.path.dirname(top)
    add_sibling_path(top)
    add_sibling_path(os.path.dirname(file))
    # Under its dotted name where it has one, which its relative imports need.
    for root in (*_roots, top):
        prefix = os.path.join(root, "")
        if os.path.join(top, "").startswith(prefix):
            parts = os.path.splitext(file)[0].removeprefix(prefix).split(os.sep)
            if all(map(str.isidentifier, parts)) and _leads_into(parts[0], root):
                return importlib.import_module(".".join(parts).removesuffix(".__init__"))
    stem = os.path.splitext(os.path.basename(file))[0]
    name = _names_by_file[real] = f"_plandiff_{len(_names_by_file)}_{stem}"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _leads_into(name: str, root: str) -> bool:
    """Whether `import name` finds what is in `root`, and not something else of that name."""
    try:
        spec = importlib.util.find_spec(name)
    except ValueError:
        return False
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    return any(os.path.dirname(place) == root for place in list(places)[:1])


class _OneModulePerFile:
    """Hands out the module that a file already is, when it is imported under a second name.

    Otherwise `shop` and `plugins.shop` would each have their own state, and an `observe` function
    that looked at the wrong one would see nothing happen on either side.
    """

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, path, target)
        if spec is None or spec.origin is None or target is not None:
            return spec
        if spec.origin.startswith(INSTALLED):
            if spec.origin.startswith(_SITE_PACKAGES) and "." not in name and _user_is_importing():
                _new_packages.add(name)
            return spec
        file = os.path.realpath(spec.origin)
        first = _names_by_file.get(file)
        if first is None or first == name or first not in sys.modules:
            _names_by_file[file] = name
            return spec
        return importlib.machinery.ModuleSpec(name, _Alias(first), origin=spec.origin)  # type: ignore[arg-type]


def _user_is_importing() -> bool:
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(2)))
    importer = next(f for f in frames if not f.f_code.co_filename.startswith("<frozen"))
    return not importer.f_code.co_filename.startswith(INSTALLED)


class _Alias:
    def __init__(self, name: str) -> None:
        self._name = name

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = sys.modules[self._name]
