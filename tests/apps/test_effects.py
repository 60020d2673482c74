"""What a run leaves behind is compared, however and whenever it was written."""

import sqlite3
from contextlib import closing

import pytest

HEADER = """
    import asyncio, atexit, os, sqlite3, threading, time
    from concurrent.futures import ThreadPoolExecutor
    from importlib.metadata import version
    from pathlib import Path

    OLD = version("semantic-kernel").startswith("0.")
    SIDE = "old" if OLD else "modern"
    kept = []

    def write():
        time.sleep(0.05)
        Path("out").write_text(SIDE)

    async def write_later():
        await asyncio.sleep(0.05)
        write()

    def sql(script):
        sqlite3.connect("shop.db").executescript(script)

    def state():
        return kept
"""
CASE = 'plan: <plan><function.P-f/></plan>\nplugins: {P: "plugin.py:P"}\narguments: {input: a}\n'


def run(folder, statement, more=""):
    folder.plugin(f"async def f(self, input: str):\n    {statement}\n    return 1", header=HEADER)
    return folder.result(CASE + more)


@pytest.fixture
def shop(folder):
    with closing(sqlite3.connect(folder.path / "shop.db")) as database:
        database.executescript("CREATE TABLE t (x); INSERT INTO t VALUES (1), (2);")
    return "files: [shop.db]"


def test_a_copied_folder_comes_with_its_linked_and_its_empty_folders(folder):
    folder.write("shared/y.txt", "linked")
    (folder.path / "data/empty").mkdir(parents=True)
    (folder.path / "data/sub").symlink_to("../shared")
    (folder.path / "data/loop").symlink_to(".")
    look = "def f(self): return str([*sorted(os.listdir('data')), open('data/sub/y.txt').read()])"
    folder.plugin(look, header="import os")
    case = "plan: <plan><function.P-f/></plan>\nplugins: {P: 'plugin.py:P'}\nfiles: [data]"
    result = folder.result(case)
    assert (result.verdict, result.modern.result) == ("same", "['empty', 'sub', 'linked']")
    assert result.modern.effects == {"files": {}}


@pytest.mark.parametrize(
    "statement",
    [
        "write()",
        "kept.append(open('out', 'w')); kept[0].write(SIDE)",
        "atexit.register(write)",
        "threading.Thread(target=write).start()",
        "kept.append(ThreadPoolExecutor()); kept[0].submit(write)",
        "asyncio.get_running_loop().run_in_executor(None, write)",
        "kept.append(asyncio.create_task(write_later()))",
    ],
)
def test_a_file_is_compared_however_late_it_is_written(folder, statement):
    (difference,) = run(folder, statement).differences
    assert (difference.old, difference.modern, difference.cause) == ("old", "modern", "side-effect")


@pytest.mark.parametrize(
    "statement",
    [
        "OLD and os.remove('shop.db')",
        "OLD and sql('INSERT INTO t VALUES (1)')",
        "OLD and sql('UPDATE t SET x = 1.0 WHERE x = 1')",
        "OLD and sql('CREATE INDEX i ON t (x)')",
        "OLD and sql('PRAGMA user_version = 2')",
        "sql('PRAGMA journal_mode = WAL; BEGIN; DELETE FROM t;' + 'COMMIT' * OLD)",
    ],
)
def test_a_change_to_a_database_on_one_side_is_found(folder, shop, statement):
    result = run(folder, statement, shop)
    assert (result.verdict, result.causes()) == ("diverged", ["side-effect"])


def test_the_order_of_rows_is_no_difference(folder, shop):
    statement = "sql('INSERT INTO t VALUES ' + ('(3), (4)' if OLD else '(4), (3)'))"
    result = run(folder, statement, shop)
    assert result.verdict == "same"
    assert result.old.effects["files"]["shop.db"]["t"]["added"] == [{"x": 3}, {"x": 4}]


def test_the_run_key_and_the_scratch_path_are_no_difference(folder):
    statement = (
        "key = os.environ['PLANDIFF_RUN_KEY']; print(key[::-1]); "
        "Path(key).write_text(os.getcwd()); "
        "sql(f\"CREATE TABLE t AS SELECT '{key}' AS key, '{os.getcwd()}' AS place\")"
    )
    result = run(folder, statement)
    assert result.verdict == "same"
    assert len(result.old.effects["files"]) == 2
    assert result.old.output != result.modern.output


def test_observed_state_is_compared(folder):
    (difference,) = run(folder, "kept.append(SIDE)", "observe: plugin.py:state").differences
    assert (difference.field, difference.cause) == ("observed", "side-effect")


def test_an_observer_that_fails_on_both_sides_is_no_pass(folder):
    assert not run(folder, "pass", "observe: plugin.py:sql").passed


def test_a_stub_replaces_the_body_and_still_compares_arguments(folder):
    folder.write("flow.py", "def run(k, _): return k.invoke(k.plugins['P']['f'], input='b')")
    result = run(folder, "write()", "stubs: {P-f: {returns: ok}}\nflow: flow.py:run")
    assert result.old.effects["files"] == result.modern.effects["files"] == {}
    assert [(d.field, d.old, d.modern) for d in result.differences] == [("received", "a", "b")]


def test_a_misspelt_stub_stops_the_real_body_from_running(folder):
    result = run(folder, "write()", "stubs: {P-g: {returns: ok}}")
    assert (result.verdict, result.old.steps) == ("error", [])
