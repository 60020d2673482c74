"""Noticing the rows that a run writes to a SQLite database in its scratch folder.

A row that is written as it already stood leaves no mark in the file. So each connection gets
temporary triggers, which live in the connection and never in the database.
"""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from .. import wire
from .patching import Function, around

_DROP_TABLE = re.compile(r"""(?i)\s*DROP\s+TABLE\s+(?:IF\s+EXISTS\s+)?["'`[]?([^\s;"'`\]]+)""")
_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"

_folder = ""
_send: Callable[[wire.Event], None] | None = None


def install() -> None:
    # `sqlite3` takes its `connect` from here as it is imported, or has done so already.
    for module in ("sqlite3.dbapi2", "sqlite3"):
        around(f"{module}:connect", _connect)


def watch(job: wire.Job, send: Callable[[wire.Event], None]) -> None:
    global _folder, _send
    # In a folder that starts empty, every row is new.
    if job["files"]:
        _folder, _send = os.path.join(job["folder"], ""), send


def _connect(connect: Function, /, *args: Any, **kwargs: Any) -> Any:
    connection = connect(*args, **kwargs)
    if _send:
        # The database may be locked, encrypted or none at all, which is for the app to find out.
        with contextlib.suppress(connection.Error):
            _add_triggers(connection, _send)
    return connection


def _add_triggers(connection: Any, send: Callable[[wire.Event], None]) -> None:
    files = {name: file for _, name, file in connection.execute("PRAGMA database_list")}
    if "temp" in files or not files["main"].startswith(_folder):
        return
    if not (tables := [name for (name,) in connection.execute(_TABLES)]):
        send(wire.RowsWritten(files["main"], None))
    writes = _Writes(files["main"], send)
    connection.create_function("plandiff_note_row", 3, writes.note_row)
    connection.set_trace_callback(writes.note_statement)
    for table in (table for table in tables if not table.startswith("sqlite_")):
        columns = [_quoted(column) for column in _key_columns(connection, table)]
        key, new_key = (
            " || ',' || ".join(f"quote({row}{column})" for column in columns)
            for row in ("", "NEW.")
        )
        arguments = ", ".join([_quoted(table, "'"), _quoted(key, "'"), new_key])
        for action in ("INSERT", "UPDATE"):
            connection.execute(
                f"CREATE TEMP TRIGGER {_quoted(f'plandiff {action} {table}')} AFTER {action} "
                f"ON main.{_quoted(table)} BEGIN SELECT plandiff_note_row({arguments}); END"
            )
    connection.commit()


def _key_columns(connection: Any, table: str) -> list[str]:
    """Return the columns of a table's primary key. A table without one has a rowid."""
    query = "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk"
    return [name for (name,) in connection.execute(query, [table])] or ["rowid"]


def _quoted(text: str, mark: str = '"') -> str:
    return mark + text.replace(mark, mark * 2) + mark


class _Writes:
    """One connection's writes. It must not refer to the connection, or that would stay open."""

    def __init__(self, file: str, send: Callable[[wire.Event], None]) -> None:
        self._file = file
        self._send = send
        self._is_in_a_transaction = False
        self._uncommitted: defaultdict[tuple[str, str], list[str]] = defaultdict(list)

    def note_row(self, table: str, key: str, row: str) -> None:
        self._uncommitted[table, key].append(row)
        if not self._is_in_a_transaction:
            self._commit()

    def note_statement(self, statement: str) -> None:
        words = statement[:40].upper().replace(";", " ").split() or [""]
        if words[0] == "BEGIN":
            self._is_in_a_transaction = True
        elif words[0] in ("COMMIT", "END"):
            self._commit()
        elif words[0] == "ROLLBACK" and "TO" not in words:
            self._is_in_a_transaction = False
            self._uncommitted.clear()
        elif dropped := _DROP_TABLE.match(statement):
            self.note_row(dropped[1], "", "")

    def _commit(self) -> None:
        for (table, key), rows in self._uncommitted.items():
            self._send(wire.RowsWritten(self._file, table, key, rows))
        self._is_in_a_transaction = False
        self._uncommitted.clear()
