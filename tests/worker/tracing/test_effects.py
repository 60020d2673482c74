"""What a run leaves behind is compared, however and whenever it was written."""

import sqlite3
from contextlib import closing

import pytest

HEADER = """
    import asyncio, atexit, logging.handlers, os, sqlite3, subprocess, sys, threading, time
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

    def log_in_a_buffer():
        file = logging.FileHandler("out")
        file.terminator = ""
        logging.getLogger("audit").addHandler(logging.handlers.MemoryHandler(9, target=file))
        logging.getLogger("audit").warning(SIDE)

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
        "threading.Thread(target=write, daemon=True).start()",
        "threading.Timer(1.2, write).start()",
        "subprocess.Popen(f'sleep 0.1; printf {SIDE} > out', shell=True)",
        "os.system(f'(sleep 0.1; printf {SIDE} > out) &')",
        "atexit.register(subprocess.Popen, f'sleep 0.1; printf {SIDE} > out', shell=True)",
        "log_in_a_buffer()",
        "asyncio.get_running_loop().call_later(0.1, write)",
        "kept.append(type('Batch', (), {'__del__': lambda self: write()})())",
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


@pytest.mark.parametrize(
    ("ending", "status"),
    [("sys.exit(2)", "crashed"), ("os._exit(2)", "crashed"), ("time.sleep(60)", "timeout")],
)
def test_files_and_tables_are_compared_however_the_run_ends(folder, shop, ending, status):
    statement = f"write(); sql(f'INSERT INTO t VALUES ({{+OLD}})'); {ending}"
    result = run(folder, statement, f"{shop}\ntimeout: 2\nexpect: {{status: {status}}}")
    assert (result.verdict, [d.path[0] for d in result.differences]) == (
        "diverged",
        ["out", "shop.db"],
    )


@pytest.mark.parametrize(("limit", "tries", "status"), [(3, 3, "timeout"), (50, 25, "completed")])
def test_effects_are_compared_at_the_retry_limit_and_short_of_it(folder, limit, tries, status):
    flow = """
        from plugin import SIDE, kept

        async def state():
            return SIDE

        async def run(kernel, arguments):
            kept.append(open("out", "w"))
            kept[0].write(SIDE)
            for _ in range(25):
                try:
                    await kernel.invoke(plugin_name="P", function_name="f", input="a")
                except Exception:
                    pass
    """
    folder.write("flow.py", flow)
    more = "flow: {old: 'flow.py:run', modern: 'flow.py:run'}\nobserve: flow.py:state"
    result = run(folder, "raise OSError", f"{more}\nretry_limit: {limit}")
    assert (result.old.status, len(result.old.steps)) == (status, tries)
    assert [difference.field for difference in result.differences] == ["files", "observed"]


def test_the_sdks_log_lines_stay_out_of_the_users_log(folder):
    statement = (
        "logging.basicConfig(filename='log', level=logging.DEBUG); logging.info('mine'); "
        "await kernel.invoke_prompt(prompt='hi', function_name='ask', plugin_name='Q')"
    )
    folder.plugin(f"async def f(self, kernel):\n    {statement}", header=HEADER)
    result = folder.result(CASE + "compare: {ignore: settings}")
    assert (result.verdict, result.old.effects["files"]) == ("same", {"log": "INFO:root:mine\n"})


def test_an_archive_that_is_left_open_is_compared(folder):
    statement = "import gzip; kept.append(gzip.GzipFile('out', 'wb', mtime=0))"
    result = run(folder, f"{statement}; kept[0].write(SIDE.encode())")
    assert [difference.path[0] for difference in result.differences] == ["out"]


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
