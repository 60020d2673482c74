"""A commit's files in a folder of ours. The working tree and the index are never touched.

What git does not track is linked in from the working tree, so that the two trees differ only in
what git says has changed.
"""

import contextlib
import os
from dataclasses import dataclass, field
from pathlib import Path

from plandiff import git
from plandiff.runtime.snapshots import is_copied

_SUBMODULE = "160000"
_CODE_SUFFIXES = (".py", ".ipynb")


@dataclass(frozen=True)
class Checkout:
    top: Path
    commit: str
    folder: Path
    # The files that the commit has, and those of them that are different today. Both are given by
    # their paths in the working tree.
    tracked: set[Path] = field(default_factory=set, compare=False)
    changed: set[Path] = field(default_factory=set, compare=False)

    def place_of(self, path: Path) -> Path:
        """Return where a path is in this checkout. What is outside the repository stays put."""
        return self.folder / path.relative_to(self.top) if path.is_relative_to(self.top) else path

    def has_code_in(self, folder: Path) -> bool:
        code = (file for file in self.tracked if file.suffix.lower() in _CODE_SUFFIXES)
        return any(file.is_relative_to(folder) for file in code)

    def borrow(self, path: Path) -> None:
        """Let today's file or folder stand in, if the commit has none there."""
        place = self.place_of(path)
        # Through a link of the commit's, its place could be anywhere.
        if place.parent.resolve().is_relative_to(self.folder):
            with contextlib.suppress(FileExistsError, NotADirectoryError):
                place.parent.mkdir(parents=True, exist_ok=True)
                place.symlink_to(path)


def check_out(top: Path, ref: str, folder: Path) -> Checkout:
    checkout = Checkout(top, git.commit_of(top, ref), folder)
    _export(checkout, top, checkout.commit)
    return checkout


def _export(checkout: Checkout, top: Path, commit: str) -> None:
    """Fill in the repository or the submodule at `top`."""
    folder = checkout.place_of(top)
    folder.mkdir(parents=True, exist_ok=True)
    index = str(folder / ".git-index")
    # `git archive` would leave out what is marked export-ignore, and run no smudge filter.
    plainly = "-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false"
    git.ask(top, *plainly, "read-tree", commit, GIT_INDEX_FILE=index)
    git.ask(top, *plainly, "checkout-index", "-a", f"--prefix={folder}/", GIT_INDEX_FILE=index)
    # A change of mode alone is listed too, unless git is told to overlook it.
    by_content = "-c", "core.fileMode=false", "-c", "diff.autoRefreshIndex=true"
    listing = "diff", "-z", "--name-only", "--diff-filter=MT", "--ignore-submodules"
    changed = git.ask(top, *plainly, *by_content, *listing, GIT_INDEX_FILE=index)
    checkout.changed.update(top / name for name in changed.split("\0") if name)
    Path(index).unlink(missing_ok=True)
    for entry in git.listed(top, "ls-tree", "-r", commit):
        about, _, name = entry.partition("\t")
        mode, _, inner = about.split()
        if mode != _SUBMODULE:
            checkout.tracked.add(top / name)
        elif (top / name / ".git").exists():
            _export(checkout, top / name, git.commit_of(top / name, inner))
    _add_untracked(checkout, top)


def _add_untracked(checkout: Checkout, top: Path) -> None:
    """Link in the app's local settings and data, which no commit has and which it ran with."""
    untracked = "ls-files", "--others", "--exclude-standard", "--directory"
    for name in git.listed(top, *untracked, "--ignored"):
        # Git also lists a folder that holds nothing but ignored files, and then those.
        if "__pycache__" not in name:
            checkout.borrow(top / name)
    for name in git.listed(top, *untracked):
        _add_data(checkout, top / name)


def _add_data(checkout: Checkout, path: Path) -> None:
    """Link in an untracked file or folder, but no code: new code is part of the change."""
    place = checkout.place_of(path)
    if path.is_symlink() or not path.is_dir():
        if path.suffix.lower() not in _CODE_SUFFIXES:
            checkout.borrow(path)
    elif is_copied(path) and not place.is_symlink():
        inside = list(path.iterdir()) if os.access(path, os.R_OK | os.X_OK) else []
        if not inside and place.parent.resolve().is_relative_to(checkout.folder):
            with contextlib.suppress(FileExistsError, NotADirectoryError):
                place.mkdir(parents=True)
        for inner in inside:
            _add_data(checkout, inner)
