"""Copy a project for a program to run in, leaving out environments, caches, cases and real keys."""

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

# The folders of version control and of development tools, which are not tagged as caches.
_TOOLS_FOLDERS = (".git", ".hg", ".svn", ".jj", ".tox", ".nox", ".ipynb_checkpoints")


@dataclass(frozen=True)
class Snapshot:
    """A Snapshot is a filtered copy of a project, from which scratch folders are filled."""

    folder: Path
    # For each file that was reached through a link: its path in the copy, and the real file.
    linked: dict[Path, Path]
    # Whether the hidden folders had to be left out for the copy to stay within the limits.
    lacks_hidden_folders: bool


def is_dotenv(path: str) -> bool:
    """Check whether a path names a dotenv file, such as `.env`, `.env.local` or `prod.env`."""
    name = os.path.basename(path)
    return name.startswith(".env.") or name.endswith(".env")


def is_copied(folder: Path) -> bool:
    """Check whether a folder belongs in a copy: caches, tools' folders and environments do not."""
    is_a_cache = os.path.exists(folder / "CACHEDIR.TAG")
    return not (is_a_cache or folder.name in _TOOLS_FOLDERS or is_installed(folder))


def take_snapshot(
    source: Path, folder: Path, is_left_out: Callable[[Path], bool], root: Path
) -> Snapshot:
    """Copy the project in `source` to the new `folder`, and return the snapshot.

    `root` is the project's folder in the working tree. `source` is either `root` itself or its
    counterpart in a commit's checkout. `is_left_out` is given paths relative to `source`.

    If the project is past the size limits, its hidden folders are left out. Raise UsageError if it
    is still too large without them.
    """

    def is_hidden_or_left_out(path: Path) -> bool:
        return is_left_out(path) or (path.name.startswith(".") and (source / path).is_dir())

    paths = _list_within_limits(_walk(source, source, is_left_out))
    lacks_hidden_folders = paths is None
    if lacks_hidden_folders:
        paths = _list_within_limits(_walk(source, source, is_hidden_or_left_out))
    if paths is None:
        raise UsageError(
            f"a program runs in a copy of {root}, which is past the limit of "
            f"{limits.PROJECT_FILES:,} files or {limits.PROJECT_BYTES // 2**20} MiB.\n"
            "List the files and folders that it does not need under `leave_out` in plandiff.toml."
        )
    folder.mkdir()
    linked = {}
    for path in paths:
        relative = path.relative_to(source)
        if path.is_dir():
            (folder / relative).mkdir()
            continue
        _copy_file(path, folder / relative, working_file=root / relative)
        if (real_file := path.resolve()) != path:
            linked[relative] = real_file
    return Snapshot(folder, linked, lacks_hidden_folders)


def _list_within_limits(paths: Iterator[Path]) -> list[Path] | None:
    """Return the paths as a list, or None if they are too many or too large for a copy."""
    listed, size = [], 0
    for path in paths:
        listed.append(path)
        size += path.stat().st_size
        if len(listed) > limits.PROJECT_FILES or size > limits.PROJECT_BYTES:
            return None
    return listed


def _copy_file(file: Path, destination: Path, working_file: Path) -> None:
    """Copy a file, with placeholders for the secrets of a dotenv file.

    The copy gets the timestamps of `working_file`, the same file in the working tree, if that
    exists.
    """
    if is_dotenv(file.name):
        destination.write_bytes(_without_secrets(file.read_bytes()))
    else:
        shutil.copy(file, destination)
    # A commit keeps no times, and an app may well ask whether one file is older than another.
    times = (working_file if working_file.is_file() else file).stat()
    os.utime(destination, ns=(times.st_atime_ns, times.st_mtime_ns))


def _walk(
    folder: Path, top: Path, is_left_out: Callable[[Path], bool], ancestors: tuple[Path, ...] = ()
) -> Iterator[Path]:
    """Yield the files and folders to copy, parents first. Follow links, except in a cycle."""
    ancestors = (*ancestors, folder.resolve())
    for path in sorted(folder.iterdir()):
        # In a submodule or a worktree, `.git` is a file.
        if path.name == ".git" or is_left_out(path.relative_to(top)):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and is_copied(path) and path.resolve() not in ancestors:
            yield path
            yield from _walk(path, top, is_left_out, ancestors)


def write_dotenv(file: Path, entries: Mapping[str, str]) -> None:
    """Write a `.env` file for a project that lacks it, with a placeholder for each secret."""
    text = "".join(_dotenv_line(name, value) for name, value in entries.items())
    file.write_bytes(_without_secrets(text.encode(errors="surrogateescape")))


def _dotenv_line(name: str, value: str) -> str:
    """Format one line of a dotenv file, quoting the value if it has special characters."""
    if re.fullmatch(r"[\w./:@+=-]*", value):
        return f"{name}={value}\n"
    escaped = value.replace("\\", "\\\\").replace("'", "\\'")
    return f"{name}='{escaped}'\n"


def _without_secrets(content: bytes) -> bytes:
    """Return a dotenv file's content with a placeholder in place of each secret value."""
    from dotenv.parser import parse_stream

    lines = []
    for entry in parse_stream(io.StringIO(content.decode(errors="surrogateescape"))):
        value = entry.value or ""
        if entry.key and is_secret(entry.key, value):
            lines.append(_dotenv_line(entry.key, placeholder_for(entry.key, value)))
        else:
            lines.append(entry.original.string)
    return "".join(lines).encode(errors="surrogateescape")
