"""Finding an import that got another plugin's module, and not its namesake beside the importer.

One process has one `sys.path`, and plugins from several folders share it. If the modern plugin got
the old one's helper that way, the sides would agree for the wrong reason.
"""

import ast
import os
import sys
from collections import defaultdict
from functools import cache

from .. import wire
from . import bytecode, usercode


def find(job: wire.Job) -> str | None:
    """What to tell the user, if this run had such an import."""
    for file in bytecode.sources if job["foreign"] else ():
        if file.startswith(os.path.join(job["foreign"] or "", "")):
            return (
                f"{file} was imported from the working tree, and not from the commit. "
                "Name its package's folder in `pythonpath`"
            )
    # A program's search order is its own.
    if len(bytecode.sources) < 2 or job["work"]["kind"] == "program":
        return None
    for (root, package), modules in _imported().items():
        for importer in bytecode.sources:
            homes = _homes(os.path.dirname(importer), package)
            if root in homes or not _is_in_doubt(root, package, homes, job):
                continue
            for name, file in modules.items():
                own = _namesake(name, homes, other_than=(file, importer))
                if own and package in _absolute_imports(importer):
                    return (
                        f"{importer} imports `{name}` and gets {file}, not its own {own}. "
                        "Rename one of the two, or use a relative import"
                    )
    return None


def _imported() -> dict[tuple[str, str], dict[str, str]]:
    """The user's modules and their files, by the entry of `sys.path` and the top-level name."""
    found: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for name in usercode.names_by_file.values():
        file = getattr(sys.modules.get(name), "__file__", None) or ""
        for ending in _endings(name):
            if file.endswith(ending):
                found[file.removesuffix(ending), name.partition(".")[0]][name] = file
    return found


def _endings(name: str) -> tuple[str, str]:
    path = os.sep + name.replace(".", os.sep)
    return f"{path}.py", f"{path}{os.sep}__init__.py"


@cache
def _homes(folder: str, package: str) -> frozenset[str]:
    """Where code in `folder` may fairly expect to find `package`."""
    homes = {folder, usercode.above_packages(folder)}
    # A package needs no __init__.py.
    above, inside, _ = (folder + os.sep).rpartition(os.sep + package + os.sep)
    return frozenset(homes | {above} if inside else homes)


def _is_in_doubt(root: str, package: str, homes: frozenset[str], job: wire.Job) -> bool:
    """The user's own search order stands, unless it hands one side's code the other side's."""
    if root in usercode.guessed_roots:
        return True
    return any(
        root in _homes(theirs, package) - _homes(ours, package) and homes & _homes(ours, package)
        for ours, theirs in job["counterparts"]
    )


def _namesake(name: str, homes: frozenset[str], other_than: tuple[str, ...]) -> str | None:
    for file in (home + ending for home in sorted(homes) for ending in _endings(name)):
        if os.path.isfile(file) and os.path.realpath(file) not in map(os.path.realpath, other_than):
            return file
    return None


def _absolute_imports(file: str) -> set[str]:
    try:
        with open(file, "rb") as source:
            tree = ast.parse(source.read())
    except (OSError, SyntaxError):
        # Then it never ran, and the run says why.
        return set()
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.append(node.module)
    return {name.partition(".")[0] for name in names}
