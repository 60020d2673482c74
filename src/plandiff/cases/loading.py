"""Find the case files in the paths that the user gave, and load each with its project's settings.

This module also decides which YAML files are cases, and which folders are searched. Every mistake
in every file is gathered before any is raised.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from plandiff.cases import schema
from plandiff.cases.case import Case, Suite
from plandiff.cases.document import Document, read_documents
from plandiff.cases.layers import Layer, load_layer, read_settings
from plandiff.cases.nodes import Place, closest_name
from plandiff.cases.project import SIDES, Project
from plandiff.cases.runs import check_empty_expect, load_runs
from plandiff.cases.scalars import FORMAT
from plandiff.cases.settings import find_settings
from plandiff.cases.text import unreadable
from plandiff.cases.validation import validate
from plandiff.errors import Mistake, MistakesError, UsageError

# Any one of these keys at the top of a YAML file makes the file a case.
_IDENTIFYING_KEYS = ("runs", "plan", "plan_file", "flow", "plugins")
# Any one of these keys makes a file a case if it stands beside `program` or `web`.
_PROGRAM_KEYS = ("plans", "visits", "stdin", "expect")
_SKIPPED_FOLDERS = ("node_modules", "__pycache__", "site-packages")
# macOS and Emacs leave files with these prefixes beside a file, under the same name.
_SHADOW_PREFIXES = ("._", ".#")
# A key must be this similar to a case key to be taken for a misspelling of it.
_MIN_SIMILARITY = 0.75


@dataclass(frozen=True)
class Candidate:
    """A Candidate is a file that may be a case, and has not been read yet."""

    path: Path
    # Whether the user named the file, which then has to be a case. If not, it was in a folder.
    named: bool


def load_suite(paths: Sequence[Path]) -> Suite:
    """Load the cases in these files and folders, and return them sorted by path.

    Raise MistakesError with the mistakes of all the files, or UsageError for a bad path.
    """
    loader = _Loader()
    cases, skipped = [], []
    for candidate in find_candidates(paths):
        try:
            if document := _read_case_document(candidate):
                cases.append(loader.load(candidate.path, document))
            else:
                skipped.append(candidate.path)
        except MistakesError as error:
            loader.mistakes += error.mistakes
    if loader.mistakes:
        raise MistakesError(sorted(loader.mistakes, key=lambda m: (m.file, m.line)))
    return Suite(tuple(cases), tuple(skipped))


def load_case(path: Path) -> Case:
    """Load one case file. Raise MistakesError for its mistakes, or UsageError for a bad path."""
    if path.is_dir():
        raise UsageError(f"{path} is a folder: name one case file")
    return load_suite([path]).cases[0]


def holds_case(file: Path) -> bool:
    """Check whether a YAML file holds a case. A file that cannot be read holds none."""
    try:
        return any(is_case(document.root) for document in read_documents(file))
    except MistakesError:
        return False


def _read_case_document(candidate: Candidate) -> Document | None:
    """Return the YAML document of a case, or None for other YAML that was found in a folder.

    Raise MistakesError if a named file is not a case, or if a case's file has a second document.
    """
    documents = read_documents(candidate.path)
    if not any(is_case(document.root) for document in documents):
        if not candidate.named:
            return None
        keys = ", ".join([*_IDENTIFYING_KEYS, "program", "web"])
        suggestion = f"A case has at least one of these keys at its top: {keys}."
        raise unreadable(candidate.path, 1, "this is not a case", suggestion)
    if len(documents) > 1:
        problem = "a case file holds one YAML document, and a second starts here"
        raise unreadable(candidate.path, documents[1].line, problem, "Give each its own file.")
    return documents[0]


class _Loader:
    """A _Loader loads cases and gathers their mistakes. It loads each settings file only once."""

    def __init__(self) -> None:
        self.mistakes: list[Mistake] = []
        self._settings_by_folder: dict[Path, tuple[Project, Layer]] = {}
        self._settings_by_file: dict[Path, tuple[Project, Layer]] = {}

    def load(self, path: Path, document: Document) -> Case:
        """Return the case in `document`, and add any mistakes in it to `self.mistakes`.

        Raise MistakesError if the case is in a newer format.
        """
        place = Place(path, path.resolve().parent, self.mistakes, document.root, document.line)
        _refuse_newer_format(place)
        self.mistakes += document.mistakes
        project, defaults = self._settings_for(place.folder)
        case_layer = load_layer(validate(schema.CaseFile, place, without=["runs"]), place)
        check_empty_expect(defaults, case_layer)
        inherited = defaults.overridden_by(case_layer)
        return Case(path, project, load_runs(inherited, place), inherited.values.get("plan"))

    def _settings_for(self, folder: Path) -> tuple[Project, Layer]:
        """Return the project and the layer of defaults for the cases in `folder`, from a cache."""
        if folder not in self._settings_by_folder:
            self._settings_by_folder[folder] = self._load_settings(folder)
        return self._settings_by_folder[folder]

    def _load_settings(self, folder: Path) -> tuple[Project, Layer]:
        """Find and load the settings nearest to `folder`, or return empty settings.

        If the file cannot be read, every key counts as broken, so that no case is blamed for
        lacking a key that the settings may have given.
        """
        try:
            found = find_settings(folder)
        except MistakesError as error:
            self.mistakes += error.mistakes
            return Project(), Layer(broken=frozenset(schema.CaseKeys.model_fields))
        if found is None:
            return Project(), Layer()
        if found.file not in self._settings_by_file:
            place = replace(found, mistakes=self.mistakes)
            self._settings_by_file[found.file] = read_settings(place)
        return self._settings_by_file[found.file]


def _refuse_newer_format(place: Place) -> None:
    """Raise MistakesError if the case's `format` is newer than this plandiff can read.

    The other keys of such a case cannot be judged, so this is the file's only mistake.
    """
    written = str(place.node.get("format"))
    if written.isdecimal() and float(written) > FORMAT:
        problem = f"this case is in format {written}, and this plandiff reads format {FORMAT}"
        line = place.at("format").line
        raise MistakesError([Mistake(place.file, line, "format", problem, "Upgrade plandiff.")])


def find_candidates(paths: Sequence[Path]) -> list[Candidate]:
    """Return a Candidate for each file in `paths` and each YAML file below its folders.

    The list is sorted by path, and has each file once, however many paths or links lead to it.
    Hidden subfolders and installed ones, such as a venv or node_modules, are not searched. Raise
    UsageError if a path does not exist, or if a folder cannot be read.
    """
    if missing := [str(path) for path in paths if not os.path.exists(path)]:
        raise UsageError(f"there is no such file or folder: {', '.join(missing)}")
    by_real_path: dict[str, Candidate] = {}
    # Files come first, so that a file counts as named even if one of the folders holds it too.
    for path in sorted(paths, key=lambda path: (path.is_dir(), path)):
        named = not path.is_dir()
        files = [path] if named else _yaml_files(path)
        for file in files:
            by_real_path.setdefault(os.path.realpath(file), Candidate(file, named))
    return sorted(by_real_path.values(), key=lambda candidate: candidate.path)


def _yaml_files(top: Path) -> Iterator[Path]:
    """Yield the YAML files below `top`, following links, but not in hidden or installed folders."""
    visited: set[str] = set()
    for folder, subfolders, names in os.walk(top, onerror=_raise_walk_error, followlinks=True):
        if (real_path := os.path.realpath(folder)) in visited:
            subfolders.clear()
            continue
        visited.add(real_path)
        subfolders[:] = sorted(name for name in subfolders if is_project_folder(Path(folder, name)))
        for name in sorted(names):
            if name.lower().endswith((".yaml", ".yml")) and not name.startswith(_SHADOW_PREFIXES):
                file = Path(folder, name)
                # A broken link is kept, to be reported. A pipe is skipped, as reading it may hang.
                if os.path.isfile(file) or not os.path.exists(file):
                    yield file


def _raise_walk_error(error: OSError) -> None:
    """Raise UsageError for a folder that cannot be listed, which `os.walk` would pass over."""
    raise UsageError(f"cannot look for cases in {error.filename}: {error.strerror}") from error


def is_project_folder(folder: Path) -> bool:
    """Check whether a folder may hold the project's files: it is neither hidden nor installed."""
    return not (folder.name.startswith(".") or is_installed(folder))


