"""Work out, with uv, which of a service's pins have to move for the modern SDK to install."""

import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from plandiff.cases.paths import display_path
from plandiff.environments import declared, pins, releases
from plandiff.environments.installer import CommandError, Installer, open_installer
from plandiff.environments.recipes import Recipe
from plandiff.environments.requirements import SDK, Requirements, package_name
from plandiff.errors import UsageError
from plandiff.porting.changes import Leftover
from plandiff.porting.rewrites.pins import PinChanges, python_limits

_LONGEST_REASON = 400


@dataclass
class Dependencies:
    """Dependencies holds what a service installs before and after the port."""

    changes: PinChanges
    # This is each package's version before the port, as far as that is known, and after it.
    old_versions: dict[str, str] = field(default_factory=dict)
    new_versions: dict[str, str] = field(default_factory=dict)
    # This holds each declaration that names the SDK, with what it asks for after the port.
    ported: dict[Path, Requirements] = field(default_factory=dict)
    leftovers: list[Leftover] = field(default_factory=list)


def resolve_dependencies(
    files: Sequence[Path], old_release: str | None, changes: PinChanges, say: Callable[[str], None]
) -> Dependencies:
    """Resolve each of a service's declarations with the modern SDK, moving as few pins as possible.

    `changes` holds what the ported code needs, and gains the pins that move. A declaration that
    does not resolve is listed as a leftover.
    """
    result = Dependencies(changes)
    declarations = _read_declarations(files, result)
    own_versions = dict(result.old_versions)
    if old_release:
        result.old_versions = (
            _exact_versions(releases.dependencies(Version(old_release))) | own_versions
        )
    python = _python_for(files, changes.recipe, result.leftovers)
    shipped = _exact_versions(changes.recipe.shipped_lock.splitlines())
    resolved: set[Requirements] = set()
    for file, old in declarations.items():
        requirements = _ported(old, changes)
        is_shipped = not requirements.constraints and {*requirements.requested} <= {
            *changes.recipe.shipped_requirements
        }
        if requirements in resolved or is_shipped:
            continue
        say(f"resolving the packages of {display_path(file)}")
        with open_installer(threading.Event(), say) as installer:
            resolver = _Resolver(
                installer, requirements, file.parent, python, shipped, own_versions
            )
            try:
                versions, moved = resolver.with_fewest_moves()
            except CommandError as error:
                reason = " ".join(re.findall(r"[\w`(][^\n]*", str(error)))[:_LONGEST_REASON]
                advice = f"these packages do not resolve with the modern SDK; uv says: {reason}"
                result.leftovers.append(Leftover(file, 1, advice))
            else:
                changes.versions |= {name: versions[name] for name in moved}
                result.new_versions = versions | result.new_versions
        resolved.add(_ported(old, changes))
    result.new_versions = result.new_versions or shipped | own_versions | changes.versions
    result.ported = {file: _ported(old, changes) for file, old in declarations.items()}
    return result


