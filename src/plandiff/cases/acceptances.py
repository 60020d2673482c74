"""The differences that a team has recorded as intended, in NAME.accepted.json beside the case."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, model_validator

from plandiff.cases import stored
from plandiff.cases.case import Case
from plandiff.cases.model_settings import by_cause
from plandiff.cases.runs import current_keys
from plandiff.files import cache_folder

FORMAT = 2

# A difference as the report has it, with its place. Its `cause` is there for the reviewer alone.
Record = dict[str, Any]


class Acceptance(BaseModel, extra="forbid"):
    reason: str
    # The one that it was made in, which says what its records could tell apart.
    format: int = Field(FORMAT, ge=1, le=FORMAT)
    differences: list[Record]


class Acceptances(BaseModel, extra="forbid"):
    format: int = FORMAT
    runs: dict[str, Acceptance] = {}

    @model_validator(mode="after")
    def _upgrade(self) -> Self:
        for acceptance in self.runs.values():
            acceptance.format = min(acceptance.format, self.format)
            if acceptance.format == 1:
                acceptance.differences = list(_as_compared_today(acceptance.differences))
        self.format = FORMAT
        return self

    def renamed_for(self, case: Case) -> Self:
        """Under today's names for its runs, which no longer hold a secret."""
        if self.runs:
            keys = current_keys(case, self.runs)
            self.runs = {keys[key]: acceptance for key, acceptance in self.runs.items()}
        return self


def _as_compared_today(records: list[Record]) -> Iterator[Record]:
    """Format 1 held a request's settings as one, with those at the API's own defaults."""
    settings: dict[str, Record] = {}
    for record in records:
        sides = record.get("old"), record.get("modern")
        if record.get("field") == "settings" and all(isinstance(side, dict) for side in sides):
            parts = (
                record | {"old": old, "modern": now}
                for old, now in by_cause(record["old"], record["modern"])
            )
            settings |= {identity_of(part): part for part in parts}
        else:
            yield record
    yield from settings.values()


def identity_of(record: Record) -> str:
    return json.dumps({k: v for k, v in record.items() if k != "cause"}, sort_keys=True)


def sealed(shown: Record, exact: Record) -> Record:
    """What to store. If secrets were taken out of it, a digest still holds it to them."""
    if identity_of(shown) == identity_of(exact):
        return shown
    return shown | {"seal": _seal(exact, os.urandom(16).hex())}


def is_sealed_over(stored: Record, exact: Record) -> bool:
    seal = str(stored["seal"])
    return seal == _seal(exact, seal.partition(":")[0])


def _seal(record: Record, salt: str) -> str:
    # Salted and slow, since a plain hash of a password is as good as the password.
    text = identity_of(record).encode()
    return f"{salt}:{hashlib.scrypt(text, salt=salt.encode(), n=2**14, r=8, p=1, dklen=16).hex()}"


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
