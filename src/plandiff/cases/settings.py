"""Finding a project's settings. The schema is imported only once there are some to check."""

import os
from pathlib import Path

from plandiff.cases.nodes import Place
from plandiff.cases.project import Project
from plandiff.cases.text import read_text
from plandiff.errors import MistakesError


def load_project(folder: Path) -> Project:
    """The settings nearest to `folder`, at it or above. Raises MistakesError."""
    place = find_settings(folder)
    if place is None:
        return Project()
    from plandiff.cases.layers import read_settings

    project, _ = read_settings(place)
    if place.mistakes:
        raise MistakesError(sorted(place.mistakes, key=lambda mistake: mistake.line))
    return project


def find_settings(folder: Path) -> Place | None:
    """The nearest table of settings. Raises MistakesError if its file cannot be read."""
    start = folder.resolve()
    for parent in (start, *start.parents):
        if os.path.isfile(file := parent / "plandiff.toml"):
            return _read(file)
        if os.path.isfile(file := parent / "pyproject.toml") and "plandiff" in read_text(file):
            place = _read(file).at("tool")
            if place.key and isinstance(place.node, dict) and "plandiff" in place.node:
                return place.at("plandiff")
    return None


def _read(file: Path) -> Place:
    from plandiff.cases.paths import shown
    from plandiff.cases.toml import parse_toml

    name = shown(file)
    return Place(name, file.parent, [], parse_toml(name, read_text(name)))
