"""Asking git about the user's repository. Nothing here writes to it."""

import os
import subprocess
from pathlib import Path

from plandiff.errors import UsageError

# A hook sets these, and they would lead every command to the hook's own repository and index.
_OF_A_HOOK = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")


class GitError(UsageError):
    pass


def ask(folder: Path, *arguments: str, **variables: str) -> str:
    environment = {k: v for k, v in os.environ.items() if k not in _OF_A_HOOK}
    try:
        done = subprocess.run(
            ["git", "-C", folder, "--no-optional-locks", "--literal-pathspecs", *arguments],
            env=environment | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except OSError as error:
        raise GitError(f"git cannot be run: {error.strerror}") from error
    if done.returncode:
        raise GitError(os.fsdecode(done.stderr).strip() or f"git {arguments[0]} failed")
    return os.fsdecode(done.stdout).removesuffix("\n")


def listed(folder: Path, command: str, *arguments: str) -> list[str]:
    return ask(folder, command, "-z", *arguments).split("\0")[:-1]


def top_of(folder: Path) -> Path:
    return Path(ask(folder, "rev-parse", "--show-toplevel"))


def commit_of(top: Path, ref: str) -> str:
    try:
        return ask(top, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    except GitError as error:
        advice = "Check its spelling, or fetch it."
        if ask(top, "rev-parse", "--is-shallow-repository") == "true":
            advice = (
                "This clone is shallow. Fetch the rest with `git fetch --unshallow --tags`, or a "
                f"full hash alone with `git fetch --depth=1 origin {ref}`. "
                "On GitHub, give actions/checkout `fetch-depth: 0`."
            )
        raise GitError(f"the repository at {top} has no commit {ref}.\n{advice}") from error
