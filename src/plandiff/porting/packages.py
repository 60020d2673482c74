"""Work out from an app's imports which extras it needs, and which of its packages move."""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib.metadata import Distribution
from itertools import accumulate
from pathlib import Path

from packaging.requirements import Requirement

from plandiff.environments import releases
from plandiff.environments.recipes import Recipe
from plandiff.environments.requirements import SDK, package_name
from plandiff.environments.type_checker import Script
from plandiff.environments.unpacked import unpack
from plandiff.errors import PlandiffError
from plandiff.porting.dependencies import Dependencies
from plandiff.porting.rewrites.pins import PinChanges
from plandiff.porting.values import SDK as SDK_MODULE
from plandiff.porting.verify.main import MovedPackage


def needs_of(scripts: Iterable[Script], release: str, site_packages: Path) -> PinChanges:
    """Return the SDK's pin, its extras and the further packages that some ported code needs.

    `site_packages` is a folder that holds that release of the SDK.
    """
    imported = _imported_by(scripts)
    additions = releases.needed_by_app(release, imported)
    return PinChanges({SDK: release}, _extras_for(imported, site_packages), additions)


def lost_packages(scripts: Mapping[Path, Script], dependencies: Dependencies) -> list[str]:
    """Return the packages that the code imports, and that only the old release brought along."""
    if dependencies.leftovers:
        return []
    imported = _modules_by_package(dependencies.old_versions, _imported_by(scripts.values()))
    return sorted(imported.keys() - dependencies.new_versions.keys() - {SDK})


def _imported_by(scripts: Iterable[Script]) -> set[str]:
    """Return the dotted name of all that some scripts import."""
    return {name for script in scripts if script.tree for name in _imports(ast.walk(script.tree))}


def _imports(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """Yield the dotted name of all that the absolute imports among some nodes import."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def _extras_for(imported: Iterable[str], site_packages: Path) -> set[str]:
    """Return the SDK's extras that install what the imported connectors import in turn."""
    pending = [name for name in imported if name.startswith(f"{SDK_MODULE}.connectors.")]
    seen = set(pending)
    read: set[Path] = set()
    for name in pending:
        for file in set(_files_run_by(name, site_packages)) - read:
            read.add(file)
            for other in set(_imports(ast.parse(file.read_bytes()).body)) - seen:
                seen.add(other)
                if other.startswith(f"{SDK_MODULE}.connectors."):
                    pending.append(other)

    (sdk,) = Distribution.discover(name=SDK, path=[str(site_packages)])
    installed = {package_name(line) for line in Recipe("modern").shipped_lock.splitlines()}
    packages_by_extra = defaultdict(set)
    for requirement in map(Requirement, sdk.requires or ()):
        if extra := re.search(r'extra == "(.*?)"', str(requirement.marker)):
            packages_by_extra[extra[1]].add(package_name(requirement.name))
    optional = set().union(*packages_by_extra.values()) - installed
    missing = set(_modules_by_package(optional, seen))
    extras = set()
    while missing:
        # The extra that supplies the most is taken, and of two such, the one that adds the least.
        best = max(
            sorted(packages_by_extra),
            key=lambda e: (len(packages_by_extra[e] & missing), -len(packages_by_extra[e])),
        )
        extras.add(best)
        missing -= packages_by_extra[best]
    return extras


def _files_run_by(name: str, site_packages: Path) -> Iterator[Path]:
    """Yield the files that importing a dotted name runs: its module's, and its packages'."""
    path = site_packages
    for part in name.split("."):
        path /= part
        if path.is_relative_to(site_packages / SDK_MODULE / "connectors"):
            yield from (
                file for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file()
            )


def _modules_by_package(packages: Iterable[str], imported: Iterable[str]) -> dict[str, str]:
    """Return the imported module of each package that provides one, going by the package's name."""
    modules = {
        module for name in imported for module in accumulate(name.split("."), "{}.{}".format)
    }
    by_name = {package_name(module): module for module in modules}
    found = {}
    for package in packages:
        plain_name = re.sub(r"^py(thon-)?|-(client|cpu|python)$", "", package)
        if module := by_name.get(package) or by_name.get(plain_name):
            found[package] = module
    return found


def moved_packages(
    old_release: str,
    scripts: Mapping[Path, Script],
    dependencies: Dependencies,
    note: Callable[[str], None],
) -> list[MovedPackage]:
    """Return the SDK, and then each package that the code imports and whose version changes.

    A package that cannot be fetched is left out, and `note` is told.
    """
    modern = dependencies.changes.versions.get(SDK, "")
    modern_folder = unpack(SDK, modern) if modern else None
    moved = [MovedPackage(SDK_MODULE, modern, unpack(SDK, old_release), modern_folder)]
    imported = _imported_by(scripts.values())
    for package, module in sorted(_modules_by_package(dependencies.old_versions, imported).items()):
        old, new = dependencies.old_versions[package], dependencies.new_versions.get(package)
        if package == SDK or old == new:
            continue
        try:
            moved.append(
                MovedPackage(
                    module,
                    f"{package} {new}",
                    unpack(package, old),
                    unpack(package, new) if new else None,
                )
            )
        except PlandiffError:
            note(
                f"{package} moves from {old} to {new or 'nothing'}. Its uses were not checked, "
                "since no wheel of it could be fetched"
            )
    return moved
