"""Finding and loading cases. Every mistake in every file is gathered before any is raised."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from plandiff.cases import schema
from plandiff.cases.case import Case, Suite
from plandiff.cases.document import Document, read_documents
from plandiff.cases.layers import Layer, load_layer, read_settings
from plandiff.cases.nodes import Place, nearest
from plandiff.cases.project import SIDES, Project
from plandiff.cases.runs import check_clearing, load_runs
from plandiff.cases.scalars import FORMAT
from plandiff.cases.settings import find_settings
from plandiff.cases.text import unreadable
from plandiff.cases.validation import validate
from plandiff.errors import Mistake, MistakesError, UsageError


@dataclass(frozen=True)
class Candidate:
    path: Path
    # Named by the user and not found in a folder, so it has to be a case.
    named: bool


def load_suite(paths: Sequence[Path]) -> Suite:
    """The cases in these files and folders, sorted by path. Raises MistakesError or UsageError."""
    loader = _Loader()
    cases, skipped = [], []
    for candidate in find_candidates(paths):
        try:
            if document := _case_document(candidate):
                cases.append(loader.load(candidate.path, document))
            else:
                skipped.append(candidate.path)
        except MistakesError as error:
            loader.mistakes += error.mistakes
    if loader.mistakes:
        raise MistakesError(sorted(loader.mistakes, key=lambda m: (m.file, m.line)))
    return Suite(tuple(cases), tuple(skipped))


def load_case(path: Path) -> Case:
    if path.is_dir():
        raise UsageError(f"{path} is a folder: name one case file")
    return load_suite([path]).cases[0]


def _case_document(candidate: Candidate) -> Document | None:
    documents = read_documents(candidate.path)
    if not any(is_case(document.root) for document in documents):
        if not candidate.named:
            return None
        keys = ", ".join([*CASE_MARKS, "program", "web"])
        suggestion = f"A case has at least one of these keys at its top: {keys}."
        raise unreadable(candidate.path, 1, "this is not a case", suggestion)
    if len(documents) > 1:
        problem = "a case file holds one YAML document, and a second starts here"
        raise unreadable(candidate.path, documents[1].line, problem, "Give each its own file.")
    return documents[0]


class _Loader:
    def __init__(self) -> None:
        self.mistakes: list[Mistake] = []
        self._by_folder: dict[Path, tuple[Project, Layer]] = {}
        self._by_file: dict[Path, tuple[Project, Layer]] = {}

    def load(self, path: Path, document: Document) -> Case:
        place = Place(path, path.resolve().parent, self.mistakes, document.root, document.line)
        _refuse_newer_format(place)
        self.mistakes += document.mistakes
        project, defaults = self._settings(place.folder)
        own = load_layer(validate(schema.CaseFile, place, without=["runs"]), place)
        check_clearing(defaults, own)
        inherited = defaults.under(own)
        return Case(path, project, load_runs(inherited, place), inherited.values.get("plan"))

    def _settings(self, folder: Path) -> tuple[Project, Layer]:
        if folder not in self._by_folder:
            self._by_folder[folder] = self._read_settings(folder)
        return self._by_folder[folder]

    def _read_settings(self, folder: Path) -> tuple[Project, Layer]:
        try:
            found = find_settings(folder)
        except MistakesError as error:
            self.mistakes += error.mistakes
            return Project(), Layer(broken=frozenset(schema.CaseKeys.model_fields))
        if found is None:
            return Project(), Layer()
        if found.file not in self._by_file:
            place = replace(found, mistakes=self.mistakes)
            self._by_file[found.file] = read_settings(place)
        return self._by_file[found.file]


def _refuse_newer_format(place: Place) -> None:
    """Its other keys are not ours to judge, so this is the file's only mistake."""
    written = str(place.node.get("format"))
    if written.isdecimal() and float(written) > FORMAT:
        problem = f"this case is in format {written}, and this plandiff reads format {FORMAT}"
        line = place.at("format").line
        raise MistakesError([Mistake(place.file, line, "format", problem, "Upgrade plandiff.")])


CASE_MARKS = ("runs", "plan", "plan_file", "flow", "plugins")
_PROGRAM_MARKS = ("plans", "visits", "stdin", "expect")
_SKIPPED_FOLDERS = ("node_modules", "__pycache__", "site-packages")
# What macOS and Emacs leave beside a file, under its name.
_SHADOW_PREFIXES = ("._", ".#")
_NEAR = 0.75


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
