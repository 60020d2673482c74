"""Find and load a project's settings, from plandiff.toml or pyproject.toml.

The schema is imported only once there are settings to check, which keeps start-up quick.
"""

import os
from pathlib import Path

from plandiff.cases.nodes import Place
from plandiff.cases.project import Project
from plandiff.cases.text import read_text
from plandiff.errors import MistakesError


def load_project(folder: Path) -> Project:
    """Return the project whose settings are nearest to `folder`, or the defaults if it has none.

    Raise MistakesError if the settings cannot be read or have mistakes.
    """
    place = find_settings(folder)
    if place is None:
        return Project()
    from plandiff.cases.layers import read_settings

    project, _ = read_settings(place)
    if place.mistakes:
        raise MistakesError(sorted(place.mistakes, key=lambda mistake: mistake.line))
    return project


def find_settings(folder: Path) -> Place | None:
    """Return the Place of the nearest settings in `folder` or above, or None if there are none.

    The settings are plandiff.toml, or else [tool.plandiff] in pyproject.toml. They are parsed, but
    not yet validated. Raise MistakesError if their file cannot be read.
    """
    start = folder.resolve()
    for parent in (start, *start.parents):
        if os.path.isfile(file := parent / "plandiff.toml"):
            return _parse_file(file)
        if os.path.isfile(file := parent / "pyproject.toml") and "plandiff" in read_text(file):
            place = _parse_file(file).at("tool")
            if place.key and isinstance(place.node, dict) and "plandiff" in place.node:
                return place.at("plandiff")
    return None


def _parse_file(file: Path) -> Place:
    """Parse a TOML file, and return the Place of its top table with an empty list of mistakes."""
    from plandiff.cases.paths import display_path
    from plandiff.cases.toml import parse_toml

    name = display_path(file)
    return Place(name, file.parent, [], parse_toml(name, read_text(name)))
