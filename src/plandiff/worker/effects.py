"""What a run leaves behind: files, database rows, memory, and whatever `observe` returns."""

import asyncio
import atexit
import concurrent.futures
import contextlib
import filecmp
import gc
import io
import json
import os
import shutil
import sqlite3
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import memory, surroundings, usercode, values, wire

_GRACE_SECONDS = 1.0
_SQLITE_HEADER = b"SQLite format 3\0"
_SQLITE_COMPANIONS = ("-journal", "-wal", "-shm")
_SQLITE_SCHEMA = {
    "sqlite_master": "SELECT name, sql FROM sqlite_master",
    "pragma_user_version": "SELECT * FROM pragma_user_version WHERE user_version != 0",
}


def collect(
    job: wire.Job,
    store: memory.Store | None,
    observe: Callable[[], Any] | None,
    loop: asyncio.AbstractEventLoop,
) -> dict[str, Any]:
    _wait_for_background_work(loop)
    _flush_files(job["folder"])
    effects: dict[str, Any] = {}
    if observe:
        effects["observed"] = values.encode(usercode.settle(observe(), loop))
    if store:
        effects["memory"] = values.encode(store.contents())
    # The process ends without Python's own shutdown, where such writes would happen.
    atexit._run_exitfuncs()
    _flush_files(job["folder"])
    return effects | {"files": _changed_files(job)}


def _wait_for_background_work(loop: asyncio.AbstractEventLoop) -> None:
    """A write that nobody awaits would otherwise be missed on both sides, and so pass."""
    deadline = time.monotonic() + _GRACE_SECONDS

    def time_left() -> float:
        return max(0, deadline - time.monotonic())

    while time_left() and (tasks := asyncio.all_tasks(loop)):
        loop.run_until_complete(asyncio.wait(tasks, timeout=time_left()))
    if threading.active_count() == 1:
        return
    # A pool's threads wait for work for ever, so it is the work that is waited for.
    work = [found for found in gc.get_objects() if type(found) is concurrent.futures.Future]
    concurrent.futures.wait([future for future in work if not future.done()], time_left())
    for thread in threading.enumerate():
        pooled = thread.name.startswith(("asyncio_", "ThreadPoolExecutor"))
        if not (thread.daemon or pooled or thread is threading.current_thread()):
            thread.join(time_left())


def _flush_files(folder: str) -> None:
    if os.listdir(folder):
        for candidate in gc.get_objects():
            if type(candidate) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
                with contextlib.suppress(ValueError, OSError):
                    candidate.flush()


def _changed_files(job: wire.Job) -> dict[str, Any]:
    if not job["files"] and not os.listdir(job["folder"]):
        return {}
    folder = Path(job["folder"])
    present = sorted(folder.rglob("*"))
    originals = {place: source for source, place in surroundings.copies(job) if source.is_file()}
    changes: dict[Path, Any] = {
        place: {"$type": "deleted", "value": None} for place in originals if not place.exists()
    }
    for path in present:
        original = originals.get(path)
        if path.is_symlink():
            changes[path] = {"$type": "link", "value": values.text(os.readlink(path))}
        elif not path.is_file() or _is_companion(path):
            continue
        elif _is_database(path):
            if rows := _changed_rows(original, path):
                changes[path] = rows
        elif not (original and filecmp.cmp(original, path, shallow=False)):
            changes[path] = values.encode(_content(path))
    return {values.text(p.relative_to(folder).as_posix()): c for p, c in changes.items()}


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


def _changed_rows(original: Path | None, path: Path) -> dict[str, Any]:
    """For each table, the rows that came and went. An update is one of each."""
    before = _rows(original) if original and _is_database(original) else {}
    after = _rows(path)
    changes = {}
    for table in sorted(before.keys() | after.keys()):
        had, has = before.get(table, Counter()), after.get(table, Counter())
        if had != has:
            changes[table] = {
                name: [json.loads(row) for row in sorted(rows.elements())]
                for name, rows in (("added", has - had), ("removed", had - has))
            }
    return changes


def _rows(path: Path) -> dict[str, Counter[str]]:
    """The committed rows, read from a copy: the run may still hold the database locked."""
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
