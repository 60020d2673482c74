"""The ways plandiff itself can fail. A plan's failure is data, and is not among them."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

NEEDS_ENDPOINT = "needs the model's URL: add --endpoint URL, or set PLANDIFF_ENDPOINT"


class PlandiffError(Exception):
    """Nothing could be compared. The message names the cause and what to do next."""

    exit_code = 3


class UsageError(PlandiffError):
    """The command line, a setting or one of the user's files is wrong."""

    exit_code = 2


@dataclass(frozen=True)
class Mistake:
    file: Path
    line: int
    key: str
    problem: str
    suggestion: str = ""

    def __str__(self) -> str:
        where = f"{self.file}:{self.line}: " + (f"{self.key}: " if self.key else "")
        return where + self.problem + (f"\n    {self.suggestion}" if self.suggestion else "")


class MistakesError(UsageError):
    """Every mistake in the files that were read, so that one pass mends them all."""

    def __init__(self, mistakes: Iterable[Mistake]) -> None:
        self.mistakes = list(dict.fromkeys(mistakes))
        super().__init__("\n".join(map(str, self.mistakes)))


def other_release(release: str) -> str:
    return (
        f"If the app is written for another Semantic Kernel than {release}, name its own with "
        "--old-sdk, or with `sdk` under [old] in plandiff.toml"
    )
