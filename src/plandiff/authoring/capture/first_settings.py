"""This module makes a project's first plandiff.toml from the dependencies that its app declares."""

import os
from dataclasses import replace
from pathlib import Path

import tomlkit

from plandiff.cases.case import Reference
from plandiff.cases.notebooks import read_cells
from plandiff.cases.paths import display_path
from plandiff.cases.project import Project, SideSettings
from plandiff.environments import declared
from plandiff.environments.recipes import Recipe
from plandiff.environments.requirements import SDK, package_name
from plandiff.files import write_atomically


def infer(program: Path, sdk: str | None) -> tuple[Project, str]:
    """Return settings for a project in the current folder, and a line on which old SDK they name.

    The SDK and the packages come from the declaration nearest to `program`, such as a
    requirements.txt. `sdk` is the value of --old-sdk, which takes precedence. Nothing is written.
    """
    root = Path.cwd()
    declaration = _nearest_declaration(program.resolve(), root)
    packages = declaration.packages if declaration else ()
    declared_sdk = declaration.sdk if declaration else None
    old = SideSettings(sdk or declared_sdk, packages)
    modern = SideSettings(requirements=tuple(filter(_belongs_on_modern_side, packages)))
    project = Project(root / "plandiff.toml", _infer_pythonpath(root), old=old, modern=modern)
    if old.sdk:
        source = display_path(declaration.source) if declaration and not sdk else "--old-sdk"
        return project, f"the old SDK is {old.sdk}, as {source} says"
    return project, "no requirements.txt or pyproject.toml pins the SDK; --old-sdk names a release"


def _infer_pythonpath(root: Path) -> tuple[Path, ...]:
    """Return the project's folders that are on PYTHONPATH, and `src` beside a pyproject.toml."""
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    folders = [Path(entry).resolve() for entry in entries if entry]
    if (root / "pyproject.toml").is_file():
        folders.append(root / "src")
    in_project = (folder for folder in folders if folder.is_relative_to(root) and folder.is_dir())
    return tuple(dict.fromkeys(in_project))


def write(project: Project, sdk: str | None) -> str:
    """Write the project's plandiff.toml, and return a line that tells the user so.

    `sdk` is the release that the program ran on.
    """
    assert project.file is not None
    write_atomically(project.file, render_toml(project, sdk))
    return f"wrote {display_path(project.file)}"


def render_toml(project: Project, sdk: str | None) -> str:
    """Return the text of the project's plandiff.toml, with `sdk` as the old side's release."""
    assert project.file is not None
    document = tomlkit.document()
    if project.pythonpath:
        root = project.file.parent
        document["pythonpath"] = [path.relative_to(root).as_posix() for path in project.pythonpath]
    for side, settings in ("old", replace(project.old, sdk=sdk)), ("modern", project.modern):
        table = {"sdk": settings.sdk, "requirements": [*settings.requirements]}
        if table := {key: value for key, value in table.items() if value}:
            document[side] = table
        if len(settings.requirements) > 3:
            document[side]["requirements"].multiline(True)
    return tomlkit.dumps(document)


def _nearest_declaration(program: Path, root: Path) -> declared.DeclaredDependencies | None:
    """Return the dependencies that are declared nearest to the program, or None if none are.

    A notebook's own cells are read first, and then each folder from the program's up to `root`.
    """
    if Reference("file", str(program)).is_notebook:
        cells = read_cells(program, str(program))
        if declaration := declared.in_cells(program, [cell["source"] for cell in cells]):
            return declaration
    folders = [folder for folder in program.parents if folder.is_relative_to(root)]
    for folder in folders or [root]:
        if declaration := declared.in_folder(folder):
            return declaration
    return None


def _belongs_on_modern_side(requirement: str) -> bool:
    """Check whether one of the app's requirement lines should also apply to the modern side.

    The modern SDK brings its own versions of the packages it needs, which an old pin would break.
    """
    name = package_name(requirement)
    provided = {SDK, *map(package_name, Recipe("modern").shipped_lock.splitlines())} - {""}
    return bool(requirement) and name not in provided
