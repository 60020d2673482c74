"""Find what a run changed in its scratch folder.

The host reads the folder after the run's process is gone, so this also works after a crash or a
timeout. A SQLite database is compared by its rows, and any other file by its content.
"""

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
from plandiff.worker.tracing.values import Encoding, typed_value

# pytest keeps its own records in this folder. They only repeat the outcomes of the tests.
_PYTEST_CACHE = ".pytest_cache"
_SQLITE_HEADER = b"SQLite format 3\0"
_SQLITE_COMPANIONS = ("-journal", "-wal", "-shm")
# The queries that read a database's schema. Each result is compared as if it were a table.
_SCHEMA_QUERIES = {
    "sqlite_master": "SELECT name, sql FROM sqlite_master",
    "pragma_user_version": "SELECT * FROM pragma_user_version WHERE user_version != 0",
}


def collect_changes(
    job: wire.Job, writes: Sequence[wire.RowsWritten], long_texts: dict[str, str]
) -> dict[str, Any]:
    """Return the changes to a job's scratch folder by relative path, and remove the folder.

    `writes` lists the database rows that the run wrote, whether or not their values changed. A
    file that is too long for a trace becomes a digest, under which its text is put in `long_texts`.
    """
    # Most runs leave the folder empty, and then one call both proves that and removes it.
    with contextlib.suppress(OSError):
        if not job["files"]:
            os.rmdir(job["folder"])
            return {}
    try:
        return _find_changes(job, writes, Encoding(wire.aliases(job), long_texts))
    finally:
        shutil.rmtree(job["folder"], ignore_errors=True)


def _find_changes(
    job: wire.Job, writes: Sequence[wire.RowsWritten], encoding: Encoding
) -> dict[str, Any]:
    """Map the relative path of each created, written or deleted file to its encoded change.

    The change is a deletion mark, a link's target, a database's changed rows, or the new content.
    """
    folder = Path(job["folder"])
    present = sorted(path for path in folder.rglob("*") if _PYTEST_CACHE not in path.parts)
    originals = {
        destination: source
        for source, destination in isolation.files_to_copy(job["files"], job["folder"])
        if source.is_file()
    }
    changes: dict[Path, Any] = {
        destination: typed_value("deleted", None)
        for destination in originals
        if not destination.exists()
    }
    writes_by_file = defaultdict(list)
    for write in writes:
        writes_by_file[write.file].append(write)
    for path in present:
        original, file_writes = originals.get(path), writes_by_file[str(path)]
        is_unchanged = not file_writes and path.is_file() and _is_untouched(original, path)
        if path.is_symlink():
            changes[path] = typed_value("link", encoding.text(os.readlink(path)))
        elif not path.is_file() or _is_sqlite_companion(path) or is_unchanged:
            continue
        elif not _is_database(path):
            changes[path] = encoding.encode(_read_content(path))
        elif rows := _changed_rows(original, path, file_writes, encoding):
            changes[path] = rows
    return {
        encoding.text(path.relative_to(folder).as_posix()): change
        for path, change in changes.items()
    }


def _is_untouched(original: Path | None, path: Path) -> bool:
    """Check whether a file still has the content and the modification time of its original."""
    # A database's newest rows may be in its write-ahead log alone.
    if original is None or os.path.exists(f"{path}-wal"):
        return False
    has_same_time = original.stat().st_mtime_ns == path.stat().st_mtime_ns
    return has_same_time and filecmp.cmp(original, path, shallow=False)


def _read_content(path: Path) -> str | bytes:
    """Return a file's content as text if it is UTF-8, or else as bytes."""
    data = path.read_bytes()
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def _is_database(path: Path) -> bool:
    """Check whether a file starts with SQLite's header."""
    with path.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def _is_sqlite_companion(path: Path) -> bool:
    """Check whether a file is the journal, log or shared memory of a SQLite database beside it."""
    database = path.with_name(path.name.rpartition("-")[0] or path.name)
    return path.name.endswith(_SQLITE_COMPANIONS) and database.is_file() and _is_database(database)


def _changed_rows(
    original: Path | None, path: Path, writes: Sequence[wire.RowsWritten], encoding: Encoding
) -> dict[str, Any]:
    """Return the `added` and `removed` rows of each changed table. An update is one of each."""
    before: dict[str, Counter[str]] = {}
    if original and _is_database(original):
        with _open_copy(original) as database:
            before = _rows_by_table(database, encoding)
    with _open_copy(path) as database:
        after = _rows_by_table(database, encoding)
        written = {table: _written_rows(database, table, writes, encoding) for table in before}
    changes = {}
    for table in sorted(before.keys() | after.keys()):
        old_rows, new_rows = before.get(table, Counter()), after.get(table, Counter())
        # A row that was written with the values that it already had counts as an update.
        rewritten = written.get(table, Counter()) - (new_rows - old_rows)
        untouched = (old_rows & new_rows) - rewritten
        if old_rows != untouched or new_rows != untouched:
            changes[table] = {
                name: [json.loads(row) for row in sorted((rows - untouched).elements())]
                for name, rows in (("added", new_rows), ("removed", old_rows))
            }
    return changes


@contextlib.contextmanager
def _open_copy(path: Path) -> Iterator[sqlite3.Connection]:
    """Open a temporary copy of a database, since opening the original may roll its journal back."""
    with tempfile.TemporaryDirectory() as folder:
        copy = os.path.join(folder, "copy")
        for suffix in ("", "-journal", "-wal"):
            with contextlib.suppress(FileNotFoundError):
                shutil.copyfile(f"{path}{suffix}", copy + suffix)
        with contextlib.closing(sqlite3.connect(copy)) as database:
            database.row_factory = sqlite3.Row
            database.text_factory = lambda data: data.decode(errors="surrogateescape")
            yield database


def _rows_by_table(database: sqlite3.Connection, encoding: Encoding) -> dict[str, Counter[str]]:
    """Return the rows of every table, and of the schema, as counts of their JSON forms."""
    # Virtual tables have no pages; their rows are in ordinary tables beside them.
    listing = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"
    queries = _SCHEMA_QUERIES | {
        name: _select_all_query(name) for (name,) in database.execute(listing)
    }
    return {
        table: _count_rows(database.execute(query), encoding) for table, query in queries.items()
    }


def _written_rows(
    database: sqlite3.Connection, table: str, writes: Sequence[wire.RowsWritten], encoding: Encoding
) -> Counter[str]:
    """Return the rows that a table has now, and that the run has written."""
    table_writes = [write for write in writes if (write.table or table).lower() == table.lower()]
    if not table_writes or table in _SCHEMA_QUERIES:
        return Counter()
    query = _select_all_query(table)
    if all(write.key for write in table_writes):
        keys = {row for write in table_writes for row in write.rows}
        database.create_function("was_written", 1, keys.__contains__)
        query += f" WHERE was_written({table_writes[-1].key})"
    try:
        return _count_rows(database.execute(query), encoding)
    except sqlite3.OperationalError:
        # The run has dropped the table since, or renamed its key.
        return Counter()


def _select_all_query(table: str) -> str:
    """Return the SQL that selects all of a table, with the table's name quoted."""
    return 'SELECT * FROM "{}"'.format(table.replace('"', '""'))


def _count_rows(rows: sqlite3.Cursor, encoding: Encoding) -> Counter[str]:
    """Count a query's rows by their encoded JSON form."""
    return Counter(json.dumps(encoding.encode(dict(row))) for row in rows)
