"""Resolve and check the paths, and the references to code, that are written in a case.

A function that takes a Place resolves paths from that place's folder, and reports mistakes there.
"""

import os
from pathlib import Path, PureWindowsPath

from plandiff.cases.case import Reference
from plandiff.cases.nodes import Place, closest_name
from plandiff.cases.scalars import is_dotted_name


def absolute(text: str, place: Place) -> Path:
    """Return the absolute path that `text` names, whether or not it exists.

    Links are not followed, because a venv's python is a link and has to stay one. A path with a NUL
    is reported, and the place's folder is returned for it.
    """
    if "\0" in text:
        place.report("a path cannot have a NUL character", "Put single quotes round the path.")
        return place.folder
    return Path(os.path.normpath(place.folder / os.path.expanduser(text.replace("\\", "/"))))


def existing(text: str, place: Place, kind: str = "file") -> Path | None:
    """Return the absolute path that `text` names, or None after reporting that it is not there.

    `kind` is "file", "folder" or "file or folder".
    """
    path = absolute(text, place)
    exists = {"file": os.path.isfile, "folder": os.path.isdir}.get(kind, os.path.exists)
    if exists(path):
        return path
    suggestion = f"Paths are relative to the folder of {place.file.name}."
    neighbours = [other.name for other in _list_folder(path.parent) if other != path]
    if match := closest_name(path.name, neighbours, cutoff=0.8):
        suggestion = f"Did you mean {text.removesuffix(path.name) + match!r}?"
    place.report(f"there is no {kind} {text!r}", suggestion)
    return None


def _list_folder(folder: Path) -> list[Path]:
    """Return the entries of `folder`, or an empty list if it cannot be read."""
    try:
        return list(folder.iterdir())
    except OSError:
        return []


def display_path(path: Path) -> Path:
    """Return `path` as a message shows it: relative to the working folder, if it is inside that."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def plugin_reference(text: str, place: Place) -> Reference | None:
    """Return a reference to `file.py:Name`, `module:Name` or a folder, or None after a report.

    Whether the plugin exists is left for its side to find out, because a plugin that is missing on
    one side only is a finding.
    """
    if ":" in text.removeprefix(PureWindowsPath(text).drive) or text.endswith(".py"):
        return code_reference(text, place)
    if text[1:2] == ":" and is_dotted_name(text[2:]):
        # This is a module with a one-letter name, and not a Windows drive.
        return code_reference(text, place)
    return Reference("folder", str(absolute(text, place)))


def function_reference(text: str, place: Place) -> Reference | None:
    """Return a reference as `code_reference` does, and also report a file that does not exist."""
    reference = code_reference(text, place)
    if reference and reference.kind == "file":
        existing(text.rpartition(":")[0], place)
    return reference


def program_reference(text: str, place: Place) -> Reference | None:
    """Return a reference to a script, a notebook or `-m module`.

    Return None after reporting text that looks like a command line. Whether the program exists is
    found out later, since the old side's program may be in a commit.
    """
    words = text.split()
    if words[0] == "-m" and len(words) == 2 and is_dotted_name(words[1]):
        return Reference("module", words[1])
    starts_like_a_command = words[0].startswith(("-", "python")) or words[0].endswith(
        (".py", ".ipynb")
    )
    if text.startswith("-") or (len(words) > 1 and starts_like_a_command):
        suggestion = "Write main.py, a notebook or -m module, and its arguments under args."
        place.report(f"{text!r} does not name a program", suggestion)
        return None
    return Reference("file", str(absolute(text, place)))


def code_reference(text: str, place: Place) -> Reference | None:
    """Return a reference to `file.py:name` or `module:name`, or None after reporting other text."""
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
    """Return the files and folders of `files`, by their destination in the scratch folder.

    A key of `written` is a destination, or an index if the case gave a list. A listed file keeps
    its relative path, or only its name if it lies outside the place's folder. A missing source or a
    bad destination is reported and left out.
    """
    files: dict[str, Path] = {}
    for key, text in written.items():
        file_place = place.at(key)
        if (source := existing(text, file_place, "file or folder")) is None:
            continue
        if isinstance(key, str):
            destination = Path(os.path.normpath(key.replace("\\", "/"))).as_posix()
        elif source.is_relative_to(place.folder):
            destination = source.relative_to(place.folder).as_posix()
        else:
            destination = source.name
        is_outside = PureWindowsPath(destination).anchor or destination.split("/")[0] in ("..", "")
        if is_outside or "\0" in destination:
            file_place.report(
                "this place is outside the scratch folder", "Use a path such as data/a.db."
            )
        elif destination == "." and not source.is_dir():
            file_place.report(
                "this place is the scratch folder itself", "Give the file's name too."
            )
        elif files.setdefault(destination, source) != source:
            file_place.report(
                f"two files would be copied to {destination!r}",
                "Give each its own destination, as in {data/a.db: old/a.db}.",
            )
    return files
