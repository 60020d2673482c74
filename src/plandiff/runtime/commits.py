"""Export a commit's files to a temporary folder, without touching the working tree or the index.

Files that git does not track are linked in from the working tree, so that the two trees differ only
in what git says has changed.
"""

import contextlib
import os
from dataclasses import dataclass, field
from pathlib import Path

from plandiff import git
from plandiff.runtime.snapshots import is_copied

_SUBMODULE_MODE = "160000"
_CODE_SUFFIXES = (".py", ".ipynb")


@dataclass(frozen=True)
class Checkout:
    """A Checkout is an exported copy of one commit of the user's repository."""

    # The top folder of the user's working tree.
    work_tree: Path
    commit: str
    # The folder that holds the exported files.
    folder: Path
    # The commit's files, by their paths in the working tree.
    tracked: set[Path] = field(default_factory=set, compare=False)
    # The commit's files that have other content in the working tree, by their paths there.
    changed: set[Path] = field(default_factory=set, compare=False)
    # The working tree's files that the commit lacks and git does not ignore. Each has its path in
    # the commit if git knows it to have been moved, and None otherwise.
    added: dict[Path, Path | None] = field(default_factory=dict, compare=False)

    def checkout_path(self, path: Path) -> Path:
        """Map a working-tree path into this checkout. A path outside the repository is kept."""
        if path.is_relative_to(self.work_tree):
            return self.folder / path.relative_to(self.work_tree)
        return path

    def has_code_in(self, folder: Path) -> bool:
        """Check whether the commit has a Python file or a notebook below a working-tree folder."""
        code_files = (file for file in self.tracked if file.suffix.lower() in _CODE_SUFFIXES)
        return any(file.is_relative_to(folder) for file in code_files)

    def link_from_work_tree(self, path: Path) -> None:
        """Link a working-tree file or folder into the checkout, unless that path is taken."""
        link = self.checkout_path(path)
        # A symlink in the commit could lead out of the checkout, where nothing may be written.
        if link.parent.resolve().is_relative_to(self.folder):
            with contextlib.suppress(FileExistsError, NotADirectoryError):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(path)


def check_out(work_tree: Path, ref: str, folder: Path) -> Checkout:
    """Export the commit that `ref` names, from the repository at `work_tree`, into `folder`."""
    checkout = Checkout(work_tree, git.resolve_commit(work_tree, ref), folder)
    _export(checkout, work_tree, checkout.commit)
    return checkout


def _export(checkout: Checkout, repository: Path, commit: str) -> None:
    """Export a commit of the repository or of a submodule, and link in its untracked files.

    This also fills in the checkout's `tracked`, `changed` and `added`, and exports each initialised
    submodule.
    """
    folder = checkout.checkout_path(repository)
    folder.mkdir(parents=True, exist_ok=True)
    index = str(folder / ".git-index")
    # `git archive` would leave out what is marked export-ignore, and run no smudge filter.
    full_checkout = "-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false"
    git.run_git(repository, *full_checkout, "read-tree", commit, GIT_INDEX_FILE=index)
    git.run_git(
        repository,
        *full_checkout,
        "checkout-index",
        "-a",
        f"--prefix={folder}/",
        GIT_INDEX_FILE=index,
    )
    # A change of mode alone is listed too, unless git is told to overlook it.
    by_content = "-c", "core.fileMode=false", "-c", "diff.autoRefreshIndex=true"
    list_changed = "diff", "-z", "--name-only", "--diff-filter=MT", "--ignore-submodules"
    changed = git.run_git(
        repository, *full_checkout, *by_content, *list_changed, GIT_INDEX_FILE=index
    )
    checkout.changed.update(repository / name for name in changed.split("\0") if name)
    Path(index).unlink(missing_ok=True)
    for entry in git.list_entries(repository, "ls-tree", "-r", commit):
        metadata, _, name = entry.partition("\t")
        mode, _, object_id = metadata.split()
        if mode != _SUBMODULE_MODE:
            checkout.tracked.add(repository / name)
        elif (repository / name / ".git").exists():
            _export(checkout, repository / name, git.resolve_commit(repository / name, object_id))
    _note_added_files(checkout, repository, commit)
    _link_untracked(checkout, repository)


def _note_added_files(checkout: Checkout, repository: Path, commit: str) -> None:
    """Fill in the checkout's `added` for the repository, or for one of its submodules."""
    for name in git.list_entries(
        repository, "ls-files", "--cached", "--others", "--exclude-standard"
    ):
        if repository / name not in checkout.tracked:
            checkout.added[repository / name] = None
    list_moves = "diff", "--find-renames", "--diff-filter=R", "--name-status", commit, "--"
    # Each move is listed as three entries: its status, the old name and the new name.
    moves = git.list_entries(repository, *list_moves)
    for old_name, new_name in zip(moves[1::3], moves[2::3], strict=True):
        checkout.added[repository / new_name] = repository / old_name


def _link_untracked(checkout: Checkout, repository: Path) -> None:
    """Link in the app's local settings and data, which the app needs and no commit has."""
    list_untracked = "ls-files", "--others", "--exclude-standard", "--directory"
    for name in git.list_entries(repository, *list_untracked, "--ignored"):
        # Git also lists a folder that holds nothing but ignored files, and then each file.
        if "__pycache__" not in name:
            checkout.link_from_work_tree(repository / name)
    for name in git.list_entries(repository, *list_untracked):
        _link_data(checkout, repository / name)


def _link_data(checkout: Checkout, path: Path) -> None:
    """Link in the untracked files at a path, but no code: new code is part of the change."""
    destination = checkout.checkout_path(path)
    if path.is_symlink() or not path.is_dir():
        if path.suffix.lower() not in _CODE_SUFFIXES:
            checkout.link_from_work_tree(path)
    elif is_copied(path) and not destination.is_symlink():
        children = list(path.iterdir()) if os.access(path, os.R_OK | os.X_OK) else []
        if not children and destination.parent.resolve().is_relative_to(checkout.folder):
            with contextlib.suppress(FileExistsError, NotADirectoryError):
                destination.mkdir(parents=True)
        for child in children:
            _link_data(checkout, child)
