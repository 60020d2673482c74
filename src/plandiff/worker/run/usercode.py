"""Importing the user's code, so that each of its files is one module however it is reached."""

import importlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from .. import wire
from ..ownership import INSTALLED

_roots: list[str] = []

# The entries of `sys.path` that the user did not ask for: they are there because a plugin is.
guessed_roots: set[str] = set()
names_by_file: dict[str, str] = {}


def open_paths(folders: Sequence[str]) -> None:
    _roots.extend(folders)
    sys.path[:0] = folders
    position = sys.meta_path.index(importlib.machinery.PathFinder)
    sys.meta_path.insert(position, _OneModulePerFile())


def load(reference: wire.Reference) -> Any:
    location = reference["location"]
    is_file = reference["kind"] == "file"
    found: Any = _import_file(location) if is_file else importlib.import_module(location)
    for attribute in reference["name"].split("."):
        found = getattr(found, attribute)
    return found


def add_sibling_path(folder: str) -> None:
    # Last, so that a plugin file named email.py hides nothing.
    if folder not in sys.path:
        sys.path.append(folder)
        guessed_roots.add(folder)


def above_packages(folder: str) -> str:
    """The nearest folder, from this one upwards, that is not a package."""
    while os.path.isfile(os.path.join(folder, "__init__.py")) and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    return folder


def _import_file(file: str) -> ModuleType:
    # Every run comes through here, and pathlib is measurably slower.
    if not os.path.isfile(file):
        raise FileNotFoundError(f"there is no file {file}")
    real = os.path.realpath(file)
    if (known := names_by_file.get(real)) in sys.modules:
        return sys.modules[str(known)]
    top = above_packages(os.path.dirname(file))
    add_sibling_path(top)
    add_sibling_path(os.path.dirname(file))
    if os.path.islink(file):
        add_sibling_path(os.path.dirname(real))
    # Under its dotted name where it has one, which its relative imports need.
    for root in (*_roots, top):
        parts = _parts(file, root)
        is_above = os.path.join(top, "").startswith(os.path.join(root, ""))
        fits = root == top or (is_above and all(map(str.isidentifier, parts)))
        if parts and fits and _leads_into(parts, root) and (module := _import_dotted(parts, file)):
            return module
    # Something else has its name, or its package's.
    package, *inside = _parts(file, top) or [""]
    if inside:
        private = _import_privately(os.path.join(top, package, "__init__.py"), package)
        if module := _import_dotted([private.__name__, *inside], file):
            return module
    return _import_privately(file, os.path.splitext(os.path.basename(file))[0])


def _parts(file: str, root: str) -> list[str]:
    """Of the file's dotted name under `root`. Empty if a dot in its path rules one out."""
    parts = os.path.splitext(file)[0].removeprefix(os.path.join(root, "")).split(os.sep)
    return [] if any("." in part for part in parts) else parts


def _import_dotted(parts: list[str], file: str) -> ModuleType | None:
    """None if the name is another file's: a package `stock` takes it from stock.py."""
    module = importlib.import_module(".".join(parts).removesuffix(".__init__"))
    origin = getattr(module, "__file__", None) or file
    return module if origin == file or os.path.realpath(origin) == os.path.realpath(file) else None


def _import_privately(file: str, label: str) -> ModuleType:
    name = names_by_file.get(real := os.path.realpath(file), "")
    if name not in sys.modules:
        name = names_by_file[real] = f"_plandiff_{len(names_by_file)}_{label}"
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec is not None and spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def _leads_into(parts: list[str], root: str) -> bool:
    """Whether the name's first part finds what is in `root`, and not something else."""
    try:
        spec = importlib.util.find_spec(parts[0])
    except ValueError:
        return False
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    wanted = os.path.join(root, parts[0]) + (".py" if len(parts) == 1 else "")
    return list(places)[:1] == [wanted]


class _OneModulePerFile:
    """Hands out the module that a file already is, when it is imported under a second name.

    Otherwise `shop` and `plugins.shop` would each have their own state, and an `observe` function
    that looked at the wrong one would see nothing happen on either side.
    """

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, path, target)
        if not (spec and spec.origin) or target or spec.origin.startswith(INSTALLED):
            return spec
        file = os.path.realpath(spec.origin)
        first = names_by_file.get(file)
        if first is None or first == name or first not in sys.modules:
            names_by_file[file] = name
            return spec
        return importlib.machinery.ModuleSpec(name, _Alias(first), origin=spec.origin)  # type: ignore[arg-type]


class _Alias:
    def __init__(self, name: str) -> None:
        self._name = name

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = sys.modules[self._name]
