"""Writing a file or a row counts, even where the same bytes were there already."""

import sqlite3
from contextlib import closing

import pytest
from labels import LABELS

HEAD = """
import asyncio, labels, os, sqlite3
asyncio.run(labels.explicit("a"))
db = sqlite3.connect("shop.db")
"""
SCHEMA = """
    CREATE TABLE stock (id INTEGER PRIMARY KEY, n); INSERT INTO stock VALUES (1, 5), (2, 7);
    CREATE TABLE "it's" (a, b, PRIMARY KEY (a, b)) WITHOUT ROWID; INSERT INTO "it's" VALUES (1, 2);
    CREATE TABLE log (line); INSERT INTO log VALUES ('x');
"""
UPDATE = 'db.execute("UPDATE stock SET n = 5 WHERE id = 1")'
ROW = {"id": 1, "n": 5}


@pytest.fixture
def written(folder):
    def by(source):
        folder.write("main.py", HEAD + source)
        result = folder.result("program: main.py")
        assert result.verdict == "same"
        folder.printed = result.modern.result
        return result.modern.effects["files"]

    folder.write("labels.py", LABELS)
    folder.write("report.txt", "total 10")
    with closing(sqlite3.connect(folder.path / "shop.db")) as database:
        database.executescript(SCHEMA)
    return by


def test_a_file_that_is_written_as_it_was(written):
    assert written("open('report.txt').read()") == {}
    assert written("open('report.txt', 'w').write('total 10')") == {"report.txt": "total 10"}


@pytest.mark.parametrize(
    ("source", "table", "rows"),
    [
        (f"{UPDATE}; db.commit()", "stock", [ROW]),
        (f"db.isolation_level = None; {UPDATE}", "stock", [ROW]),
        ('with db: db.execute("REPLACE INTO stock VALUES (1, 5)")', "stock", [ROW]),
        (
            """with db: db.execute('REPLACE INTO "it\\'s" VALUES (1, 2)')""",
            "it's",
            [{"a": 1, "b": 2}],
        ),
        ("""db.executescript("DELETE FROM log; INSERT INTO log VALUES ('x')")""", "log", None),
        (
            "db.executescript('DROP TABLE log; CREATE TABLE log (line); "
            """INSERT INTO log VALUES ("x")')""",
            "log",
            None,
        ),
    ],
)
def test_a_row_that_is_written_as_it_was(written, source, table, rows):
    rows = rows or [{"line": "x"}]
    assert written(source) == {"shop.db": {table: {"added": rows, "removed": rows}}}


@pytest.mark.parametrize(
    "source",
    [
        UPDATE,
        f"{UPDATE}; db.rollback(); db.commit()",
        'with db: db.execute("INSERT OR IGNORE INTO stock VALUES (1, 5)")',
    ],
)
def test_a_row_that_is_not_committed_or_not_written(written, source):
    assert written(source) == {}


def test_a_database_that_is_made_afresh(written):
    source = (
        f"db.close(); os.remove('shop.db'); sqlite3.connect('shop.db').executescript({SCHEMA!r})"
    )
    assert sorted(written(source)["shop.db"]) == ["it's", "log", "stock"]


def test_the_app_sees_nothing_of_the_watch(folder, written):
    written(f"{UPDATE}; print(db.total_changes, *db.execute('SELECT count(*) FROM sqlite_master'))")
    assert folder.printed == "1 (3,)\n"
