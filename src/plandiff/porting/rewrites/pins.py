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
from plandiff.porting.saved import Saved

_REQUIREMENT = re.compile(
    r"(?P<name>[A-Za-z][\w.-]*(\[[^]]*])?)(?P<rule>\s*[=<>~!]=?=?[^;#\\\"']*[\w*])"
)
_NOT_OURS = (
    "poetry.lock",
    "uv.lock",
    "pdm.lock",
    "Pipfile",
    "setup.py",
    "setup.cfg",
    "environment.yml",
)
_ANY_PIN = re.compile(r"semantic.kernel\W+(?:version\W+)?(\d+\.\d+\.\d+)")
_INSTALL = re.compile(r"(?m)^.*[%!].*\bpip3? install .*$")


@cache
def _tested() -> dict[str, str]:
    """The modern lock's versions. Where it has one for each Python, the oldest."""
    pins = re.findall(r"(?m)^([\w.-]+)==(\S+)", Recipe("modern").shipped_lock)
    return dict(sorted(pins, key=lambda pin: Version(pin[1]), reverse=True))


def _needed(name: str, rule: SpecifierSet) -> str | None:
    """The version to pin, if this rule allows only earlier ones, or is the SDK's and loose."""
    if (tested := _tested().get(package_name(name))) is None:
        return None
    is_later = any(
        s.operator in ("==", ">=", ">", "~=") and Version(s.version.rstrip(".*")) >= Version(tested)
        for s in rule
    )
    is_too_early = not rule.contains(tested, prereleases=True) or package_name(name) == SDK
    return tested if is_too_early and not is_later else None


def _repinned(line: str) -> str:
    found = _REQUIREMENT.match(line)
    try:
        version = found and _needed(found["name"], Requirement(found[0]).specifier)
    except InvalidRequirement:
        return line
    return f"{found['name']}=={version}{line[found.end() :]}" if found and version else line


def requirements(saved: Saved) -> bytes:
    """Raises ValueError if it has hashes to renew."""
    lines = saved.text.split("\n")
    if SDK not in map(package_name, lines):
        return saved.content
    text = "\n".join(map(_repinned, lines))
    if text != saved.text and "--hash" in text:
        raise ValueError(f"it has hashes; compile it again for {SDK}=={_tested()[SDK]}")
    return saved.with_text(text)


def pyproject(saved: Saved) -> bytes:
    """Raises ValueError if it is malformed."""
    document: Any = tomlkit.parse(saved.text)
    project, poetry = document.get("project", {}), document.get("tool", {}).get("poetry", {})
    for listed in (
        project.get("dependencies", []),
        *project.get("optional-dependencies", {}).values(),
    ):
        for index, line in enumerate([*listed]) if SDK in map(package_name, listed) else ():
            if (new := _repinned(line)) != line:
                listed[index] = new
    table = poetry.get("dependencies", {})
    for name, rule in [*table.items()] if SDK in map(package_name, table) else ():
        holder, key = (rule, "version") if isinstance(rule, dict) else (table, name)
        # Its ranges end below the next major version.
        least = re.fullmatch(r"[\^~=]*(\d[\w.]*\w)", str(holder.get(key, "")))
        if least and (version := _needed(name, SpecifierSet(f"=={least[1]}"))):
            holder[key] = version if package_name(name) == SDK else f"^{version}"
    return saved.with_text(tomlkit.dumps(document))


def is_left_behind(file: Path) -> bool:
    """Whether it pins an old SDK, and is for its own tool or the user to renew."""
    pins = _ANY_PIN.findall(file.read_text("utf-8", "replace")) if file.name in _NOT_OURS else []
    return any(_needed(SDK, SpecifierSet(f"=={version}")) for version in pins)


def in_a_cell(text: str) -> str:
    def repinned(line: re.Match[str]) -> str:
        return re.sub(r"(?<=[\s\"'])[A-Za-z][^\s\"']*", lambda word: _repinned(word[0]), line[0])

    return _INSTALL.sub(repinned, text) if SDK in text.replace("_", "-") else text
