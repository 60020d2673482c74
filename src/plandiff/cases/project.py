"""A table of settings in its loaded form: the project's own, and the defaults for case keys."""

import os
from pathlib import Path

from plandiff.cases import paths, schema
from plandiff.cases.case import Project, SideSettings
from plandiff.cases.layers import Layer, load_layer
from plandiff.cases.nodes import Place, did_you_mean
from plandiff.cases.validation import validate
from plandiff.plans.rules import RULES


def read_settings(place: Place) -> tuple[Project, Layer]:
    keys = validate(schema.SettingsFile, place)
    folders = [
        paths.existing(text, place.at("pythonpath", index), "file or folder")
        for index, text in enumerate(keys.pythonpath)
    ]
    project = Project(
        file=place.folder / place.file.name,
        pythonpath=tuple(folder for folder in folders if folder),
        preload=tuple(keys.preload),
        old=_side(keys.old, place.at("old")),
        modern=_side(keys.modern, place.at("modern")),
        old_ref=str(keys.old.ref) if keys.old and keys.old.ref else None,
        leave_out=tuple(map(str, keys.leave_out)),
        disabled_rules=_rules(
            keys.check.disable if keys.check else [], place.at("check", "disable")
        ),
    )
    return project, load_layer(keys, place)


def _rules(names: list[str], place: Place) -> tuple[str, ...]:
    for index, name in enumerate(names):
        if name not in RULES:
            suggestion = did_you_mean(name, RULES, f"The rules are {', '.join(RULES)}.")
            place.at(index).report(f"there is no rule {name!r}", suggestion)
    return tuple(map(str, names))


def _side(keys: schema.SideSettings | None, place: Place) -> SideSettings:
    if keys is None:
        return SideSettings()
    if keys.interpreter:
        return SideSettings(interpreter=_interpreter(keys.interpreter, place.at("interpreter")))
    if isinstance(keys.requirements, str):
        file = paths.existing(keys.requirements, place.at("requirements"))
        return SideSettings(keys.sdk, requirements_file=file)
    return SideSettings(keys.sdk, tuple(map(str, keys.requirements or ())))


def _interpreter(text: str, place: Place) -> Path | None:
    path = paths.existing(text, place, "file or folder")
    if path is None or not path.is_dir():
        return path
    for python in path / "bin" / "python", path / "Scripts" / "python.exe", path / "python.exe":
        if os.path.isfile(python):
            return python
    place.report(f"there is no python in {text!r}", "Name a venv's folder, or its python.")
    return None
