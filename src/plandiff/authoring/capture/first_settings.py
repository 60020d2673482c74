"""This module makes a project's first plandiff.toml from the dependencies that its app declares."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import tomlkit

from plandiff.cases.case import Reference
from plandiff.cases.loading import is_project_folder
from plandiff.cases.notebooks import read_cells
from plandiff.cases.paths import display_path
from plandiff.cases.project import LATEST, Project, SideSettings
from plandiff.environments import declared, narrowing, pins
from plandiff.environments.recipes import Recipe
from plandiff.environments.requirements import SDK, Requirements, package_name
from plandiff.environments.type_checker import Script
from plandiff.files import write_atomically


def infer(program: Path, sdk: str | None) -> Project:
    """Return settings for a project in the current folder, whose old side runs the release `sdk`.

    The packages come from the declaration nearest to `program`, such as a requirements.txt.
    Nothing is written.
    """
    root = Path.cwd()
    packages = declared.without_sdk_version(_nearest_packages(program.resolve(), root))
    old = SideSettings(sdk, packages)
    modern = SideSettings(requirements=tuple(filter(_belongs_on_modern_side, packages)))
    return Project(root / "plandiff.toml", _infer_pythonpath(root), old=old, modern=modern)


def find_release(program: Path, sdk: str | None, say: Callable[[str], None]) -> str:
    """Return the release that a program is on, and tell the user how that is known.

    `sdk` is the value of --old-sdk, which takes precedence. Raise UsageError if nothing pins the
    release, and the code fits several that behave differently.
    """
    if sdk:
        release = sdk if sdk == LATEST else narrowing.supported_release(sdk, say)
        say(f"the old SDK is {release}, as --old-sdk says")
        return release
    root, program = Path.cwd(), program.resolve()
    pin = pins.nearest_pin(program, root) or pins.pin_in_folder(root) or pins.only_pin_below(root)
    scripts = {} if pin and pin.release else dict(_scripts_that_use_sdk(root))
    fitting = narrowing.fitting_releases(pin, scripts, say)
    if len(narrowing.one_of_each_behavior(fitting)) > 1:
        raise narrowing.ambiguity_error(fitting)
    reason = f"{display_path(pin.source)} says" if pin and pin.release else "the code's names show"
    say(f"the old SDK is {fitting[-1]}, as {reason}")
    return fitting[-1]


def _scripts_that_use_sdk(root: Path) -> Iterator[tuple[Path, Script]]:
    """Yield each Python file and notebook of the project that names the SDK and can be read."""
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if is_project_folder(Path(folder, name))]
        for file in (Path(folder, name) for name in names if name.endswith((".py", ".ipynb"))):
            with suppress(OSError, ValueError):
                if b"semantic_kernel" in (content := file.read_bytes()):
                    yield file, Script(file, content)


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


def _nearest_packages(program: Path, root: Path) -> tuple[str, ...]:
    """Return the packages that are declared nearest to the program.

    A notebook's own cells are read first, and then each folder from the program's up to `root`.
    """
    if Reference("file", str(program)).is_notebook:
        cells = read_cells(program, str(program))
        packages = declared.pip_words("\n".join(cell["source"] for cell in cells))
        if Requirements(packages).sdk_lines:
            return packages
    folders = [folder for folder in program.parents if folder.is_relative_to(root)]
    return next(filter(None, map(declared.in_folder, folders or [root])), ())


def _belongs_on_modern_side(requirement: str) -> bool:
    """Check whether one of the app's requirement lines should also apply to the modern side.

    The modern SDK brings its own versions of the packages it needs, which an old pin would break.
    """
    name = package_name(requirement)
    provided = {SDK, *map(package_name, Recipe("modern").shipped_lock.splitlines())} - {""}
    return bool(requirement) and name not in provided
