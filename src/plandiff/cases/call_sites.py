"""Read and write NAME.calls.json, which says what the captured app called in the SDK, and where."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import BaseModel

from plandiff.cases import stored


class CallSite(BaseModel, extra="forbid", frozen=True):
    """A CallSite is a call of a method in the app's code, with the classes that it was made on."""

    cell: int | None = None
    line: int
    method: str
    # "" stands for any class that is not the SDK's.
    classes: tuple[str, ...]


class _FileCalls(BaseModel, extra="forbid"):
    """_FileCalls holds the call sites of one version of one of the app's files."""

    sha256: str
    calls: list[CallSite] = []


class _Calls(BaseModel, extra="forbid"):
    """_Calls is the schema of NAME.calls.json."""

    format: int = 1
    # The paths start from the case's folder.
    files: dict[str, _FileCalls] = {}


def add(case: Path, sites: Iterable[tuple[Path, CallSite]]) -> None:
    """Add call sites to those beside a case. Those of an earlier version of a file are dropped."""
    path = stored.path_beside(case, "calls")
    content = stored.read(path, _Calls) if path.exists() else _Calls()
    before = content.model_dump_json()
    for file, site in sites:
        name = Path(os.path.relpath(file, case.resolve().parent)).as_posix()
        digest = _digest(file.read_bytes())
        if name not in content.files or content.files[name].sha256 != digest:
            content.files[name] = _FileCalls(sha256=digest)
        calls = {*content.files[name].calls, site}
        content.files[name].calls = sorted(
            calls, key=lambda c: (c.cell or 0, c.line, c.method, c.classes)
        )
    if content.model_dump_json() != before:
        stored.write(path, content)


def load(case: Path) -> Iterator[tuple[Path, CallSite]]:
    """Yield the call sites beside a case, for those files that have not changed since."""
    path = stored.path_beside(case, "calls")
    if not path.exists():
        return
    for name, file_calls in stored.read(path, _Calls).files.items():
        file = (case.resolve().parent / name).resolve()
        if file.is_file() and _digest(file.read_bytes()) == file_calls.sha256:
            yield from ((file, site) for site in file_calls.calls)


def _digest(content: bytes) -> str:
    """Return the SHA-256 of a file's content, whatever its line endings."""
    return hashlib.sha256(b"\n".join(content.splitlines())).hexdigest()
