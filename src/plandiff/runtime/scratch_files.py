"""What a run did to its scratch folder, read once its process is gone, however that came about."""

import contextlib
import filecmp
import json
import os
import shutil
import sqlite3
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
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


def take_changes(job: wire.Job, writes: Sequence[wire.RowsWritten]) -> dict[str, Any]:
    """Return each file that was made, written or deleted, and remove the folder."""
    # Most runs leave it empty, and this is all that they cost.
    with contextlib.suppress(OSError):
        if not job["files"]:
            os.rmdir(job["folder"])
            return {}
    try:
        return _changes(job, writes, Encoding(wire.aliases(job)))
    finally:
        shutil.rmtree(job["folder"], ignore_errors=True)


def _changes(job: wire.Job, writes: Sequence[wire.RowsWritten], values: Encoding) -> dict[str, Any]:
    folder = Path(job["folder"])
    present = sorted(folder.rglob("*"))
    originals = {
        place: source
        for source, place in isolation.copies(job["files"], job["folder"])
        if source.is_file()
    }
    changes: dict[Path, Any] = {
        place: typed("deleted", None) for place in originals if not place.exists()
    }
    writes_by_file = defaultdict(list)
    for write in writes:
        writes_by_file[write.file].append(write)
    for path in present:
        original, own_writes = originals.get(path), writes_by_file[str(path)]
        is_as_it_was = not own_writes and path.is_file() and _is_untouched(original, path)
        if path.is_symlink():
            changes[path] = typed("link", values.text(os.readlink(path)))
        elif not path.is_file() or _is_companion(path) or is_as_it_was:
            continue
        elif not _is_database(path):
            changes[path] = values.encode(_content(path))
        elif rows := _changed_rows(original, path, own_writes, values):
            changes[path] = rows
    return {values.text(p.relative_to(folder).as_posix()): c for p, c in changes.items()}


def _is_untouched(original: Path | None, path: Path) -> bool:
    # A database's newest rows may be in its log alone.
    if original is None or os.path.exists(f"{path}-wal"):
        return False
    has_its_time = original.stat().st_mtime_ns == path.stat().st_mtime_ns
    return has_its_time and filecmp.cmp(original, path, shallow=False)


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


def _changed_rows(
    original: Path | None, path: Path, writes: Sequence[wire.RowsWritten], values: Encoding
) -> dict[str, Any]:
    """Return the rows that came and went in each table. An update is one of each."""
    before: dict[str, Counter[str]] = {}
    if original and _is_database(original):
        with _opened(original) as database:
            before = _rows(database, values)
    with _opened(path) as database:
        after = _rows(database, values)
        written = {table: _written_rows(database, table, writes, values) for table in before}
    changes = {}
    for table in sorted(before.keys() | after.keys()):
        had, has = before.get(table, Counter()), after.get(table, Counter())
        # A row that was written as it stood counts as an update.
        untouched = (had & has) - (written.get(table, Counter()) - (has - had))
        if had != untouched or has != untouched:
            changes[table] = {
                name: [json.loads(row) for row in sorted((rows - untouched).elements())]
                for name, rows in (("added", has), ("removed", had))
            }
    return changes


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    """Open a copy of a database, since opening one may roll its journal back."""
    with tempfile.TemporaryDirectory() as folder:
        copy = os.path.join(folder, "copy")
        for suffix in ("", "-journal", "-wal"):
            with contextlib.suppress(FileNotFoundError):
                shutil.copyfile(f"{path}{suffix}", copy + suffix)
        with contextlib.closing(sqlite3.connect(copy)) as database:
            database.row_factory = sqlite3.Row
            database.text_factory = lambda data: data.decode(errors="surrogateescape")
            yield database


def _rows(database: sqlite3.Connection, values: Encoding) -> dict[str, Counter[str]]:
    # Virtual tables have no pages; their rows are in ordinary tables beside them.
    listing = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"
    queries = _SQLITE_SCHEMA | {name: _select(name) for (name,) in database.execute(listing)}
    return {table: _counted(database.execute(query), values) for table, query in queries.items()}


def _written_rows(
    database: sqlite3.Connection, table: str, writes: Sequence[wire.RowsWritten], values: Encoding
) -> Counter[str]:
    """Return the rows that a table has now, and that the run has written."""
    own = [write for write in writes if (write.table or table).lower() == table.lower()]
    if not own or table in _SQLITE_SCHEMA:
        return Counter()
    query = _select(table)
    if all(write.key for write in own):
        keys = {row for write in own for row in write.rows}
        database.create_function("was_written", 1, keys.__contains__)
        query += f" WHERE was_written({own[-1].key})"
    try:
        return _counted(database.execute(query), values)
    except sqlite3.OperationalError:
        # The run has dropped the table since, or renamed its key.
        return Counter()


def _select(table: str) -> str:
    return 'SELECT * FROM "{}"'.format(table.replace('"', '""'))


def _counted(rows: sqlite3.Cursor, values: Encoding) -> Counter[str]:
    return Counter(json.dumps(values.encode(dict(row))) for row in rows)
