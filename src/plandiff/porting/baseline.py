"""Making sure that the old code is in a commit, and pointing the old side at that."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import tomlkit

from plandiff import git
from plandiff.authoring.capture import first_settings
from plandiff.cases.paths import shown
from plandiff.cases.project import Project
from plandiff.environments.requirements import gather
from plandiff.errors import UsageError
from plandiff.porting.changes import Change, Port
from plandiff.porting.saved import Saved

NO_BASELINE = (
    "the old code has to be in a git commit, for `plandiff run` to compare the port with. "
    'Make one with `git init && git add . && git commit -m "Before the port"`'
)


def head_of(root: Path) -> str | None:
    try:
        return git.commit_of(git.top_of(root), "HEAD")
    except git.GitError:
        return None


def ignored_in(root: Path) -> set[Path]:
    options = "--others", "--ignored", "--exclude-standard", "--directory"
    try:
        return {root / name for name in git.listed(root, "ls-files", *options)}
    except git.GitError:
        return set()


def add_to(port: Port, project: Project, *, insists: bool) -> None:
    """Add the change to the settings. What stands in its way is an error if it `insists`."""
    assert project.file is not None
    if not port.changes:
        return
    commit = head_of(project.file.parent)
    dirty = _uncommitted(project.file.parent) if commit else set()
    obstacle = "" if commit else NO_BASELINE
    if names := _listed(c.file for c in port.changes if c.old is not None and c.file in dirty):
        obstacle = (
            f"these have uncommitted changes, which the old side would lack: {names}. Commit them"
        )
    if obstacle and insists:
        raise UsageError(f"nothing was written: {obstacle}.")
    if obstacle:
        port.notes.append(obstacle)
    elif others := _listed(file for file in dirty if file.suffix == ".py" and not project.old_ref):
        port.notes.append(f"the old side runs the commit, without your changes to {others}")
    if commit:
        port.changes = _with_settings(port.changes, project, port.release, commit)


def _uncommitted(root: Path) -> set[Path]:
    top = git.top_of(root)
    entries = git.listed(top, "status", "--porcelain", "--no-renames", "--untracked-files=all")
    return {top / entry[3:] for entry in entries}


def _listed(files: Iterable[Path]) -> str:
    return ", ".join(sorted(str(shown(file)) for file in files))


def _with_settings(
    changes: Sequence[Change], project: Project, release: str, commit: str
) -> list[Change]:
    """`project.file` need not exist yet. A `ref` that is set is the older baseline, and stays."""
    assert project.file is not None
    rest = [change for change in changes if change.file != project.file]
    old = project.file.read_bytes() if project.file.exists() else None
    own = next((c.new for c in changes if c.file == project.file), old)
    saved = Saved(
        project.file, first_settings.text_of(project, release).encode() if own is None else own
    )
    document: Any = tomlkit.parse(saved.text)
    settings = document["tool"]["plandiff"] if project.file.name == "pyproject.toml" else document
    side = settings.setdefault("old", tomlkit.table())
    side.setdefault("ref", commit)
    if "interpreter" not in side:
        side.setdefault("sdk", release)
    # The file is about to name the modern packages.
    if project.old.requirements_file in {change.file for change in rest}:
        side["requirements"] = [*gather(project.old, project.file.parent).without_sdk.wanted]
    text = tomlkit.dumps(document)
    before = "" if old is None else Saved(project.file, old).text
    return [
        *rest,
        *[Change(project.file, old, saved.with_text(text), (before, text))] * (text != before),
    ]
