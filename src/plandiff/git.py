"""Run git to read the user's repository. Nothing here writes to the repository."""

import os
import subprocess
from pathlib import Path

from plandiff.errors import UsageError

# A git hook sets these variables. They would lead every command to the hook's repository and index.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")


class GitError(UsageError):
    """A GitError means that git could not be started, or that a git command failed."""


def run_git(folder: Path, *arguments: str, **variables: str) -> str:
    """Run git in `folder`, and return its output without the final newline.

    `variables` are added to git's environment. Raise GitError, with git's message, if it fails.
    """
    environment = {k: v for k, v in os.environ.items() if k not in _HOOK_VARIABLES}
    try:
        process = subprocess.run(
            ["git", "-C", folder, "--no-optional-locks", "--literal-pathspecs", *arguments],
            env=environment | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except OSError as error:
        raise GitError(
            f"git cannot be run: {error.strerror}. Check that it is installed and on PATH"
        ) from error
    if process.returncode:
        raise GitError(os.fsdecode(process.stderr).strip() or f"git {arguments[0]} failed")
    return os.fsdecode(process.stdout).removesuffix("\n")


def list_entries(folder: Path, command: str, *arguments: str) -> list[str]:
    """Run a git command with `-z`, and return the entries that it lists."""
    # Every entry ends in a NUL, so the last piece is empty.
    return run_git(folder, command, "-z", *arguments).split("\0")[:-1]


def repository_root(folder: Path) -> Path:
    """Return the root of the working tree that contains `folder`, or raise GitError."""
    return Path(run_git(folder, "rev-parse", "--show-toplevel"))


def resolve_commit(top: Path, ref: str) -> str:
    """Return the full hash of the commit that `ref` names in the repository at `top`.

    Raise GitError, with advice on fetching, if the repository has no such commit.
    """
    try:
        return run_git(top, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    except GitError as error:
        advice = "Check its spelling, or fetch it."
        if run_git(top, "rev-parse", "--is-shallow-repository") == "true":
            advice = (
                "This clone is shallow. Fetch the rest with `git fetch --unshallow --tags`, or a "
                f"full hash alone with `git fetch --depth=1 origin {ref}`. "
                "On GitHub, give actions/checkout `fetch-depth: 0`."
            )
        raise GitError(f"the repository at {top} has no commit {ref}.\n{advice}") from error
