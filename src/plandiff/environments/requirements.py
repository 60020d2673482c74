"""Gather the packages that a project asks for on one side, from its settings and files."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from plandiff.cases.project import SideSettings
from plandiff.errors import UsageError

SDK = "semantic-kernel"

_INCLUDE = re.compile(r"(?:(?P<constraint>--constraint|-c)|--requirement|-r)[=\s]*(?P<file>.+)")
_COMMENT_OR_HASH = re.compile(r"(^|\s)#.*|\s--hash[=\s]\S+")
_PIN = re.compile(r"[\w.-]+\s*==\s*(?P<version>[\w.+!-]+)")
_NAME = re.compile(r"[A-Za-z0-9][\w.-]*")


@dataclass(frozen=True)
class Requirements:
    """Requirements holds lines in pip's format, with includes expanded and comments removed."""

    # The lines that ask for packages, and those that set pip's options.
    requested: tuple[str, ...] = ()
    # The lines from constraints files, which limit versions and install nothing.
    constraints: tuple[str, ...] = ()

    @property
    def sdk_lines(self) -> list[str]:
        """Return the requirements and constraints that name the SDK."""
        return [line for line in self.requested + self.constraints if package_name(line) == SDK]

    @property
    def sdk_pin(self) -> str | None:
        """Return the pinned release if the only line on the SDK is a plain `==`, or else None."""
        pins = [_PIN.fullmatch(line) for line in self.sdk_lines]
        return published_as(pins[0]["version"]) if len(pins) == 1 and pins[0] else None

    @property
    def without_sdk(self) -> "Requirements":
        """Return a copy without the lines that name the SDK."""
        return Requirements(
            tuple(line for line in self.requested if package_name(line) != SDK),
            tuple(line for line in self.constraints if package_name(line) != SDK),
        )

    @property
    def index_options(self) -> list[str]:
        """Return the option lines, which say where packages come from. A lock leaves them out."""
        return [line for line in self.requested if re.match(r"-(?!e|-editable)", line)]


def gather_requirements(settings: SideSettings, folder: Path) -> Requirements:
    """Read a side's `requirements` and requirements file, following `-r` and `-c` lines.

    Files that the settings' own lines include are relative to `folder`.
    """
    lines = list(_expand_lines(settings.requirements, folder, is_constraint=False, parents=()))
    if settings.requirements_file:
        lines += _expand_file(settings.requirements_file, is_constraint=False, parents=())
    return Requirements(
        requested=tuple(line for line, is_constraint in lines if not is_constraint),
        constraints=tuple(line for line, is_constraint in lines if is_constraint),
    )


def included_files(file: Path) -> list[Path]:
    """Return a requirements file, and each that it brings in with `-r` or `-c`, at any depth."""
    files = [file.resolve()]
    for current in files:
        for line in _read_requirements_file(current).splitlines():
            include = _INCLUDE.fullmatch(_COMMENT_OR_HASH.sub("", line).strip())
            if include and (included := (current.parent / include["file"]).resolve()) not in files:
                files.append(included)
    return files


def package_name(line: str) -> str:
    """Return the normalised name that a line starts with, or "" for an option or a path."""
    name = _NAME.match(line)
    return re.sub(r"[-_.]+", "-", name[0]).lower() if name else ""


def published_as(sdk: str) -> str:
    """Return a version as the index spells it: `0.5.1` and `0.5.1.dev` become `0.5.1.dev0`.

    Before 0.9 there were only development releases. Any other version is returned unchanged.
    """
    early = re.fullmatch(r"v?(0\.[0-8](?:\.\d+)?)(?:\.?dev0?)?", sdk)
    return f"{early[1]}.dev0" if early else sdk


def read_text(file: Path) -> str:
    """Read a UTF-8 file, less any byte order mark. Raise UsageError if unreadable or not UTF-8."""
    try:
        return file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{file} is not UTF-8 text. Save it as UTF-8.") from error


def _read_requirements_file(file: Path) -> str:
    """Read a file in UTF-8, or in UTF-16 as PowerShell writes it, or raise UsageError.

    Those are the encodings that uv reads, and YAML's reader detects the same ones. uv cannot do
    this reading itself, since it does not tell which files and options a file brings in.
    """
    from ruamel.yaml.reader import Reader, ReaderError

    try:
        # The reader keeps the byte order mark, and ends the text with a NUL.
        return Reader(file.read_bytes()).buffer.strip("\ufeff\0")
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from error
    except ReaderError as error:
        raise UsageError(f"{file} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from error


def _expand_file(
    file: Path, is_constraint: bool, parents: tuple[Path, ...]
) -> Iterator[tuple[str, bool]]:
    """Return a requirements file's lines as `_expand_lines` yields them, joining continuations.

    `parents` are the files that led to this one. Raise UsageError if the file includes itself.
    """
    if file.resolve() in parents:
        raise UsageError(f"{file} includes itself. Remove the -r or -c line that leads back to it.")
    lines = re.sub(r"(?m)^(?!\s*#)(.*)\\\r?\n", r"\1 ", _read_requirements_file(file)).splitlines()
    return _expand_lines(lines, file.parent, is_constraint, (*parents, file.resolve()))


def _expand_lines(
    lines: Iterable[str], folder: Path, is_constraint: bool, parents: tuple[Path, ...]
) -> Iterator[tuple[str, bool]]:
    """Yield each line, less comments and hashes, with whether it is a constraint.

    A `-r` or `-c` line is replaced with the lines of the file that it names.
    """
    for raw_line in lines:
        line = _COMMENT_OR_HASH.sub("", raw_line).strip()
        if include := _INCLUDE.fullmatch(line):
            includes_constraints = is_constraint or bool(include["constraint"])
            yield from _expand_file(folder / include["file"], includes_constraints, parents)
        elif line and line != "--require-hashes":
            yield line, is_constraint
