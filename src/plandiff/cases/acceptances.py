"""Read and write NAME.accepted.json, in which a team records a case's intended differences."""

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
from plandiff.cases.model_settings import split_by_cause
from plandiff.cases.runs import current_keys
from plandiff.files import cache_folder

FORMAT = 2

# A Record is one difference as the report gives it, with its place in the run. Its `cause` is only
# there for someone who reviews the file, and is ignored in matching.
Record = dict[str, Any]


class Acceptance(BaseModel, extra="forbid"):
    """An Acceptance holds the differences that are accepted for one run, and the reason."""

    reason: str
    # The format in which the acceptance was made, which decides what its records can tell apart.
    format: int = Field(FORMAT, ge=1, le=FORMAT)
    differences: list[Record]


class Acceptances(BaseModel, extra="forbid"):
    """An Acceptances is the content of one file: each run's Acceptance, by the run's key."""

    format: int = FORMAT
    runs: dict[str, Acceptance] = {}

    @model_validator(mode="after")
    def _upgrade(self) -> Self:
        """Bring a file that was read in an older format up to the current format."""
        for acceptance in self.runs.values():
            acceptance.format = min(acceptance.format, self.format)
            if acceptance.format == 1:
                acceptance.differences = list(_upgrade_format_1(acceptance.differences))
        self.format = FORMAT
        return self

    def upgrade_keys(self, case: Case) -> Self:
        """Change the runs' keys in place to their current form in `case`, and return self.

        An earlier release could leave a secret in a run's name, and current names hold none.
        """
        if self.runs:
            keys = current_keys(case, self.runs)
            self.runs = {keys[key]: acceptance for key, acceptance in self.runs.items()}
        return self


def _upgrade_format_1(records: list[Record]) -> Iterator[Record]:
    """Yield format 1's records, with each record of a request's settings split by cause.

    Format 1 held all of a request's settings in one record, including settings at the API's own
    defaults. The split records come last, without duplicates.
    """
    split_records: dict[str, Record] = {}
    for record in records:
        sides = record.get("old"), record.get("modern")
        if record.get("field") == "settings" and all(isinstance(side, dict) for side in sides):
            for old, modern in split_by_cause(record["old"], record["modern"]):
                part = record | {"old": old, "modern": modern}
                split_records[identity_of(part)] = part
        else:
            yield record
    yield from split_records.values()


def identity_of(record: Record) -> str:
    """Return a text that is equal for two records of the same difference, whatever their cause."""
    return json.dumps({k: v for k, v in record.items() if k != "cause"}, sort_keys=True)


def seal_if_redacted(redacted: Record, exact: Record) -> Record:
    """Return the record to store for a difference, given its redacted and its exact record.

    If redaction changed the record, a `seal` is added. The seal is a digest of the exact record, so
    the acceptance still applies only to the same secrets.
    """
    if identity_of(redacted) == identity_of(exact):
        return redacted
    return redacted | {"seal": _make_seal(exact, os.urandom(16).hex())}


def matches_seal(record: Record, exact: Record) -> bool:
    """Check whether the `seal` of a stored record was made from the record `exact`."""
    seal = str(record["seal"])
    return seal == _make_seal(exact, seal.partition(":")[0])


def _make_seal(record: Record, salt: str) -> str:
    """Return "SALT:DIGEST" for a record."""
    # The digest is salted and slow, since a plain hash of a password is as good as the password.
    text = identity_of(record).encode()
    return f"{salt}:{hashlib.scrypt(text, salt=salt.encode(), n=2**14, r=8, p=1, dklen=16).hex()}"


def path_for(case_file: Path) -> Path:
    """Return the path of a case's acceptance file, which may not exist."""
    return stored.path_beside(case_file, "accepted")


def load(case_file: Path) -> Acceptances:
    """Return a case's acceptances, which are empty if it has no such file. May raise UsageError."""
    path = path_for(case_file)
    return stored.read(path, Acceptances) if path.exists() else Acceptances()


@contextmanager
def editing(case_file: Path) -> Iterator[Acceptances]:
    """Yield a case's acceptances to be changed, and save any change when the block ends.

    The file is deleted if no run is left in it. A lock is held throughout, so that two commands do
    not lose each other's changes.
    """
    from filelock import FileLock

    path = path_for(case_file)
    key = hashlib.sha256(bytes(path.resolve())).hexdigest()[:16]
    with FileLock(cache_folder() / "locks" / f"{key}.lock"):
        acceptances = load(case_file)
        before = acceptances.model_dump_json()
        yield acceptances
        if acceptances.model_dump_json() == before:
            return
        if acceptances.runs:
            acceptances.runs = dict(sorted(acceptances.runs.items()))
            stored.write(path, acceptances)
        else:
            path.unlink()
