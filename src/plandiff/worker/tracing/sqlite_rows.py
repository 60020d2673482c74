"""This module reports the rows that a run writes to a SQLite database in its scratch folder.

A row that is written with the values that it already had leaves no mark in the file. So each
connection gets temporary triggers, which live in the connection and never in the database.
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
# A virtual table has no root page, and cannot have triggers.
_LIST_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"

_scratch_folder = ""
# This sends an event to the host. It is None while no job's rows are watched.
_send: Callable[[wire.Event], None] | None = None


def install() -> None:
    """Patch `sqlite3.connect`. The patch does nothing until `watch` is called."""
    # `sqlite3` copies `connect` from `sqlite3.dbapi2` on import, which may have happened already.
    for module in ("sqlite3.dbapi2", "sqlite3"):
        around(f"{module}:connect", _connect)


def watch(job: wire.Job, send: Callable[[wire.Event], None]) -> None:
    """Start to `send` a `RowsWritten` event for committed writes, if the job copies in any file."""
    global _scratch_folder, _send
    # In a folder that starts empty, every row is new.
    if job["files"]:
        _scratch_folder = os.path.join(job["folder"], "")
        _send = send


def _connect(connect: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Open and return a connection, with triggers on it if rows are being watched."""
    connection = connect(*args, **kwargs)
    if _send:
        # The file may be locked, encrypted or no database at all, which is for the app to find out.
        with contextlib.suppress(connection.Error):
            _add_triggers(connection, _send)
    return connection


def _add_triggers(connection: Any, send: Callable[[wire.Event], None]) -> None:
    """Add triggers that report each inserted or updated row, if the database is a scratch file.

    A database with no tables is reported as new. A connection that has a temporary database has its
    triggers already, and is left alone.
    """
    files = {name: file for _, name, file in connection.execute("PRAGMA database_list")}
    if "temp" in files or not files["main"].startswith(_scratch_folder):
        return
    tables = [name for (name,) in connection.execute(_LIST_TABLES)]
    if not tables:
        send(wire.RowsWritten(files["main"], None))
    writes = _WriteLog(files["main"], send)
    connection.create_function("plandiff_note_row", 3, writes.note_row)
    connection.set_trace_callback(writes.note_statement)
    for table in tables:
        if not table.startswith("sqlite_"):
            _add_table_triggers(connection, table)
    connection.commit()


def _add_table_triggers(connection: Any, table: str) -> None:
    """Make each insert and update on one table call `_WriteLog.note_row`."""
    columns = [_quote(column) for column in _key_columns(connection, table)]
    key = _key_expression(columns)
    key_of_new_row = _key_expression([f"NEW.{column}" for column in columns])
    arguments = ", ".join([_quote(table, "'"), _quote(key, "'"), key_of_new_row])
    for action in ("INSERT", "UPDATE"):
        trigger = _quote(f"plandiff {action} {table}")
        connection.execute(
            f"CREATE TEMP TRIGGER {trigger} AFTER {action} "
            f"ON main.{_quote(table)} BEGIN SELECT plandiff_note_row({arguments}); END"
        )


def _key_columns(connection: Any, table: str) -> list[str]:
    """Return the columns of a table's primary key, or its rowid if it has no primary key."""
    query = "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk"
    return [name for (name,) in connection.execute(query, [table])] or ["rowid"]


def _key_expression(columns: list[str]) -> str:
    """Return an SQL expression that joins the values of some columns into one text."""
    return " || ',' || ".join(f"quote({column})" for column in columns)


def _quote(text: str, mark: str = '"') -> str:
    """Quote a text for SQL: as an identifier, or as a string if `mark` is a single quote."""
    return mark + text.replace(mark, mark * 2) + mark


class _WriteLog:
    """A _WriteLog holds one connection's written rows, and sends them when they are committed.

    It must not refer to the connection, or the connection would stay open.
    """

    def __init__(self, file: str, send: Callable[[wire.Event], None]) -> None:
        self._file = file
        self._send = send
        self._is_in_transaction = False
        # This holds the key of each written row, by the table and the SQL expression for its key.
        self._uncommitted: defaultdict[tuple[str, str], list[str]] = defaultdict(list)

    def note_row(self, table: str, key_expression: str, row_key: str) -> None:
        """Record a written row, and send it at once if no transaction is open."""
        self._uncommitted[table, key_expression].append(row_key)
        if not self._is_in_transaction:
            self._commit()

    def note_statement(self, statement: str) -> None:
        """Follow the start and the end of transactions, and record a table that is dropped."""
        words = statement[:40].upper().replace(";", " ").split()
        keyword = words[0] if words else ""
        if keyword == "BEGIN":
            self._is_in_transaction = True
        elif keyword in ("COMMIT", "END"):
            self._commit()
        elif keyword == "ROLLBACK" and "TO" not in words:
            self._is_in_transaction = False
            self._uncommitted.clear()
        elif dropped := _DROP_TABLE.match(statement):
            # An empty key tells the host that any table of this name is new as a whole.
            self.note_row(dropped[1], "", "")

    def _commit(self) -> None:
        """Send the rows that were recorded, and end the transaction."""
        for (table, key_expression), row_keys in self._uncommitted.items():
            self._send(wire.RowsWritten(self._file, table, key_expression, row_keys))
        self._is_in_transaction = False
        self._uncommitted.clear()
