"""The SDK and the packages that an app declares, in the files that apps use for it."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plandiff.cases.project import SideSettings
from plandiff.environments.requirements import (
    SDK,
    Requirements,
    gather,
    package_name,
    published_as,
    read_text,
)
from plandiff.errors import UsageError

_LOCKS = ("poetry.lock", "uv.lock", "pdm.lock")
_INSTALL = re.compile(r"(?m)^\s*[%!].*?\bpip3? install (.*)")
_VERSION = re.compile(r"\d[\w.]*\w|\d")


@dataclass(frozen=True)
class Declared:
    source: Path
    # None if it names no one release.
    sdk: str | None
    # In pip's format. The SDK's own line is among them only if it is no pin.
    packages: tuple[str, ...]


def in_folder(folder: Path) -> Declared | None:
    """The file that names the SDK is preferred."""
    found = []
    if (file := folder / "requirements.txt").is_file():
        found.append((file, gather(SideSettings(requirements_file=file), folder).wanted))
    if (file := folder / "pyproject.toml").is_file():
        found.append((file, _in_pyproject(_toml(file))))
    found.sort(key=lambda pair: not Requirements(pair[1]).sdk_lines)
    return _declared(*found[0], _locked_sdk(found[0][0])) if found and found[0][1] else None


def in_cells(notebook: Path, sources: list[str]) -> Declared | None:
    lines = [line.partition(" #")[0] for line in _INSTALL.findall("\n".join(sources))]
    words = [word.strip("'\"") for line in lines for word in line.split()]
    wanted = tuple(word for word in words if re.fullmatch(r"\w[^/$]*(?<!\.txt)", word))
    return _declared(notebook, wanted, None) if Requirements(wanted).sdk_lines else None


def _declared(source: Path, wanted: tuple[str, ...], locked: str | None) -> Declared:
    # The app's own package is run from its folder.
    asked = Requirements(tuple(w for w in wanted if not re.fullmatch(r"(-e\s*)?\./?(\[.*])?", w)))
    pins = (re.search(r"===?\s*([\w.+!-]+)\s*(;|$)", line) for line in asked.sdk_lines)
    sdk = locked or next((pin[1] for pin in pins if pin), None)
    has_extras = any("[" in line for line in asked.sdk_lines)
    packages = asked.without_sdk.wanted if sdk and not has_extras else asked.wanted
    return Declared(source, sdk and published_as(sdk), packages)


def _in_pyproject(tables: dict[str, Any]) -> tuple[str, ...]:
    lines = [*tables.get("project", {}).get("dependencies", ())]
    for name, rule in tables.get("tool", {}).get("poetry", {}).get("dependencies", {}).items():
        text = str(rule.get("version", "") if isinstance(rule, dict) else rule)
        extras = ",".join(rule.get("extras", ())) if isinstance(rule, dict) else ""
        # Poetry's ranges are no pip's. The SDK's lower bound is the release that the app began on.
        version = _VERSION.search(text)
        is_pinned = version and (version[0] == text.lstrip("= ") or package_name(name) == SDK)
        pin = f"=={version[0]}" if version and is_pinned else ""
        lines += [f"{name}{extras and f'[{extras}]'}{pin}"] * (name != "python")
    return tuple(lines)


def _locked_sdk(source: Path) -> str | None:
    files = [source.with_name(name) for name in _LOCKS if source.suffix == ".toml"]
    locks = (_toml(file) for file in files if file.is_file())
    packages = (package for lock in locks for package in lock.get("package", ()))
    return next((p["version"] for p in packages if package_name(p.get("name", "")) == SDK), None)


def _toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(file))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{file} is not valid TOML: {error}") from error
