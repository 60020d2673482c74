"""Pins

The SDK's pin moves to the modern release, in requirements files, pyproject.toml and a notebook's
`%pip` lines. An older pin of a package that the SDK needs moves to the version that the gate runs.
"""

import re
from functools import cache
from pathlib import Path
from typing import Any

import tomlkit
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from plandiff.environments.recipes import Recipe
from plandiff.environments.requirements import SDK, package_name
from plandiff.porting.saved import SavedFile

_REQUIREMENT = re.compile(
    r"(?P<name>[A-Za-z][\w.-]*(\[[^]]*])?)(?P<rule>\s*[=<>~!]=?=?[^;#\\\"']*[\w*])"
)
# These files may pin the SDK, but only their own tool or the user can update them.
_FILES_NOT_REWRITTEN = (
    "poetry.lock",
    "uv.lock",
    "pdm.lock",
    "Pipfile",
    "setup.py",
    "setup.cfg",
    "environment.yml",
)
_SDK_PIN_IN_ANY_FORMAT = re.compile(r"semantic.kernel\W+(?:version\W+)?(\d+\.\d+\.\d+)")
_PIP_INSTALL_LINE = re.compile(r"(?m)^.*[%!].*\bpip3? install .*$")


@cache
def _locked_versions() -> dict[str, str]:
    """Return each package's version in the lock of the modern environment.

    Where the lock has a version for each Python, the oldest is taken.
    """
    pins = re.findall(r"(?m)^([\w.-]+)==(\S+)", Recipe("modern").shipped_lock)
    return dict(sorted(pins, key=lambda pin: Version(pin[1]), reverse=True))


def _version_to_pin(name: str, specifiers: SpecifierSet) -> str | None:
    """Return the locked version that a requirement must move to, or None if it can stay.

    A requirement moves if it allows only earlier versions. The SDK's also moves if it merely
    allows earlier ones. A package that the modern lock lacks always stays.
    """
    locked = _locked_versions().get(package_name(name))
    if locked is None:
        return None
    lower_bounds = (s.version for s in specifiers if s.operator in ("==", ">=", ">", "~="))
    is_recent_enough = any(Version(bound.rstrip(".*")) >= Version(locked) for bound in lower_bounds)
    needs_pin = not specifiers.contains(locked, prereleases=True) or package_name(name) == SDK
    return locked if needs_pin and not is_recent_enough else None


def _repin(line: str) -> str:
    """Return a requirement's line with the locked version if it must move, or else unchanged."""
    match = _REQUIREMENT.match(line)
    if match is None:
        return line
    try:
        version = _version_to_pin(match["name"], Requirement(match[0]).specifier)
    except InvalidRequirement:
        return line
    return f"{match['name']}=={version}{line[match.end() :]}" if version else line


def port_requirements(saved: SavedFile) -> bytes:
    """Return a requirements file's content with its pins moved, if the file names the SDK.

    Raise ValueError if a pin must move and the file has hashes, which would no longer match.
    """
    lines = saved.text.split("\n")
    if SDK not in map(package_name, lines):
        return saved.content
    text = "\n".join(map(_repin, lines))
    if text != saved.text and "--hash" in text:
        raise ValueError(f"it has hashes; compile it again for {SDK}=={_locked_versions()[SDK]}")
    return saved.with_text(text)


def port_pyproject(saved: SavedFile) -> bytes:
    """Return a pyproject.toml's content with new pins in each dependency list that names the SDK.

    Raise ValueError if the file is malformed.
    """
    document: Any = tomlkit.parse(saved.text)
    project, poetry = document.get("project", {}), document.get("tool", {}).get("poetry", {})
    extras = project.get("optional-dependencies", {}).values()
    for dependencies in (project.get("dependencies", []), *extras):
        if SDK in map(package_name, dependencies):
            for index, line in enumerate([*dependencies]):
                if (new_line := _repin(line)) != line:
                    dependencies[index] = new_line
    poetry_dependencies = poetry.get("dependencies", {})
    if SDK in map(package_name, poetry_dependencies):
        _repin_poetry_table(poetry_dependencies)
    return saved.with_text(tomlkit.dumps(document))


def _repin_poetry_table(dependencies: Any) -> None:
    """Move the versions in Poetry's table of dependencies, in place."""
    for name, constraint in [*dependencies.items()]:
        table, key = (
            (constraint, "version") if isinstance(constraint, dict) else (dependencies, name)
        )
        # Poetry's ranges end below the next major version, so each is judged by its lower bound.
        lower_bound = re.fullmatch(r"[\^~=]*(\d[\w.]*\w)", str(table.get(key, "")))
        if lower_bound and (version := _version_to_pin(name, SpecifierSet(f"=={lower_bound[1]}"))):
            table[key] = version if package_name(name) == SDK else f"^{version}"


def needs_manual_update(file: Path) -> bool:
    """Check whether a file that is never rewritten, such as a lock file, pins an old SDK."""
    if file.name not in _FILES_NOT_REWRITTEN:
        return False
    versions = _SDK_PIN_IN_ANY_FORMAT.findall(file.read_text("utf-8", "replace"))
    return any(_version_to_pin(SDK, SpecifierSet(f"=={version}")) for version in versions)


def port_notebook_cell(text: str) -> str:
    """Return a cell with new pins in its `pip install` lines, if the cell names the SDK."""

    def repin_words(line: re.Match[str]) -> str:
        return re.sub(r"(?<=[\s\"'])[A-Za-z][^\s\"']*", lambda word: _repin(word[0]), line[0])

    return _PIP_INSTALL_LINE.sub(repin_words, text) if SDK in text.replace("_", "-") else text
