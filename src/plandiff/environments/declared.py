"""Read the SDK release and packages that an app declares in its project files or notebook."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plandiff.cases.project import SideSettings
from plandiff.environments.requirements import (
    SDK,
    Requirements,
    gather_requirements,
    package_name,
    published_as,
    read_text,
)
from plandiff.errors import UsageError

_LOCK_FILES = ("poetry.lock", "uv.lock", "pdm.lock")
_PIP_INSTALL_LINE = re.compile(r"(?m)^\s*[%!].*?\bpip3? install (.*)")
_VERSION = re.compile(r"\d[\w.]*\w|\d")


@dataclass(frozen=True)
class DeclaredDependencies:
    """`DeclaredDependencies` holds the dependencies that one of an app's files declares."""

    source: Path
    # The SDK release, or None if the file does not pin exactly one.
    sdk: str | None
    # The requirements in pip's format. The SDK's line is included only if it has extras or no pin.
    packages: tuple[str, ...]


def in_folder(folder: Path) -> DeclaredDependencies | None:
    """Return what a folder's requirements.txt or pyproject.toml declares, or None if nothing.

    If there are both, the first that names the SDK is used, or else requirements.txt.
    """
    candidates = []
    if (file := folder / "requirements.txt").is_file():
        candidates.append(
            (file, gather_requirements(SideSettings(requirements_file=file), folder).requested)
        )
    if (file := folder / "pyproject.toml").is_file():
        candidates.append((file, _pyproject_requirements(_read_toml(file))))
    if not candidates:
        return None
    naming_sdk = [(file, lines) for file, lines in candidates if Requirements(lines).sdk_lines]
    source, lines = (naming_sdk or candidates)[0]
    return _build_declaration(source, lines, _locked_sdk(source)) if lines else None


def in_cells(notebook: Path, sources: list[str]) -> DeclaredDependencies | None:
    """Return what a notebook's `pip install` lines declare, or None if they do not name the SDK."""
    lines = [line.partition(" #")[0] for line in _PIP_INSTALL_LINE.findall("\n".join(sources))]
    words = [word.strip("'\"") for line in lines for word in line.split()]
    # Options, paths, shell variables and requirements files are not packages.
    packages = tuple(word for word in words if re.fullmatch(r"\w[^/$]*(?<!\.txt)", word))
    return (
        _build_declaration(notebook, packages, None) if Requirements(packages).sdk_lines else None
    )


def _build_declaration(
    source: Path, lines: tuple[str, ...], locked_sdk: str | None
) -> DeclaredDependencies:
    """Return the SDK release and the packages that requirement lines declare.

    The release is `locked_sdk`, or else the version that the lines pin, or else None. The SDK's
    line stays among the packages if it has extras, or if no release was found. A line that installs
    the app itself, such as `-e .`, is dropped.
    """
    # A line such as `-e .` is dropped, since the app's own package is run from its folder.
    requirements = Requirements(
        tuple(line for line in lines if not re.fullmatch(r"(-e\s*)?\./?(\[.*])?", line))
    )
    pins = (re.search(r"===?\s*([\w.+!-]+)\s*(;|$)", line) for line in requirements.sdk_lines)
    sdk = locked_sdk or next((pin[1] for pin in pins if pin), None)
    has_extras = any("[" in line for line in requirements.sdk_lines)
    packages = (
        requirements.without_sdk.requested if sdk and not has_extras else requirements.requested
    )
    return DeclaredDependencies(source, published_as(sdk) if sdk else None, packages)


def _pyproject_requirements(tables: dict[str, Any]) -> tuple[str, ...]:
    """Return a pyproject's dependencies, standard and Poetry's, as lines in pip's format.

    Standard lines are kept as they are. A Poetry dependency keeps its extras and an exact version,
    but loses a range. Only the SDK's range is kept, as a pin on its first version, which is
    normally the lower bound. Poetry's `python` entry is left out.
    """
    lines = [*tables.get("project", {}).get("dependencies", ())]
    for name, rule in tables.get("tool", {}).get("poetry", {}).get("dependencies", {}).items():
        constraint = str(rule.get("version", "") if isinstance(rule, dict) else rule)
        extras = ",".join(rule.get("extras", ())) if isinstance(rule, dict) else ""
        # pip cannot read Poetry's ranges, so they are dropped. The SDK alone is pinned to its lower
        # bound, which is the release that the app began on.
        version = _VERSION.search(constraint)
        is_pinned = version and (version[0] == constraint.lstrip("= ") or package_name(name) == SDK)
        pin = f"=={version[0]}" if version and is_pinned else ""
        if name != "python":
            lines.append(f"{name}[{extras}]{pin}" if extras else f"{name}{pin}")
    return tuple(lines)


def _locked_sdk(source: Path) -> str | None:
    """Return the SDK release in a Poetry, uv or PDM lock beside a pyproject.toml, or None."""
    if source.suffix != ".toml":
        return None
    for name in _LOCK_FILES:
        lock_file = source.with_name(name)
        if not lock_file.is_file():
            continue
        for package in _read_toml(lock_file).get("package", ()):
            if package_name(package.get("name", "")) == SDK:
                version: str = package["version"]
                return version
    return None


def _read_toml(file: Path) -> dict[str, Any]:
    """Parse a TOML file, or raise UsageError if it is unreadable or invalid."""
    try:
        return tomllib.loads(read_text(file))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{file} is not valid TOML: {error}") from error
