"""The paths and references to code in a case, made absolute and checked."""

import os
from pathlib import Path, PureWindowsPath

from plandiff.cases.case import Reference
from plandiff.cases.nodes import Place, nearest
from plandiff.cases.scalars import is_dotted_name


def absolute(text: str, place: Place) -> Path:
    """Links are not followed: a venv's python is one, and must stay so."""
    if "\0" in text:
        place.report("a path cannot have a NUL character", "Put single quotes round the path.")
        return place.folder
    return Path(os.path.normpath(place.folder / os.path.expanduser(text.replace("\\", "/"))))


def existing(text: str, place: Place, kind: str = "file") -> Path | None:
    """The path, or None once it is reported that there is no such `kind` of thing."""
    path = absolute(text, place)
    if {"file": os.path.isfile, "folder": os.path.isdir}.get(kind, os.path.exists)(path):
        return path
    suggestion = f"Paths are relative to the folder of {place.file.name}."
    neighbours = [other.name for other in _entries(path.parent) if other != path]
    if match := nearest(path.name, neighbours, cutoff=0.8):
        suggestion = f"Did you mean {text.removesuffix(path.name) + match!r}?"
    place.report(f"there is no {kind} {text!r}", suggestion)
    return None


def _entries(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []


def shown(path: Path) -> Path:
    """An absolute path as a message names it."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def plugin_reference(text: str, place: Place) -> Reference | None:
    """A plugin that is not there is left for its side to report: on one side, it is a finding."""
    if ":" in text.removeprefix(PureWindowsPath(text).drive) or text.endswith(".py"):
        return code_reference(text, place)
    if text[1:2] == ":" and is_dotted_name(text[2:]):
        # A module with a name of one letter, not a drive.
        return code_reference(text, place)
    return Reference("folder", str(absolute(text, place)))


def function_reference(text: str, place: Place) -> Reference | None:
    reference = code_reference(text, place)
    if reference and reference.kind == "file":
        existing(text.rpartition(":")[0], place)
    return reference


def program_reference(text: str, place: Place) -> Reference | None:
    """Whether it is there is found out later, since the old side's may be in a commit."""
    words = text.split()
    if words[0] == "-m" and len(words) == 2 and is_dotted_name(words[1]):
        return Reference("module", words[1])
    is_a_command = words[0].startswith(("-", "python")) or words[0].endswith((".py", ".ipynb"))
    if text.startswith("-") or (words[1:] and is_a_command):
        suggestion = "Write main.py, a notebook or -m module, and its arguments under args."
        place.report(f"{text!r} does not name a program", suggestion)
        return None
    return Reference("file", str(absolute(text, place)))


def code_reference(text: str, place: Place) -> Reference | None:
    location, _, name = text.rpartition(":")
    if is_dotted_name(name) and location.endswith(".py"):
        return Reference("file", str(absolute(location, place)), name)
    if is_dotted_name(name) and is_dotted_name(location):
        return Reference("module", location, name)
    suggestion = "Write file.py:name or module:name."
    if text.endswith(".py"):
        suggestion = f"Add the name of the class or function: {text}:name."
    place.report(f"{text!r} does not name a class or function", suggestion)
    return None


def scratch_files(written: dict[int | str, str], place: Place) -> dict[str, Path]:
    """Where each file goes in the scratch folder. A listed file's key is its index."""
    files: dict[str, Path] = {}
    for key, text in written.items():
        here = place.at(key)
        if (source := existing(text, here, "file or folder")) is None:
            continue
        if isinstance(key, str):
            target = Path(os.path.normpath(key.replace("\\", "/"))).as_posix()
        elif source.is_relative_to(place.folder):
            target = source.relative_to(place.folder).as_posix()
        else:
            target = source.name
        if PureWindowsPath(target).anchor or target.split("/")[0] in ("..", "") or "\0" in target:
            here.report("this place is outside the scratch folder", "Use a path such as data/a.db.")
        elif target == "." and not source.is_dir():
            here.report("this place is the scratch folder itself", "Give the file's name too.")
        elif files.setdefault(target, source) != source:
            here.report(f"two files would be copied to {target!r}", "Write place: source for each.")
    return files
