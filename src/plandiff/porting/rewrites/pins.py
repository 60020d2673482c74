"""Pins

The SDK's pin moves to the modern release, in requirements and constraints files, pyproject.toml and
the `pip install` lines of a notebook or a Dockerfile. Another pin moves only if it would conflict.
`requires-python` is raised to what the SDK needs, and so are added: a connector's extra, and what
the SDK needs but does not declare.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import tomlkit
from packaging.requirements import InvalidRequirement, Requirement

from plandiff.environments import declared
from plandiff.environments.recipes import Recipe
from plandiff.environments.requirements import SDK, package_name
from plandiff.porting.saved import SavedFile

_REQUIREMENT = re.compile(
    r"(?P<name>[A-Za-z][\w.-]*)(?P<extras>\[[^]]*])?(?P<rule>\s*[=<>~!]=?=?[^;#\\\"']*[\w*])?(?=\s*(?:[;#\\]|--|$))"
)
_PYTHON_LOWER_BOUND = re.compile(r"(>=?|\^|~=)\s*3\.(\d+)(?:\.\d+)?")


@dataclass
class PinChanges:
    """PinChanges holds what has to change wherever a service's packages are declared."""

    # This is the new version of each package that moves, which the SDK does unless it is replaced.
    versions: dict[str, str]
    # These are the SDK's extras that the ported code needs.
    extras: set[str] = field(default_factory=set)
    # These requirements are put beside the SDK's, where their package is not named yet.
    additions: list[str] = field(default_factory=list)
    # This is the shipped environment whose Python and versions the service is to be like.
    recipe: Recipe = field(default_factory=lambda: Recipe("modern"))

    @property
    def main_pin(self) -> str:
        """Return the requirement that takes the place of the SDK's old one."""
        is_replaced = self.recipe.successor
        return self.recipe.successor_pins[0] if is_replaced else f"{SDK}=={self.versions[SDK]}"

    def apply(self, line: str) -> str:
        """Return a line in pip's format with its new version, or unchanged if it allows that."""
        match = _REQUIREMENT.match(line)
        if match and self.recipe.successor and package_name(line) == SDK:
            return self.main_pin + line[match.end() :]
        version = self.versions.get(package_name(line))
        if match is None or version is None:
            return line
        with suppress(InvalidRequirement):
            requirement, extras = Requirement(match[0]), match["extras"] or ""
            if package_name(line) != SDK and requirement.specifier.contains(
                version, prereleases=True
            ):
                return line
            if package_name(line) == SDK and not self.extras <= requirement.extras:
                extras = f"[{','.join(sorted(self.extras | requirement.extras))}]"
            return f"{match['name']}{extras}=={version}{line[match.end() :]}"
        return line

    def missing_from(self, lines: Iterable[str]) -> list[str]:
        """Return the additions whose packages none of these lines names."""
        names = set(map(package_name, lines))
        return [line for line in self.additions if package_name(line) not in names]


def port_requirements(saved: SavedFile, changes: PinChanges, *, is_constraints: bool) -> bytes:
    """Return a requirements file's content with its pins moved.

    Raise ValueError if a pin must move and the file has hashes, which would no longer match.
    """
    lines = saved.text.split("\n")
    additions, main_pin = changes.missing_from(lines), changes.main_pin
    if is_constraints:
        # pip allows no extras among constraints, and they install nothing.
        changes, additions = PinChanges(changes.versions), []
    new_lines = []
    for index, line in enumerate(lines):
        new_lines.append(changes.apply(line))
        if package_name(line) == SDK:
            # pip-compile explains each line in indented comments below it.
            is_annotated = lines[index + 1 : index + 2] and lines[index + 1].startswith("    #")
            position = len(new_lines) - 1 if is_annotated else len(new_lines)
            new_lines[position:position], additions = additions, []
    text = "\n".join(new_lines)
    if text != saved.text and "--hash" in text:
        raise ValueError(f"it has hashes; compile it again for {main_pin}")
    return saved.with_text(text)


