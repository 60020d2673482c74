"""Which files may be cases, and which of those are."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from plandiff.cases import schema
from plandiff.cases.case import SIDES
from plandiff.cases.nodes import nearest
from plandiff.errors import UsageError

CASE_MARKS = ("runs", "plan", "plan_file", "flow", "plugins")
_PROGRAM_MARKS = ("plans", "visits", "stdin", "expect")
_SKIPPED_FOLDERS = ("node_modules", "__pycache__", "site-packages")
# What macOS and Emacs leave beside a file, under its name.
_SHADOW_PREFIXES = ("._", ".#")
_NEAR = 0.75


@dataclass(frozen=True)
class Candidate:
    path: Path
    # Named by the user and not found in a folder, so it has to be a case.
    named: bool


def find_candidates(paths: Sequence[Path]) -> list[Candidate]:
    """Each file once, sorted, however many ways lead to it."""
    if missing := [str(path) for path in paths if not os.path.exists(path)]:
        raise UsageError(f"there is no such file or folder: {', '.join(missing)}")
    found: dict[str, Candidate] = {}
    for path in sorted(paths, key=lambda path: (path.is_dir(), path)):
        named = not path.is_dir()
        for file in [path] if named else _yaml_files(path):
            found.setdefault(os.path.realpath(file), Candidate(file, named))
    return sorted(found.values(), key=lambda candidate: candidate.path)


def _yaml_files(top: Path) -> Iterator[Path]:
    visited: set[str] = set()
    for folder, subfolders, names in os.walk(top, onerror=_refuse, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(
            name for name in subfolders if is_the_projects_own(Path(folder, name))
        )
        for name in sorted(names):
            if name.lower().endswith((".yaml", ".yml")) and not name.startswith(_SHADOW_PREFIXES):
                file = Path(folder, name)
                # A broken link is kept, to be reported. A pipe would be waited on for ever.
                if os.path.isfile(file) or not os.path.exists(file):
                    yield file


def _refuse(error: OSError) -> None:
    raise UsageError(f"cannot look for cases in {error.filename}: {error.strerror}") from error


def is_the_projects_own(folder: Path) -> bool:
    return not (folder.name.startswith(".") or is_installed(folder))


def is_installed(folder: Path) -> bool:
    """Check whether a folder holds an environment, installed packages or compiled code."""
    marks = "pyvenv.cfg", "conda-meta"
    return folder.name in _SKIPPED_FOLDERS or any(os.path.exists(folder / mark) for mark in marks)


def is_case(root: object) -> bool:
    """Whether a document is a case, or was plainly meant as one: skipping that would pass it."""
    if not isinstance(root, dict):
        return False
    if any(mark in root for mark in CASE_MARKS):
        return True
    # Other tools' files have `web` and `program` too, but with other keys beside or below them.
    entry = root.get("program", root.get("web"))
    is_entry = isinstance(entry, str) or (isinstance(entry, dict) and {*entry} & {*SIDES})
    if is_entry and any(key in root for key in _PROGRAM_MARKS):
        return True
    if is_entry and all(nearest(key, schema.CaseFile.model_fields, _NEAR) for key in root):
        return True
    near_marks = [key for key in root if nearest(key, CASE_MARKS, _NEAR)]
    if any(isinstance(root[key], str) and "<plan" in root[key] for key in near_marks):
        return True
    return (
        bool(near_marks)
        and len(root) > 1
        and all(nearest(key, schema.CaseFile.model_fields, _NEAR) for key in root)
    )
