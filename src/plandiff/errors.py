"""Define the errors with which plandiff itself fails.

A plan that fails during a run raises none of these: that failure is data in the run's trace.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

# This ends the message about an option that cannot work without a real model.
NEEDS_ENDPOINT = "needs the model's URL: add --endpoint URL, or set PLANDIFF_ENDPOINT"


class PlandiffError(Exception):
    """A PlandiffError means that nothing could be compared. Its message says why and what to do."""

    exit_code = 3


class UsageError(PlandiffError):
    """A UsageError means that the command line, a setting or one of the user's files is wrong."""

    exit_code = 2


@dataclass(frozen=True)
class Mistake:
    """A Mistake is one problem in a user's file, with its line, its key and a suggested fix."""

    file: Path
    line: int
    key: str
    problem: str
    suggestion: str = ""

    def __str__(self) -> str:
        text = f"{self.file}:{self.line}: "
        if self.key:
            text += f"{self.key}: "
        text += self.problem
        if self.suggestion:
            text += f"\n    {self.suggestion}"
        return text


class MistakesError(UsageError):
    """A MistakesError lists every mistake in the files read, so one pass can mend them all."""

    def __init__(self, mistakes: Iterable[Mistake]) -> None:
        self.mistakes = list(dict.fromkeys(mistakes))
        super().__init__("\n".join(map(str, self.mistakes)))


def other_release_hint(release: str) -> str:
    """Return the hint on how to choose an old SDK other than `release`."""
    return (
        f"If the app is written for another Semantic Kernel than {release}, name that release "
        "with --old-sdk, or with `sdk` under [old] in plandiff.toml"
    )