def is_installed(folder: Path) -> bool:
    """Check whether a folder holds an environment, installed packages or compiled code."""
    markers = "pyvenv.cfg", "conda-meta"
    return folder.name in _SKIPPED_FOLDERS or any(
        os.path.exists(folder / marker) for marker in markers
    )


def is_case(root: object) -> bool:
    """Check whether a YAML document is a case, or was plainly meant to be one.

    A case with misspelt keys has to count. Skipping it would let it pass without being run.
    """
    if not isinstance(root, dict):
        return False
    if any(key in root for key in _IDENTIFYING_KEYS):
        return True
    # Other tools' files have `web` and `program` too, but with other keys beside or below them.
    entry = root.get("program", root.get("web"))
    is_by_side = isinstance(entry, dict) and any(side in entry for side in SIDES)
    is_entry_point = isinstance(entry, str) or is_by_side
    if is_entry_point and (any(key in root for key in _PROGRAM_KEYS) or _resemble_case_keys(root)):
        return True
    misspelt_keys = [key for key in root if closest_name(key, _IDENTIFYING_KEYS, _MIN_SIMILARITY)]
    if any(isinstance(root[key], str) and "<plan" in root[key] for key in misspelt_keys):
        return True
    return bool(misspelt_keys) and len(root) > 1 and _resemble_case_keys(root)


def _resemble_case_keys(keys: Iterable[str]) -> bool:
    """Check whether every one of `keys` is a key of a case file, or close to one."""
    return all(closest_name(key, schema.CaseFile.model_fields, _MIN_SIMILARITY) for key in keys)
