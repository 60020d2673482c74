"""The settings of a project that has none yet, from what its app declares."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import tomlkit

from plandiff.cases.case import Reference
from plandiff.cases.notebooks import read_cells
from plandiff.cases.paths import shown
from plandiff.cases.project import Project, SideSettings
from plandiff.environments import declared
from plandiff.environments.recipes import Recipe
from plandiff.environments.requirements import SDK, package_name
from plandiff.files import write_atomically


def infer(program: Path, sdk: str | None) -> tuple[Project, str]:
    """Also a line on where they come from. The project is the folder that the command runs in."""
    root = Path.cwd()
    found = next(filter(None, _declarations(program.resolve(), root)), None)
    packages = found.packages if found else ()
    old = SideSettings(sdk or (found.sdk if found else None), packages)
    modern = SideSettings(requirements=tuple(filter(None, map(_on_the_modern_side, packages))))
    folders = [Path(p).resolve() for p in os.environ.get("PYTHONPATH", "").split(os.pathsep) if p]
    folders += [root / "src"] * (root / "pyproject.toml").is_file()
    pythonpath = tuple(dict.fromkeys(f for f in folders if f.is_relative_to(root) and f.is_dir()))
    project = Project(root / "plandiff.toml", pythonpath, old=old, modern=modern)
    if old.sdk:
        source = shown(found.source) if found and not sdk else "--old-sdk"
        return project, f"the old SDK is {old.sdk}, as {source} says"
    return project, "no requirements.txt or pyproject.toml pins the SDK; --old-sdk names a release"


def write(project: Project, sdk: str | None) -> str:
    """`sdk` is the release that the program ran on."""
    assert project.file is not None
    write_atomically(project.file, text_of(project, sdk))
    return f"wrote {shown(project.file)}"


def text_of(project: Project, sdk: str | None) -> str:
    assert project.file is not None
    document = tomlkit.document()
    if project.pythonpath:
        root = project.file.parent
        document["pythonpath"] = [path.relative_to(root).as_posix() for path in project.pythonpath]
    for side, settings in ("old", replace(project.old, sdk=sdk)), ("modern", project.modern):
        table = {"sdk": settings.sdk, "requirements": [*settings.requirements]}
        if table := {key: value for key, value in table.items() if value}:
            document[side] = table
        if settings.requirements[3:]:
            document[side]["requirements"].multiline(True)
    return tomlkit.dumps(document)


def _declarations(program: Path, root: Path) -> Iterator[declared.Declared | None]:
    if Reference("file", str(program)).is_notebook:
        cells = read_cells(program, str(program))
        yield declared.in_cells(program, [cell["source"] for cell in cells])
    inside = [folder for folder in program.parents if folder.is_relative_to(root)]
    yield from map(declared.in_folder, inside or [root])


def _on_the_modern_side(line: str) -> str:
    """The modern SDK brings its own versions of what it needs, which an old pin would break."""
    name = package_name(line)
    brought = {SDK, *map(package_name, Recipe("modern").shipped_lock.splitlines())} - {""}
    return "" if name in brought else line
