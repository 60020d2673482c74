"""What became of one file, and writing one that must be new."""

from dataclasses import dataclass, field
from pathlib import Path

from plandiff.errors import UsageError


@dataclass(frozen=True)
class Outcome:
    headline: str
    # What the user must do before the plan is checked.
    todos: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def write_new(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        stream = path.open("x", encoding="utf-8", newline="")
        try:
            with stream:
                stream.write(text)
        except BaseException:
            # Half a case would be kept by the next attempt.
            path.unlink()
            raise
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}: {error.filename}") from error
