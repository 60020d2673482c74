"""Splitting a suite over several machines, which agree without talking to each other."""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

from plandiff.cases.case import Case, Run
from plandiff.errors import UsageError
from plandiff.limits import SHARDS


class Shard(NamedTuple):
    number: int
    total: int

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if not (found and 1 <= int(found[1]) <= int(found[2]) <= SHARDS):
            raise UsageError(
                f"--shard {text!r} is not I/N, such as 2/4. "
                f"I counts from 1 to N, and N is at most {SHARDS:,}"
            )
        return cls(int(found[1]), int(found[2]))

    def take(self, selection: Sequence[tuple[Case, Run]]) -> list[tuple[Case, Run]]:
        """Deal the runs out like cards, so that the runs of a slow case are spread too."""
        keys = _keys(selection)
        deck = sorted(range(len(keys)), key=keys.__getitem__)
        return [selection[index] for index in sorted(deck[self.number - 1 :: self.total])]


WHOLE = Shard(1, 1)


def fingerprint(selection: Sequence[tuple[Case, Run]], terms: object) -> str:
    """The same wherever the same runs, of the same case files, are judged on the same terms."""
    files = {case.path for case, _ in selection}
    contents = sorted(_digest(file) for file in files if file.is_file())
    whole = json.dumps([sorted(_keys(selection)), contents, terms])
    return hashlib.sha256(whole.encode()).hexdigest()[:16]


def _digest(file: Path) -> str:
    # By lines, since git may check a file out with CRLF on one of the machines.
    return hashlib.sha256(b"\n".join(file.read_bytes().splitlines())).hexdigest()


def _keys(selection: Sequence[tuple[Case, Run]]) -> list[tuple[str, str]]:
    # Relative, since each machine may have its checkout in another place.
    files = {case.path for case, _ in selection}
    names = {file: Path(os.path.relpath(file)).as_posix() for file in files}
    return [(names[case.path], run.key) for case, run in selection]