def _read_declarations(files: Iterable[Path], result: Dependencies) -> dict[Path, Requirements]:
    """Return what each file that names the SDK asks for, and add exact versions to `result`."""
    declarations = {}
    for file in files:
        try:
            if file.name in pins.LOCK_FILES:
                result.old_versions = pins.locked_versions(file) | result.old_versions
            elif (requirements := pins.requirements_in(file)).sdk_lines:
                declarations[file] = requirements
                result.old_versions |= _exact_versions(
                    [*requirements.requested, *requirements.constraints]
                )
        except (UsageError, OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            result.leftovers.append(
                Leftover(
                    file, 1, f"its packages were not checked, since it cannot be read: {error}"
                )
            )
    return declarations


def _exact_versions(lines: Iterable[str]) -> dict[str, str]:
    """Return the version of each package that these lines pin. Of several, the oldest is taken."""
    found = (
        re.match(r"([\w.-]+)(?:\[.*?])?\s*==\s*(\d[\w.!+]*\w|\d)(?![\w.*])", line) for line in lines
    )
    versions = []
    for pin in filter(None, found):
        with suppress(ValueError):
            versions.append((Version(pin[2]), package_name(pin[1]), pin[2]))
    return {name: version for _, name, version in sorted(versions, reverse=True)}


def _ported(old: Requirements, changes: PinChanges) -> Requirements:
    """Return a declaration with the changes so far, and without the app's own package."""
    requested = [changes.apply(line) for line in old.requested if not declared.is_own_package(line)]
    constraints = map(PinChanges(changes.versions).apply, old.constraints)
    return Requirements((*requested, *changes.missing_from(requested)), tuple(constraints))


def _python_for(files: Iterable[Path], recipe: Recipe, leftovers: list[Leftover]) -> str:
    """Return the oldest Python that a service runs on after the port, or else the gate's own.

    A file that holds the service to a Python that is too old is added to `leftovers`.
    """
    minors = range(Version(recipe.oldest_python).minor, Version(recipe.usual_python).minor + 10)
    name, oldest = recipe.successor or "the modern SDK", []
    for file in files:
        with suppress(OSError, ValueError, InvalidSpecifier, AttributeError):
            for line, allowed in _python_limits_in(file, recipe):
                fitting = [
                    minor
                    for minor in minors
                    if any(allowed.filter([f"3.{minor}.0", f"3.{minor}.99"]))
                ]
                oldest += fitting[:1]
                if not fitting:
                    leftovers.append(
                        Leftover(
                            file,
                            line,
                            f"{name} needs Python {recipe.oldest_python} or later",
                        )
                    )
    return f"3.{min(oldest)}" if oldest else recipe.usual_python


def _python_limits_in(file: Path, recipe: Recipe) -> Iterator[tuple[int, SpecifierSet]]:
    """Yield each limit that a pyproject or a Dockerfile puts on Python, with its line if known."""
    if file.name == "pyproject.toml":
        yield from (
            (1, SpecifierSet(limit))
            for limit in python_limits(file.read_text("utf-8-sig"), recipe)
            if limit
        )
    elif pins.is_dockerfile(file):
        for number, line in enumerate(file.read_text("utf-8-sig", "replace").split("\n"), 1):
            if image := re.match(r"(?i)\s*FROM\s.*\bpython:(?:\S*?(?:-|python))??(3\.\d+)", line):
                yield number, SpecifierSet(f"=={image[1]}.*")


@dataclass
class _Resolver:
    """A _Resolver resolves one declaration, with the limits of chosen packages lifted."""

    installer: Installer
    requirements: Requirements
    folder: Path
    python: str
    # A package keeps the app's version if it can, and otherwise gets the one that the gate runs.
    shipped_versions: Mapping[str, str]
    own_versions: Mapping[str, str]

    def with_fewest_moves(self) -> tuple[dict[str, str], set[str]]:
        """Return every package's version, and the packages whose limits had to give way.

        Raise CommandError if the packages do not resolve even with no limits.
        """
        with suppress(CommandError):
            return self._compile(lifted=set()), set()
        lines = [*self.requirements.requested, *self.requirements.constraints]
        limited = [
            r for r in map(_parse, lines) if r and r.specifier and package_name(r.name) != SDK
        ]
        versions = self._compile({package_name(r.name) for r in limited}, prefers_own=True)
        moved = {
            name
            for r in limited
            if (name := package_name(r.name)) in versions
            and not r.specifier.contains(versions[name], prereleases=True)
        }
        # With every limit lifted, one package may have moved only to suit another's newest release.
        for name in sorted(moved):
            with suppress(CommandError):
                self._compile(moved - {name})
                moved.remove(name)
        return self._compile(moved), moved

    def _compile(self, lifted: Set[str], *, prefers_own: bool = False) -> dict[str, str]:
        """Return every package's version. Raise CommandError if there is no solution."""

        def write(name: str, lines: Iterable[str]) -> Path:
            return self.installer.write(
                name,
                *(_without_limit(line) if package_name(line) in lifted else line for line in lines),
            )

        own = {
            name: version
            for name, version in self.own_versions.items()
            if prefers_own or name not in lifted
        }
        preferred = {**self.shipped_versions, **own}
        # uv prefers the versions that are already in its output file.
        output = self.installer.write(
            "resolved.txt",
            *(f"{name}=={version}" for name, version in preferred.items() if version),
        )
        self.installer.uv(
            *("pip", "compile", "--no-header", "--no-annotate", "--only-binary=av"),
            write("requirements.in", self.requirements.requested),
            f"--constraints={write('constraints.in', self.requirements.constraints)}",
            *(
                f"--python={sys.executable}",
                f"--python-version={self.python}",
                f"--output-file={output}",
            ),
            cwd=self.folder,
        )
        return _exact_versions(output.read_text(encoding="utf-8").splitlines())


def _parse(line: str) -> Requirement | None:
    """Return a line as a requirement, or None if it is an option or a path."""
    try:
        return Requirement(line)
    except InvalidRequirement:
        return None


def _without_limit(line: str) -> str:
    """Return a requirement's line without its versions."""
    if requirement := _parse(line):
        requirement.specifier = SpecifierSet()
    return str(requirement or line)
