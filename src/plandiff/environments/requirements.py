"""The packages that a project asks for on one side, gathered from its settings and files."""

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
    """Lines in pip's format, with every included file read and no comment left."""

    wanted: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()

    @property
    def sdk_lines(self) -> list[str]:
        return [line for line in self.wanted + self.constraints if package_name(line) == SDK]

    @property
    def sdk_pin(self) -> str | None:
        """The release, if all that is said of the SDK is one plain `==`."""
        pins = [_PIN.fullmatch(line) for line in self.sdk_lines]
        return published_as(pins[0]["version"]) if len(pins) == 1 and pins[0] else None

    @property
    def without_sdk(self) -> "Requirements":
        return Requirements(
            tuple(line for line in self.wanted if package_name(line) != SDK),
            tuple(line for line in self.constraints if package_name(line) != SDK),
        )

    @property
    def index_options(self) -> list[str]:
        """The lines that say where packages come from. A lock leaves them out."""
        return [line for line in self.wanted if re.match(r"-(?!e|-editable)", line)]


def gather(settings: SideSettings, folder: Path) -> Requirements:
    lines = list(_expand(settings.requirements, folder, constraint=False, parents=()))
    if settings.requirements_file:
        lines += _include(settings.requirements_file, constraint=False, parents=())
    return Requirements(
        wanted=tuple(line for line, constraint in lines if not constraint),
        constraints=tuple(line for line, constraint in lines if constraint),
    )


def package_name(line: str) -> str:
    """The normalised name that a line starts with; empty for an option or a path."""
    name = _NAME.match(line)
    return re.sub(r"[-_.]+", "-", name[0]).lower() if name else ""


def published_as(sdk: str) -> str:
    """`0.5.1` and `0.5.1.dev` as `0.5.1.dev0`: before 0.9 there were only development releases."""
    early = re.fullmatch(r"v?(0\.[0-8](?:\.\d+)?)(?:\.?dev0?)?", sdk)
    return f"{early[1]}.dev0" if early else sdk


def read_text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{file} is not UTF-8 text. Save it as UTF-8.") from error


def _as_saved(file: Path) -> str:
    """UTF-8, or UTF-16 as PowerShell writes it: the encodings that uv reads, and YAML has too.

    uv cannot do this reading for us: it does not tell which files and options a file brings in.
    """
    from ruamel.yaml.reader import Reader, ReaderError

    try:
        # The reader keeps the byte order mark, and ends the text with a NUL.
        return Reader(file.read_bytes()).buffer.strip("\ufeff\0")
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from error
    except ReaderError as error:
        raise UsageError(f"{file} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from error


def _include(file: Path, constraint: bool, parents: tuple[Path, ...]) -> Iterator[tuple[str, bool]]:
    if file.resolve() in parents:
        raise UsageError(f"{file} includes itself. Remove the -r or -c line that leads back to it.")
    lines = re.sub(r"(?m)^(?!\s*#)(.*)\\\r?\n", r"\1 ", _as_saved(file)).splitlines()
    return _expand(lines, file.parent, constraint, (*parents, file.resolve()))


def _expand(
    lines: Iterable[str], folder: Path, constraint: bool, parents: tuple[Path, ...]
) -> Iterator[tuple[str, bool]]:
    for written in lines:
        line = _COMMENT_OR_HASH.sub("", written).strip()
        if include := _INCLUDE.fullmatch(line):
            constrains = constraint or bool(include["constraint"])
            yield from _include(folder / include["file"], constrains, parents)
        elif line and line != "--require-hashes":
            yield line, constraint
