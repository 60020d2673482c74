"""Make sure that the old code is in a git commit, and point the old side at that commit."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import tomlkit

from plandiff import git
from plandiff.authoring.capture import first_settings
from plandiff.cases.paths import display_path
from plandiff.cases.project import Project
from plandiff.environments.declared import pyproject_requirements, read_toml
from plandiff.environments.pins import is_requirements_file
from plandiff.environments.requirements import SDK, gather_requirements, package_name
from plandiff.errors import UsageError
from plandiff.porting.changes import Change, Port
from plandiff.porting.saved import SavedFile

NO_BASELINE = (
    "the old code has to be in a git commit, for `plandiff run` to compare the port with. "
    'Make one with `git init && git add . && git commit -m "Before the port"`'
)


def head_commit(root: Path) -> str | None:
    """Return the commit at HEAD of the repository that holds `root`, or None if there is none."""
    try:
        return git.resolve_commit(git.repository_root(root), "HEAD")
    except git.GitError:
        return None


def ignored_paths(root: Path) -> set[Path]:
    """Return the files and folders below `root` that git ignores, or none outside a repository."""
    options = "--others", "--ignored", "--exclude-standard", "--directory"
    try:
        return {root / name for name in git.list_entries(root, "ls-files", *options)}
    except git.GitError:
        return set()


def add_old_side_settings(port: Port, project: Project, *, insists: bool) -> None:
    """Add a change to the port that makes the project's settings run the old side at HEAD.

    The old code must be in a commit, and the files to port must have no uncommitted changes.
    Otherwise raise UsageError if `insists` is set, and add a note to the port if it is not.
    A port that changes nothing is left as it is.
    """
    assert project.file is not None
    if not port.changes:
        return
    commit = head_commit(project.file.parent)
    obstacle = "" if commit else NO_BASELINE
    edited = [*(change.file for change in port.changes if change.old is not None), *port.locks]
    if commit and (
        names := _join_paths(
            _not_in_commit(edited, git.repository_root(project.file.parent), commit)
        )
    ):
        obstacle = (
            "these have uncommitted changes, or are in no commit, so the old side would lack "
            f"them: {names}. Commit them"
        )
    if obstacle and insists:
        raise UsageError(f"nothing was written: {obstacle}.")
    if obstacle:
        port.notes.append(obstacle)
    elif not project.old_ref:
        other_names = _join_paths(
            file for file in _uncommitted_files(project.file.parent) if file.suffix == ".py"
        )
        if other_names:
            port.notes.append(
                f"the old side runs the commit, without your changes to {other_names}"
            )
    if commit:
        port.changes = _with_settings_change(port, project, commit)


def _not_in_commit(files: Sequence[Path], top: Path, commit: str) -> list[Path]:
    """Return the files that a commit, with its submodules, does not hold as they are now.

    Contents are compared, since `git status` is silent on ignored and skip-worktree files.
    """
    pending, missing = set(files), []
    blobs = {}
    for entry in git.list_entries(top, "ls-tree", "-r", commit):
        metadata, _, name = entry.partition("\t")
        _, kind, object_id = metadata.split()
        if kind == "commit" and (
            inside := {file for file in pending if file.is_relative_to(top / name)}
        ):
            missing += _not_in_commit(sorted(inside), top / name, object_id)
            pending -= inside
        elif top / name in pending:
            blobs[top / name] = object_id
    same = set()
    # A commit may hold a file's line ends as they are, although git would now convert them.
    for options in ((), ("--no-filters",)) if blobs else ():
        hashes = git.run_git(top, "hash-object", *options, "--", *map(str, blobs)).split()
        same |= {file for file, found in zip(blobs, hashes, strict=True) if found == blobs[file]}
    return [*missing, *pending - same]


def _uncommitted_files(root: Path) -> set[Path]:
    """Return the modified, staged and untracked files of the repository that holds `root`."""
    top = git.repository_root(root)
    entries = git.list_entries(
        top, "status", "--porcelain", "--no-renames", "--untracked-files=all"
    )
    return {top / entry[3:] for entry in entries}


def _join_paths(files: Iterable[Path]) -> str:
    """Return the files' paths for a message, sorted and separated by commas."""
    return ", ".join(sorted(str(display_path(file)) for file in files))


def _with_settings_change(port: Port, project: Project, commit: str) -> list[Change]:
    """Return the port's changes, with one that writes both sides' sources into the settings.

    The settings file need not exist yet, and any earlier change to it is merged in. A `ref` that
    is set already names an older baseline, and stays.
    """
    assert project.file is not None
    changes, release = port.changes, port.release
    other_changes = [change for change in changes if change.file != project.file]
    old_content = project.file.read_bytes() if project.file.exists() else None
    content = next((change.new for change in changes if change.file == project.file), old_content)
    if content is None:
        content = first_settings.render_toml(project, release).encode()
    saved = SavedFile(project.file, content)

    document: Any = tomlkit.parse(saved.text)
    settings = document["tool"]["plandiff"] if project.file.name == "pyproject.toml" else document
    old_side = settings.setdefault("old", tomlkit.table())
    old_side.setdefault("ref", commit)
    if release and "interpreter" not in old_side:
        old_side.setdefault("sdk", release)
    # The requirements file is about to name the modern packages, so the old ones are copied here.
    if project.old.requirements_file in {change.file for change in other_changes}:
        old_side["requirements"] = [
            *gather_requirements(project.old, project.file.parent).without_sdk.requested
        ]
    if port.destination and project.modern.interpreter:
        port.notes.append(
            "the modern side has an `interpreter`; install the new requirements there"
        )
    elif port.destination:
        settings.setdefault("modern", tomlkit.table())["sdk"] = port.destination
    if requirements := _modern_requirements(port, project):
        settings.setdefault("modern", tomlkit.table())["requirements"] = requirements

    new_text = tomlkit.dumps(document)
    old_text = "" if old_content is None else SavedFile(project.file, old_content).text
    change = Change(project.file, old_content, saved.with_text(new_text), (old_text, new_text))
    return other_changes if new_text == old_text else [*other_changes, change]


def _modern_requirements(port: Port, project: Project) -> str | list[str] | None:
    """Return the setting under which the modern side gets what the ported app installs, or None.

    The setting stays as it is if it names a file already, or if the project has several services.
    """
    assert project.file is not None
    modern = project.modern
    names_a_file = modern.requirements_file or any(
        line.startswith("-r") for line in modern.requirements
    )
    if len(port.services) != 1 or not port.requirements or modern.interpreter or names_a_file:
        return None
    file, ported = next(iter(port.requirements.items()))
    lines = list(ported.requested)
    if file.name == "pyproject.toml":
        # A pyproject's groups are for development, so the gate does not install them.
        left_out = _packages_only_in_groups(file)
        lines = [line for line in lines if package_name(line) not in left_out]
    declared = set(map(package_name, lines))
    others = [line for line in modern.requirements if package_name(line) not in declared]
    if not is_requirements_file(file):
        return [*lines, *others]
    name = Path(os.path.relpath(file, project.file.parent)).as_posix()
    return [f"-r {name}", *others] if others else name


def _packages_only_in_groups(pyproject: Path) -> set[str]:
    """Return the packages, other than the SDK, that a pyproject names only in its groups."""
    tables = read_toml(pyproject)
    main, every = (
        set(map(package_name, pyproject_requirements(tables, with_groups=groups)))
        for groups in (False, True)
    )
    return every - main - {SDK}
