"""A commit's files in a folder of ours. The working tree and the index are never touched."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from plandiff import git
from plandiff.runtime.snapshots import is_dotenv

_SUBMODULE = "160000"


@dataclass(frozen=True)
class Checkout:
    top: Path
    commit: str
    folder: Path

    def place_of(self, path: Path) -> Path:
        """What is outside the repository stays where it is."""
        return self.folder / path.relative_to(self.top) if path.is_relative_to(self.top) else path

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
    _export(top, checkout.commit, folder)
    # No commit has the app's local settings and data, and it ran with them all the same.
    untracked = "ls-files", "--others", "--exclude-standard"
    ignored = git.listed(top, *untracked, "--ignored", "--directory")
    for name in [*ignored, *filter(is_dotenv, git.listed(top, *untracked))]:
        # Git also lists a folder that holds nothing but ignored files, and then those.
        if "__pycache__" not in name:
            checkout.borrow(top / name)
    return checkout


def _export(top: Path, commit: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    index = folder / ".git-index"
    # `git archive` would leave out what is marked export-ignore, and run no smudge filter.
    plainly = "-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false"
    git.ask(top, *plainly, "read-tree", commit, GIT_INDEX_FILE=str(index))
    git.ask(top, *plainly, "checkout-index", "-a", f"--prefix={folder}/", GIT_INDEX_FILE=str(index))
    index.unlink(missing_ok=True)
    for entry in git.listed(top, "ls-tree", "-r", commit):
        about, _, name = entry.partition("\t")
        mode, _, inner = about.split()
        if mode == _SUBMODULE and (top / name / ".git").exists():
            _export(top / name, git.commit_of(top / name, inner), folder / name)