def port_pyproject(saved: SavedFile, changes: PinChanges) -> bytes:
    """Return a pyproject.toml's content with new pins. Raise ValueError if it is malformed."""
    document: Any = tomlkit.parse(saved.text)
    for dependencies in declared.dependency_lists(document, with_groups=True):
        lines = [line for line in dependencies if isinstance(line, str)]
        for index, line in enumerate([*dependencies]):
            if isinstance(line, str) and changes.apply(line) != line:
                dependencies[index] = changes.apply(line)
        if SDK in map(package_name, lines):
            dependencies.extend(changes.missing_from(lines))
    for table in declared.poetry_tables(document, with_groups=True):
        _port_poetry_table(table, changes)
    for table, key in _python_limits(document):
        if (raised := _raise_python(table[key], changes.recipe)) != table[key]:
            table[key] = raised
    return saved.with_text(tomlkit.dumps(document))


def _port_poetry_table(dependencies: Any, changes: PinChanges) -> None:
    """Move the versions in one of Poetry's tables of dependencies, in place."""
    for name, rule in [*dependencies.items()]:
        line = declared.poetry_requirement(name, rule)
        if changes.apply(line) == line or package_name(name) not in changes.versions:
            continue
        version, extras = (
            changes.versions[package_name(name)],
            Requirement(changes.apply(line)).extras,
        )
        old_version = str(rule.get("version", "") if isinstance(rule, dict) else rule)
        if package_name(name) != SDK and old_version.startswith(("^", "~", ">")):
            version = f"^{version}"
        if not (extras or isinstance(rule, dict)):
            dependencies[name] = version
            continue
        if not isinstance(rule, dict):
            dependencies[name] = tomlkit.inline_table()
        dependencies[name]["version"] = version
        if extras != Requirement(line).extras:
            dependencies[name]["extras"] = sorted(extras)
    if SDK in map(package_name, dependencies):
        additions = changes.missing_from(dependencies)
        if changes.recipe.successor:
            del dependencies[next(name for name in dependencies if package_name(name) == SDK)]
            additions.insert(0, changes.main_pin)
        for addition in map(Requirement, additions):
            dependencies[addition.name] = str(addition.specifier).removeprefix("==") or "*"


def _python_limits(tables: Any) -> Iterator[tuple[Any, str]]:
    """Yield each table of a pyproject that limits Python's version, with the limit's key."""
    (poetry,) = declared.poetry_tables(tables, with_groups=False)
    for table, key in (tables.get("project", {}), "requires-python"), (poetry, "python"):
        if isinstance(table.get(key), str):
            yield table, key


def python_limits(pyproject_text: str, recipe: Recipe) -> list[str]:
    """Return a pyproject's limits on Python as they are after the port, in pip's format."""
    limits = (
        _raise_python(table[key], recipe)
        for table, key in _python_limits(tomlkit.parse(pyproject_text))
    )
    return [
        limit if limit.startswith("~=") else declared.poetry_requirement("", limit)
        for limit in limits
    ]


def _raise_python(limit: str, recipe: Recipe) -> str:
    """Return a limit on Python's version whose lower bound is no lower than an environment's."""
    oldest = recipe.oldest_python

    def raised(bound: re.Match[str]) -> str:
        if int(bound[2]) >= int(oldest.partition(".")[2]):
            return bound[0]
        return f"{'>=' if bound[1] == '>' else bound[1]}{oldest}"

    return _PYTHON_LOWER_BOUND.sub(raised, limit)


def port_pip_commands(text: str, changes: PinChanges) -> str:
    """Return a notebook's cell or a Dockerfile with new pins in its `pip install` commands."""
    additions = changes.missing_from(declared.pip_words(text))

    def port_word(word: re.Match[str]) -> str:
        quote, old = word[1], word[2]
        words = [changes.apply(old), *(additions if package_name(old) == SDK else ())]
        if words == [old]:
            return word[0]
        # A shell would take `>` for a redirection, and `[` for a pattern.
        return " ".join(
            f'"{each}"' if re.search(r"[<>[]", each) else f"{quote}{each}{quote}" for each in words
        )

    def port_command(command: re.Match[str]) -> str:
        arguments = re.sub(r"""(?<!\S)(["']?)([A-Za-z][^\s"']*)\1""", port_word, command[1])
        return text[command.start() : command.start(1)] + arguments

    return declared.PIP_INSTALL.sub(port_command, text)
