"""Find which releases of the SDK an app's own files allow, in whatever file they say so."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from plandiff.cases.project import SideSettings
from plandiff.environments import declared
from plandiff.environments.requirements import (
    SDK,
    Requirements,
    gather_requirements,
    package_name,
    published_as,
)
from plandiff.errors import UsageError

LOCK_FILES = ("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock")
_REQUIREMENTS_FILE = re.compile(r"(?i).*(requirements|constraints).*\.(txt|in)")
# These files name their packages inside other text.
_OTHER_FILE = re.compile(r"(?i)pipfile|setup\.(py|cfg)|environment\.ya?ml")
_DOCKERFILE = re.compile(r"(?i)(.*\.)?(docker|container)file(\.(?!py$|md$).*)?")
_SDK_IN_TEXT = re.compile(
    r"""(?i)(?<![\w/.-])(?<!from )(?<!import )semantic[-_]kernel(?:\[[^]]*])?"""
    r"""(?:\s*=\s*(?:{\s*version\s*=\s*)?["'])?\s*((?:[=<>~!]=?=?\s*\d[\w.*]*,?\s*)*)(?=["'\s\\]|$)"""
)


class Pin(NamedTuple):
    """A Pin holds the releases of the SDK that one file allows. An empty set allows them all."""

    source: Path
    allowed: SpecifierSet

    @property
    def release(self) -> str | None:
        """Return the one release that the pin names, or None if it is a range."""
        exact = (
            s.version for s in self.allowed if s.operator in ("==", "===") and "*" not in s.version
        )
        return next(exact, None)


def is_requirements_file(file: Path) -> bool:
    """Check whether a file's name, or its folder's, says that it is in pip's format."""
    in_own_folder = file.parent.name == "requirements" and file.suffix in (".txt", ".in")
    return in_own_folder or bool(_REQUIREMENTS_FILE.fullmatch(file.name))


def is_other_declaration(file: Path) -> bool:
    """Check whether a file may name packages among other text, as a Dockerfile or setup.py does."""
    return bool(_OTHER_FILE.fullmatch(file.name)) or is_dockerfile(file)


def is_dockerfile(file: Path) -> bool:
    return bool(_DOCKERFILE.fullmatch(file.name))


def is_declaration(file: Path) -> bool:
    """Check whether a file's name says that it may list a project's packages."""
    is_structured = file.name in (*LOCK_FILES, "pyproject.toml")
    return is_structured or is_requirements_file(file) or is_other_declaration(file)


def folder_declared_by(file: Path) -> Path:
    """Return the folder whose packages a declaration lists."""
    return file.parent.parent if file.parent.name == "requirements" else file.parent


def declaration_files(folder: Path) -> list[Path]:
    """Return the files that may list a folder's packages, with the most telling first."""
    try:
        files = sorted(
            file for file in (*folder.iterdir(), *folder.glob("requirements/*")) if file.is_file()
        )
    except OSError:
        return []
    requirements = sorted(
        filter(is_requirements_file, files), key=lambda file: file.name != "requirements.txt"
    )
    structured = [
        folder / name for name in (*LOCK_FILES, "pyproject.toml") if folder / name in files
    ]
    return [*requirements, *structured, *filter(is_other_declaration, files)]


def pin_in_folder(folder: Path) -> Pin | None:
    """Return the first exact pin among a folder's files, or else the first range, or else None."""
    pins = [pin for file in declaration_files(folder) if (pin := pin_in_file(file))]
    ranked = [*(pin for pin in pins if pin.release), *(pin for pin in pins if pin.allowed), *pins]
    return ranked[0] if ranked else None


def pin_in_file(file: Path) -> Pin | None:
    """Return what a file says of the SDK, or None if it does not name it or cannot be read."""
    specifiers = []
    with suppress(UsageError, OSError, ValueError, LookupError, TypeError, AttributeError):
        specifiers = list(_specifiers_in(file))
    allowed = SpecifierSet(prereleases=True)
    for text in specifiers:
        with suppress(InvalidSpecifier):
            allowed &= ",".join(
                f"{s.operator}{published_as(s.version)}" for s in SpecifierSet(text)
            )
    return Pin(file, allowed) if specifiers else None


def _specifiers_in(file: Path) -> Iterator[str]:
    """Yield the specifier of each place in a file that names the SDK, which may be ""."""
    if file.name in LOCK_FILES:
        if version := locked_versions(file).get(SDK):
            yield f"=={version}"
    elif is_other_declaration(file):
        text = re.sub(r"(?m)(^|\s)#.*", "", file.read_text("utf-8-sig", "replace"))
        # conda writes an exact version with a single sign.
        yield from (
            re.sub(r"^=(?=\d)", "==", found).strip(", \n") for found in _SDK_IN_TEXT.findall(text)
        )
    else:
        for line in requirements_in(file).sdk_lines:
            try:
                yield str(Requirement(line).specifier)
            except InvalidRequirement:
                yield ""


def requirements_in(file: Path) -> Requirements:
    """Return what a requirements file, a pyproject.toml, a notebook or a Dockerfile installs.

    Any other file gives nothing. Raise UsageError, OSError or ValueError if it cannot be read.
    """
    if file.name == "pyproject.toml":
        return Requirements(
            declared.pyproject_requirements(declared.read_toml(file), with_groups=True)
        )
    if file.suffix.lower() == ".ipynb":
        cells = json.loads(file.read_bytes())["cells"]
        return Requirements(
            declared.pip_words(
                "\n".join("".join(c["source"]) for c in cells if c["cell_type"] == "code")
            )
        )
    if is_dockerfile(file):
        return Requirements(declared.pip_words(file.read_text("utf-8-sig", "replace")))
    if is_requirements_file(file):
        return gather_requirements(SideSettings(requirements_file=file), file.parent)
    return Requirements()


def locked_versions(lock: Path) -> dict[str, str]:
    """Return each package's version in one of the `LOCK_FILES`. Raise UsageError or ValueError."""
    if lock.name == "Pipfile.lock":
        packages: Any = json.loads(lock.read_bytes()).get("default", {})
        return {
            package_name(name): entry.get("version", "").lstrip("=")
            for name, entry in packages.items()
        }
    packages = declared.read_toml(lock).get("package", ())
    return {package_name(entry.get("name", "")): entry.get("version", "") for entry in packages}


def nearest_pin(file: Path, top: Path) -> Pin | None:
    """Return a notebook's own exact pin, or else the nearest pin in the folders up to `top`."""
    own = pin_in_file(file) if file.suffix.lower() == ".ipynb" else None
    if own and own.release:
        return own
    folders = (folder for folder in file.parents if folder.is_relative_to(top))
    return next(filter(None, map(pin_in_folder, folders)), own)


def only_pin_below(top: Path) -> Pin | None:
    """Return the exact pin in a folder just below `top`, such as `deploy`, if all such agree."""
    folders = sorted(path for path in top.iterdir() if path.is_dir())
    exact = [pin for pin in map(pin_in_folder, folders) if pin and pin.release]
    # A folder with code of its own is another service, whose pin says nothing of the rest.
    exact = [pin for pin in exact if not any(pin.source.parent.glob("*.py"))]
    return exact[0] if len({pin.release for pin in exact}) == 1 else None


def is_before(release: str, other: str) -> bool:
    """Check whether one release of the SDK came before another."""
    return Version(published_as(release)) < Version(published_as(other))
