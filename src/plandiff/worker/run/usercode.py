"""Import the user's code, so that each of its files is one module however it is reached."""

import importlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from .. import wire
from ..ownership import INSTALLED_FOLDERS

# These are the folders of the job's `pythonpath`.
_roots: list[str] = []

# These entries of `sys.path` were added because a plugin is there. The user did not ask for them.
guessed_roots: set[str] = set()
# This maps the real path of each of the user's imported files to the name of its module.
names_by_file: dict[str, str] = {}


def set_up_imports(folders: Sequence[str]) -> None:
    """Put `folders` first on `sys.path`, and keep any file from being imported twice."""
    _roots.extend(folders)
    sys.path[:0] = folders
    position = sys.meta_path.index(importlib.machinery.PathFinder)
    sys.meta_path.insert(position, _OneModulePerFile())


def load(reference: wire.Reference) -> Any:
    """Import the file or module that a reference points to, and return the object that it names."""
    location = reference["location"]
    is_file = reference["kind"] == "file"
    found: Any = _import_file(location) if is_file else importlib.import_module(location)
    for attribute in reference["name"].split("."):
        found = getattr(found, attribute)
    return found


def add_sibling_path(folder: str) -> None:
    """Append a plugin's folder to `sys.path`, so that the plugin can import the files beside it."""
    # The folder goes last, so that a plugin file named email.py hides nothing.
    if folder not in sys.path:
        sys.path.append(folder)
        guessed_roots.add(folder)


def folder_above_packages(folder: str) -> str:
    """Return the nearest folder, from `folder` upwards, that is not a package."""
    while os.path.isfile(os.path.join(folder, "__init__.py")) and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    return folder


def _import_file(file: str) -> ModuleType:
    """Return the module for a file, importing it if need be, or raise FileNotFoundError.

    The file's folder, and the folder above its packages, are added to `sys.path`.
    """
    # Every run comes through here, and pathlib is measurably slower.
    if not os.path.isfile(file):
        raise FileNotFoundError(f"there is no file {file}")
    real_path = os.path.realpath(file)
    known_name = names_by_file.get(real_path)
    if known_name is not None and known_name in sys.modules:
        return sys.modules[known_name]
    package_root = folder_above_packages(os.path.dirname(file))
    add_sibling_path(package_root)
    add_sibling_path(os.path.dirname(file))
    if os.path.islink(file):
        add_sibling_path(os.path.dirname(real_path))
    # The file is imported under its dotted name if it has one, since relative imports need that.
    for root in (*_roots, package_root):
        parts = _dotted_name_parts(file, root)
        contains_package_root = os.path.join(package_root, "").startswith(os.path.join(root, ""))
        is_usable = root == package_root or (
            contains_package_root and all(map(str.isidentifier, parts))
        )
        if not (parts and is_usable and _resolves_into(parts, root)):
            continue
        if module := _import_dotted(parts, file):
            return module
    # Another module has the file's name, or the name of its package.
    package, *inner_parts = _dotted_name_parts(file, package_root) or [""]
    if inner_parts:
        private_package = _import_under_unique_name(
            os.path.join(package_root, package, "__init__.py"), package
        )
        if module := _import_dotted([private_package.__name__, *inner_parts], file):
            return module
    return _import_under_unique_name(file, os.path.splitext(os.path.basename(file))[0])


def _dotted_name_parts(file: str, root: str) -> list[str]:
    """Return the parts of a file's dotted name under `root`, or [] if a part has a dot in it."""
    parts = os.path.splitext(file)[0].removeprefix(os.path.join(root, "")).split(os.sep)
    return [] if any("." in part for part in parts) else parts


def _import_dotted(parts: list[str], file: str) -> ModuleType | None:
    """Import and return the module with this dotted name, or None if it is not `file`.

    For example, a package `stock` takes that name from stock.py.
    """
    module = importlib.import_module(".".join(parts).removesuffix(".__init__"))
    origin = getattr(module, "__file__", None) or file
    is_same_file = origin == file or os.path.realpath(origin) == os.path.realpath(file)
    return module if is_same_file else None


def _import_under_unique_name(file: str, label: str) -> ModuleType:
    """Import a file under a unique name ending in `label`, unless it is imported; return it."""
    real_path = os.path.realpath(file)
    name = names_by_file.get(real_path, "")
    if name not in sys.modules:
        name = names_by_file[real_path] = f"_plandiff_{len(names_by_file)}_{label}"
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec is not None and spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def _resolves_into(parts: list[str], root: str) -> bool:
    """Check whether importing a dotted name's first part finds what is in `root`."""
    try:
        spec = importlib.util.find_spec(parts[0])
    except ValueError:
        return False
    if not spec:
        return False
    locations = list(spec.submodule_search_locations or [spec.origin or ""])
    expected = os.path.join(root, parts[0])
    if len(parts) == 1:
        expected += ".py"
    return locations[0] == expected


class _OneModulePerFile:
    """This finder reuses a file's module when the file is imported under a second name.

    Otherwise `shop` and `plugins.shop` would each have their own state, and an `observe` function
    that looked at the wrong module would see nothing happen on either side.
    """

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        """Return an alias's spec for a user's file that is already a module, else the usual one."""
        spec = importlib.machinery.PathFinder.find_spec(name, path, target)
        if not (spec and spec.origin) or target or spec.origin.startswith(INSTALLED_FOLDERS):
            return spec
        file = os.path.realpath(spec.origin)
        first_name = names_by_file.get(file)
        if first_name is None or first_name == name or first_name not in sys.modules:
            names_by_file[file] = name
            return spec
        return importlib.machinery.ModuleSpec(name, _AliasLoader(first_name), origin=spec.origin)  # type: ignore[arg-type]


class _AliasLoader:
    """This loader puts an existing module into `sys.modules` under a second name."""

    def __init__(self, name: str) -> None:
        self._name = name

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = sys.modules[self._name]
