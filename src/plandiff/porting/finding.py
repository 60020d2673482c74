"""The files of an app that a port may have to change."""

import os
from collections.abc import Iterator, Sequence, Set
from pathlib import Path

from plandiff.cases.discovery import is_the_projects_own
from plandiff.errors import UsageError


def files_in(paths: Sequence[Path], ignored: Set[Path]) -> list[Path]:
    """What git ignores is in no commit, and is most often a copy or a build."""
    if missing := [str(path) for path in paths if not path.exists()]:
        raise UsageError(f"there is no such file or folder: {', '.join(missing)}")
    found = (
        _below(path.resolve(), ignored) if path.is_dir() else [path.resolve()] for path in paths
    )
    return sorted({file for files in found for file in files})


def _below(top: Path, ignored: Set[Path]) -> Iterator[Path]:
    for folder, folders, names in os.walk(top):
        inner = (Path(folder, name) for name in folders)
        folders[:] = [p.name for p in inner if is_the_projects_own(p) and p not in ignored]
        for file in (Path(folder, name) for name in names if not name.startswith(".")):
            if file not in ignored and file.is_file() and not file.is_symlink():
                yield file
