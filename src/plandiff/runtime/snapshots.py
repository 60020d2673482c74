"""The project as a program gets it: without environments, hidden folders, cases and real keys."""

import io
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from plandiff import limits
from plandiff.cases.discovery import is_the_projects_own
from plandiff.errors import UsageError
from plandiff.worker.secrets import PLACEHOLDER, is_secret


def is_dotenv(path: str) -> bool:
    name = os.path.basename(path)
    return name.startswith(".env.") or name.endswith(".env")


def take(source: Path, folder: Path, is_left_out: Callable[[Path], bool], name: Path) -> None:
    """`is_left_out` is asked of paths inside `source`, which the user knows as `name`."""
    paths, size = [], 0
    for path in _walk(source, source, is_left_out):
        paths.append(path)
        size += path.stat().st_size
        if len(paths) > limits.PROJECT_FILES or size > limits.PROJECT_BYTES:
            raise UsageError(
                f"a program runs in a copy of {name}, which is past the limit of "
                f"{limits.PROJECT_FILES:,} files or {limits.PROJECT_BYTES // 2**20} MiB.\n"
                "Name what it can do without under `leave_out` in plandiff.toml."
            )
    folder.mkdir()
    for path in paths:
        place = folder / path.relative_to(source)
        if path.is_dir():
            place.mkdir()
        elif is_dotenv(path.name):
            place.write_bytes(_without_secrets(path.read_bytes()))
        else:
            shutil.copy(path, place)


def _walk(
    folder: Path, top: Path, is_left_out: Callable[[Path], bool], above: tuple[Path, ...] = ()
) -> Iterator[Path]:
    above = (*above, folder.resolve())
    for path in sorted(folder.iterdir()):
        if is_left_out(path.relative_to(top)):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and is_the_projects_own(path) and path.resolve() not in above:
            yield path
            yield from _walk(path, top, is_left_out, above)


def _without_secrets(content: bytes) -> bytes:
    from dotenv.parser import parse_stream

    lines = parse_stream(io.StringIO(content.decode(errors="surrogateescape")))
    return "".join(
        f"{line.key}={PLACEHOLDER}\n"
        if line.key and is_secret(line.key, line.value or "")
        else line.original.string
        for line in lines
    ).encode(errors="surrogateescape")
