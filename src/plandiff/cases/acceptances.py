"""The differences that a team has recorded as intended, in NAME.accepted.json beside the case."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from plandiff.cases import stored
from plandiff.files import cache_folder


class Acceptance(BaseModel, extra="forbid"):
    reason: str
    # Each is a difference as the report has it. Its `cause` is there for the reviewer alone.
    differences: list[dict[str, Any]]

    def identities(self) -> set[str]:
        return set(map(identity_of, self.differences))


class Acceptances(BaseModel, extra="forbid"):
    format: int = 1
    runs: dict[str, Acceptance] = {}


def identity_of(recorded: dict[str, Any]) -> str:
    return json.dumps({k: v for k, v in recorded.items() if k != "cause"}, sort_keys=True)


def path_for(case: Path) -> Path:
    return stored.beside(case, "accepted")


def load(case: Path) -> Acceptances:
    path = path_for(case)
    return stored.read(path, Acceptances) if path.exists() else Acceptances()


@contextmanager
def editing(case: Path) -> Iterator[Acceptances]:
    """Read, change and write the file under a lock, so that two commands lose nothing."""
    from filelock import FileLock

    path = path_for(case)
    key = hashlib.sha256(bytes(path.resolve())).hexdigest()[:16]
    with FileLock(cache_folder() / "locks" / f"{key}.lock"):
        acceptances = load(case)
        before = acceptances.model_dump_json()
        yield acceptances
        if acceptances.model_dump_json() == before:
            return
        if acceptances.runs:
            acceptances.runs = dict(sorted(acceptances.runs.items()))
            stored.write(path, acceptances)
        else:
            path.unlink()
