"""Make sure that the old code is in a git commit, and point the old side at that commit."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import tomlkit

from plandiff import git
from plandiff.authoring.capture import first_settings
from plandiff.cases.paths import display_path
from plandiff.cases.project import Project
from plandiff.environments.requirements import gather_requirements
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
    uncommitted = _uncommitted_files(project.file.parent) if commit else set()
    obstacle = "" if commit else NO_BASELINE
    edited = (change.file for change in port.changes if change.old is not None)
    if names := _join_paths(file for file in edited if file in uncommitted):
        obstacle = (
            f"these have uncommitted changes, which the old side would lack: {names}. Commit them"
        )
    if obstacle and insists:
        raise UsageError(f"nothing was written: {obstacle}.")
    if obstacle:
        port.notes.append(obstacle)
    elif not project.old_ref:
        other_names = _join_paths(file for file in uncommitted if file.suffix == ".py")
        if other_names:
            port.notes.append(
                f"the old side runs the commit, without your changes to {other_names}"
            )
    if commit:
        port.changes = _with_settings_change(port.changes, project, port.release, commit)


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


def _with_settings_change(
    changes: Sequence[Change], project: Project, release: str, commit: str
) -> list[Change]:
    """Return `changes` with a change that writes the old side's commit and SDK into the settings.

    The settings file need not exist yet, and any earlier change to it is merged in. A `ref` that
    is set already names an older baseline, and stays.
    """
    assert project.file is not None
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
    if "interpreter" not in old_side:
        old_side.setdefault("sdk", release)
    # The requirements file is about to name the modern packages, so the old ones are copied here.
    if project.old.requirements_file in {change.file for change in other_changes}:
        old_side["requirements"] = [
            *gather_requirements(project.old, project.file.parent).without_sdk.requested
        ]

    new_text = tomlkit.dumps(document)
    old_text = "" if old_content is None else SavedFile(project.file, old_content).text
    change = Change(project.file, old_content, saved.with_text(new_text), (old_text, new_text))
    return other_changes if new_text == old_text else [*other_changes, change]
