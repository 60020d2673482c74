"""Read the packages that an app declares in its project files or in a notebook."""

import re
import tomllib
from pathlib import Path
from typing import Any

from plandiff.cases.project import SideSettings
from plandiff.environments.requirements import (
    SDK,
    Requirements,
    gather_requirements,
    package_name,
    read_text,
)
from plandiff.errors import UsageError

# This finds the arguments of `pip install` in a notebook's cell or in a Dockerfile.
PIP_INSTALL = re.compile(
    r"(?m)^(?:\s*(?:[%!]|RUN\b|&&).*?|\s+)\bpip3? install ((?:[^\n&;\\]|\\\r?\n)*)"
)
_POETRY_RANGE = re.compile(r"([\^~])\s*(\d+(?:\.\d+)*)([\w.]*)")


def in_folder(folder: Path) -> tuple[str, ...]:
    """Return the packages of a folder's requirements.txt or pyproject.toml, in pip's format.

    If there are both, the first that names the SDK is used, or else requirements.txt.
    """
    candidates = []
    if (file := folder / "requirements.txt").is_file():
        candidates.append(
            gather_requirements(SideSettings(requirements_file=file), folder).requested
        )
    if (file := folder / "pyproject.toml").is_file():
        candidates.append(pyproject_requirements(read_toml(file)))
    naming_sdk = [lines for lines in candidates if Requirements(lines).sdk_lines]
    # The app's own package is run from its folder.
    lines = next(iter(naming_sdk or candidates), ())
    return tuple(line for line in lines if not is_own_package(line))


def is_own_package(line: str) -> bool:
    """Check whether a line in pip's format installs the app itself, as `-e .` does."""
    return bool(re.fullmatch(r"(-e\s*)?\./?(\[.*])?", line))


def pip_words(code: str) -> tuple[str, ...]:
    """Return the packages that the `pip install` commands of a notebook or a Dockerfile name."""
    lines = [line.partition(" #")[0] for line in PIP_INSTALL.findall(code)]
    words = [word.strip("'\"") for line in lines for word in line.split()]
    # Options, paths, shell variables and requirements files are not packages.
    return tuple(word for word in words if re.fullmatch(r"\w[^/$]*(?<!\.txt)", word))


def without_sdk_version(lines: tuple[str, ...]) -> tuple[str, ...]:
    """Return requirement lines without the SDK's, unless that asks for extras."""
    return tuple(line for line in lines if package_name(line) != SDK or "[" in line)


def pyproject_requirements(tables: dict[str, Any], *, with_groups: bool = False) -> tuple[str, ...]:
    """Return a pyproject's dependencies, standard and Poetry's, as lines in pip's format.

    `with_groups` adds the optional dependencies and the dependency groups.
    """
    lines = [
        line
        for group in dependency_lists(tables, with_groups)
        for line in group
        if isinstance(line, str)
    ]
    for table in poetry_tables(tables, with_groups):
        lines += [
            poetry_requirement(name, rule) for name, rule in table.items() if name != "python"
        ]
    return tuple(lines)


def dependency_lists(tables: Any, with_groups: bool) -> list[Any]:
    """Return a pyproject's standard lists of dependencies, with the main one first."""
    project = tables.get("project", {})
    groups = [
        *project.get("optional-dependencies", {}).values(),
        *tables.get("dependency-groups", {}).values(),
    ]
    return [project.get("dependencies", []), *(groups if with_groups else ())]


def poetry_tables(tables: Any, with_groups: bool) -> list[Any]:
    """Return Poetry's tables of dependencies, with the main one first."""
    poetry = tables.get("tool", {}).get("poetry", {})
    groups = [group.get("dependencies", {}) for group in poetry.get("group", {}).values()]
    return [poetry.get("dependencies", {}), *(groups if with_groups else ())]


def poetry_requirement(name: str, rule: Any) -> str:
    """Return one of Poetry's dependencies in pip's format. What pip cannot say is left open."""
    extras = ",".join(rule.get("extras", ())) if isinstance(rule, dict) else ""
    constraint = str(rule.get("version", "") if isinstance(rule, dict) else rule).strip()
    specifier = ""
    if found := _POETRY_RANGE.fullmatch(constraint):
        numbers = [int(number) for number in found[2].split(".")]
        # `^` holds the first number that is not zero, and `~` holds the minor version.
        first_nonzero = next((i for i, number in enumerate(numbers) if number), len(numbers) - 1)
        held = first_nonzero if found[1] == "^" else min(1, len(numbers) - 1)
        limit = ".".join(map(str, [*numbers[:held], numbers[held] + 1]))
        specifier = f">={found[2]}{found[3]},<{limit}"
    elif re.fullmatch(r"\d[\w.*]*", constraint):
        specifier = f"=={constraint}"
    elif re.fullmatch(r"([=<>!~]=?\s*\d[\w.*]*,?\s*)+", constraint):
        specifier = constraint.replace(" ", "")
    return f"{name}[{extras}]{specifier}" if extras else f"{name}{specifier}"


def read_toml(file: Path) -> dict[str, Any]:
    """Parse a TOML file, or raise UsageError if it is unreadable or invalid."""
    try:
        return tomllib.loads(read_text(file))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{file} is not valid TOML: {error}") from error
