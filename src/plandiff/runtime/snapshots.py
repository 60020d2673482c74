"""The project as a program gets it: without environments, caches, cases and real keys."""

import io
import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from plandiff import limits
from plandiff.cases.loading import is_installed
from plandiff.errors import UsageError
from plandiff.worker.placeholders import placeholder_for
from plandiff.worker.secrets import is_secret

# Version control, and what development tools keep beside the code without tagging it as a cache.
_TOOLS_FOLDERS = (".git", ".hg", ".svn", ".jj", ".tox", ".nox", ".ipynb_checkpoints")


@dataclass(frozen=True)
class Snapshot:
    folder: Path
    # For each file that was reached through a link: its place in the copy, and the real file.
    linked: dict[Path, Path]
    # Whether the hidden folders had to be left out for the copy to stay within the limits.
    lacks_hidden_folders: bool


def is_dotenv(path: str) -> bool:
    name = os.path.basename(path)
    return name.startswith(".env.") or name.endswith(".env")


def is_copied(folder: Path) -> bool:
    is_a_cache = os.path.exists(folder / "CACHEDIR.TAG")
    return not (is_a_cache or folder.name in _TOOLS_FOLDERS or is_installed(folder))


def take(source: Path, folder: Path, is_left_out: Callable[[Path], bool], root: Path) -> Snapshot:
    """Copy `source` to `folder`. It is the project at `root`, as it is today or in a commit.

    `is_left_out` is given paths that are relative to `source`.
    """

    def is_hidden_or_left_out(path: Path) -> bool:
        return is_left_out(path) or (path.name.startswith(".") and (source / path).is_dir())

    whole = _within_limits(_walk(source, source, is_left_out))
    paths = _within_limits(_walk(source, source, is_hidden_or_left_out)) if whole is None else whole
    if paths is None:
        raise UsageError(
            f"a program runs in a copy of {root}, which is past the limit of "
            f"{limits.PROJECT_FILES:,} files or {limits.PROJECT_BYTES // 2**20} MiB.\n"
            "Name what it can do without under `leave_out` in plandiff.toml."
        )
    folder.mkdir()
    linked = {}
    for path in paths:
        name = path.relative_to(source)
        if path.is_dir():
            (folder / name).mkdir()
            continue
        _copy_file(path, folder / name, todays=root / name)
        if (real := path.resolve()) != path:
            linked[name] = real
    return Snapshot(folder, linked, lacks_hidden_folders=whole is None)


def _within_limits(paths: Iterator[Path]) -> list[Path] | None:
    listed, size = [], 0
    for path in paths:
        listed.append(path)
        size += path.stat().st_size
        if len(listed) > limits.PROJECT_FILES or size > limits.PROJECT_BYTES:
            return None
    return listed


def _copy_file(file: Path, place: Path, todays: Path) -> None:
    if is_dotenv(file.name):
        place.write_bytes(_without_secrets(file.read_bytes()))
    else:
        shutil.copy(file, place)
    # A commit keeps no times, and an app may well ask whether one file is older than another.
    times = (todays if todays.is_file() else file).stat()
    os.utime(place, ns=(times.st_atime_ns, times.st_mtime_ns))


def _walk(
    folder: Path, top: Path, is_left_out: Callable[[Path], bool], above: tuple[Path, ...] = ()
) -> Iterator[Path]:
    above = (*above, folder.resolve())
    for path in sorted(folder.iterdir()):
        # In a submodule or a worktree, `.git` is a file.
        if path.name == ".git" or is_left_out(path.relative_to(top)):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and is_copied(path) and path.resolve() not in above:
            yield path
            yield from _walk(path, top, is_left_out, above)


def write_dotenv(file: Path, entries: Mapping[str, str]) -> None:
    """Write a `.env` file for a project that lacks it, with a placeholder for each secret."""
    text = "".join(_dotenv_line(name, value) for name, value in entries.items())
    file.write_bytes(_without_secrets(text.encode(errors="surrogateescape")))


def _dotenv_line(name: str, value: str) -> str:
    if re.fullmatch(r"[\w./:@+=-]*", value):
        return f"{name}={value}\n"
    escaped = value.replace("\\", "\\\\").replace("'", "\\'")
    return f"{name}='{escaped}'\n"


def _without_secrets(content: bytes) -> bytes:
    from dotenv.parser import parse_stream

    lines = parse_stream(io.StringIO(content.decode(errors="surrogateescape")))
    return "".join(
        _dotenv_line(line.key, placeholder_for(line.key, line.value or ""))
        if line.key and is_secret(line.key, line.value or "")
        else line.original.string
        for line in lines
    ).encode(errors="surrogateescape")
