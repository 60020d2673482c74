"""Find an import that got another plugin's module, and not the importer's own of the same name.

One process has one `sys.path`, and plugins from several folders share it. If the modern plugin got
the old plugin's helper that way, the sides would agree for the wrong reason.
"""

import ast
import os
import sys
from collections import defaultdict
from functools import cache

from .. import wire
from . import bytecode, usercode


def find_wrong_import(job: wire.Job) -> str | None:
    """Return a message for the user if an import in this run got the wrong file, or else None.

    That includes a file from the working tree, on a side whose code should come from a commit.
    """
    if working_tree := job["foreign"]:
        for file in bytecode.loaded_files:
            if file.startswith(os.path.join(working_tree, "")):
                return (
                    f"{file} was imported from the working tree, and not from the commit. "
                    "Name its package's folder in `pythonpath`"
                )
    # A program decides its own search order, and a lone file cannot shadow anything.
    if len(bytecode.loaded_files) < 2 or job["work"]["kind"] == "program":
        return None
    for (root, package), modules in _imported_modules().items():
        for importer in bytecode.loaded_files:
            expected_roots = _expected_roots(os.path.dirname(importer), package)
            if root in expected_roots or not _is_suspect_root(root, package, expected_roots, job):
                continue
            for name, file in modules.items():
                own_file = _find_module_file(name, expected_roots, other_than=(file, importer))
                if own_file and package in _absolute_imports(importer):
                    return (
                        f"{importer} imports `{name}` and gets {file}, not its own {own_file}. "
                        "Rename one of the two, or use a relative import"
                    )
    return None


def _imported_modules() -> dict[tuple[str, str], dict[str, str]]:
    """Return the user's imported modules, grouped by `sys.path` entry and top-level name.

    Each group maps the modules' names to their files.
    """
    found: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for name in usercode.names_by_file.values():
        file = getattr(sys.modules.get(name), "__file__", None) or ""
        for ending in _path_endings(name):
            if file.endswith(ending):
                root = file.removesuffix(ending)
                package = name.partition(".")[0]
                found[root, package][name] = file
    return found


def _path_endings(name: str) -> tuple[str, str]:
    """Return the two ways in which the path of a module with this dotted name can end."""
    path = os.sep + name.replace(".", os.sep)
    return f"{path}.py", f"{path}{os.sep}__init__.py"


@cache
def _expected_roots(folder: str, package: str) -> frozenset[str]:
    """Return the folders in which code in `folder` may fairly expect to find `package`."""
    expected_roots = {folder, usercode.folder_above_packages(folder)}
    # A package needs no __init__.py, so any enclosing folder of that name may be the package.
    parent, package_part, _ = (folder + os.sep).rpartition(os.sep + package + os.sep)
    if package_part:
        expected_roots.add(parent)
    return frozenset(expected_roots)


def _is_suspect_root(
    root: str, package: str, expected_roots: frozenset[str], job: wire.Job
) -> bool:
    """Check whether finding `package` in `root`, outside `expected_roots`, may be a mistake.

    It may be if plandiff put `root` on `sys.path` by itself. The user's own search order stands,
    unless it gives one side's code a module of the other side's.
    """
    if root in usercode.guessed_roots:
        return True
    for this_side, other_side in job["counterparts"]:
        our_roots = _expected_roots(this_side, package)
        only_their_roots = _expected_roots(other_side, package) - our_roots
        if root in only_their_roots and expected_roots & our_roots:
            return True
    return False


def _find_module_file(
    name: str, expected_roots: frozenset[str], other_than: tuple[str, ...]
) -> str | None:
    """Return a file for the module `name` in `expected_roots` and not in `other_than`, or None."""
    for root in sorted(expected_roots):
        for ending in _path_endings(name):
            file = root + ending
            if not os.path.isfile(file):
                continue
            if os.path.realpath(file) not in map(os.path.realpath, other_than):
                return file
    return None


def _absolute_imports(file: str) -> set[str]:
    """Return the top-level names that a file imports, leaving out its relative imports."""
    try:
        with open(file, "rb") as source:
            tree = ast.parse(source.read())
    except (OSError, SyntaxError):
        # A file that cannot be read or parsed never ran, and the run reports why.
        return set()
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.append(node.module)
    return {name.partition(".")[0] for name in names}
