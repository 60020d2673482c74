"""Loading cases. Every mistake in every file is gathered before any is raised."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from plandiff.cases import schema
from plandiff.cases.case import Case, Project, Suite
from plandiff.cases.discovery import CASE_MARKS, Candidate, find_candidates, is_case
from plandiff.cases.document import Document, read_documents
from plandiff.cases.layers import Layer, load_layer
from plandiff.cases.nodes import Place
from plandiff.cases.project import read_settings
from plandiff.cases.runs import check_clearing, load_runs
from plandiff.cases.scalars import FORMAT
from plandiff.cases.settings import find_settings
from plandiff.cases.text import unreadable
from plandiff.cases.validation import validate
from plandiff.errors import Mistake, MistakesError, UsageError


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
