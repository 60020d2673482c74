"""What a run did to its scratch folder, read once its process is gone, however that came about."""

import contextlib
import filecmp
import json
import os
import shutil
import sqlite3
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from plandiff.worker import wire
from plandiff.worker.run import isolation
from plandiff.worker.tracing.values import Encoding, typed

_SQLITE_HEADER = b"SQLite format 3\0"
_SQLITE_COMPANIONS = ("-journal", "-wal", "-shm")
_SQLITE_SCHEMA = {
    "sqlite_master": "SELECT name, sql FROM sqlite_master",
    "pragma_user_version": "SELECT * FROM pragma_user_version WHERE user_version != 0",
}


def take_changes(job: wire.Job) -> dict[str, Any]:
    """Each file that was made, changed or deleted. The folder is removed."""
    # Most runs leave it empty, and this is all that they cost.
    with contextlib.suppress(OSError):
        if not job["files"]:
            os.rmdir(job["folder"])
            return {}
    try:
        return _changes(job, Encoding(wire.aliases(job)))
    finally:
        shutil.rmtree(job["folder"], ignore_errors=True)


def _changes(job: wire.Job, values: Encoding) -> dict[str, Any]:
    folder = Path(job["folder"])
    present = sorted(folder.rglob("*"))
    originals = {place: source for source, place in isolation.copies(job) if source.is_file()}
    changes: dict[Path, Any] = {
        place: typed("deleted", None) for place in originals if not place.exists()
    }
    for path in present:
        original = originals.get(path)
        if path.is_symlink():
            changes[path] = typed("link", values.text(os.readlink(path)))
        elif not path.is_file() or _is_companion(path) or _is_untouched(original, path):
            continue
        elif not _is_database(path):
            changes[path] = values.encode(_content(path))
        elif rows := _changed_rows(original, path, values):
            changes[path] = rows
    return {values.text(p.relative_to(folder).as_posix()): c for p, c in changes.items()}


def _is_untouched(original: Path | None, path: Path) -> bool:
    is_same = original and filecmp.cmp(original, path, shallow=False)
    # A database's newest rows may be in its log alone.
    return bool(is_same) and not os.path.exists(f"{path}-wal")


def _content(path: Path) -> str | bytes:
    data = path.read_bytes()
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def _is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def _is_companion(path: Path) -> bool:
    database = path.with_name(path.name.rpartition("-")[0] or path.name)
    return path.name.endswith(_SQLITE_COMPANIONS) and database.is_file() and _is_database(database)


def _changed_rows(original: Path | None, path: Path, values: Encoding) -> dict[str, Any]:
    """For each table, the rows that came and went. An update is one of each."""
    before = _rows(original, values) if original and _is_database(original) else {}
    after = _rows(path, values)
    changes = {}
    for table in sorted(before.keys() | after.keys()):
        had, has = before.get(table, Counter()), after.get(table, Counter())
        if had != has:
            changes[table] = {
                name: [json.loads(row) for row in sorted(rows.elements())]
                for name, rows in (("added", has - had), ("removed", had - has))
            }
    return changes


def _rows(path: Path, values: Encoding) -> dict[str, Counter[str]]:
    """The committed rows, read from a copy, since opening a database may roll its journal back."""
    with tempfile.TemporaryDirectory() as folder:
        copy = os.path.join(folder, "copy")
        for suffix in ("", "-journal", "-wal"):
            with contextlib.suppress(FileNotFoundError):
                shutil.copyfile(f"{path}{suffix}", copy + suffix)
        with contextlib.closing(sqlite3.connect(copy)) as database:
            database.row_factory = sqlite3.Row
            database.text_factory = lambda data: data.decode(errors="surrogateescape")
            # Virtual tables have no pages; their rows are in ordinary tables beside them.
            listing = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"
            queries = _SQLITE_SCHEMA | {
                name: 'SELECT * FROM "{}"'.format(name.replace('"', '""'))
                for (name,) in database.execute(listing)
            }
            return {
                table: Counter(json.dumps(values.encode(dict(r))) for r in database.execute(query))
                for table, query in queries.items()
            }
