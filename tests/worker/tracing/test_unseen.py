"""What a run does out of the gate's sight is listed, and an ordinary run lists nothing."""

import json
import socket

import pytest

HEADER = """
    import asyncio, logging, os, platform, queue, shutil, socket, sqlite3, subprocess, tempfile
    import threading, time
    from concurrent.futures import ThreadPoolExecutor
    from pathlib import Path

    HERE = Path(__file__).parent
    kept = []
"""
CASE = 'plan: <plan><function.P-f/></plan>\nplugins: {P: "plugin.py:P"}\n'


def run(folder, statement, more=""):
    folder.plugin(
        f"async def f(self, kernel):\n    {statement}\n    return kept[1:]", header=HEADER
    )
    return folder.result(CASE + more)


@pytest.mark.parametrize(
    ("statement", "kind", "detail"),
    [
        ("(HERE / 'out').write_text('x')", "file", "out, outside the scratch folder"),
        ("os.symlink(HERE, 'in'); open('in/out', 'a')", "file", "out, outside"),
        ("Path('a').touch(); shutil.move('a', HERE / 'b')", "file", "b, outside"),
        ("sqlite3.connect(HERE / 'shop.db').execute('VACUUM')", "file", "opened the database"),
        ("os.utime(HERE)", "file", "changed"),
        ("subprocess.run(['true', 'a b'])", "process", "`true 'a b'`"),
        ("os.system('true')", "process", "`true`"),
        ("kept.append(asyncio.create_task(asyncio.sleep(60)))", "work", "the task sleep"),
        ("threading.Thread(target=time.sleep, args=[60], name='T').start()", "work", "thread T"),
        ("os.system('sleep 60 &')", "work", "a child process"),
        ("class Rate: ...\n    kept.extend([0, Rate])", "value", "a `type` in P-f"),
        ("kept.extend([0, (n for n in 'ab')])", "value", "a `generator` in P-f"),
    ],
)
def test_a_blind_spot_is_listed(folder, statement, kind, detail):
    result = run(folder, statement, "timeout: 2\ncompare: {ignore: result}")
    assert result.verdict == "same"
    sides = {item.side for item in result.unseen if item.kind == kind and detail in item.detail}
    assert sides == {"old", "modern"}


def test_a_file_that_is_deleted_elsewhere_is_listed(folder):
    folder.write("ledger", "")
    result = run(folder, "(HERE / 'ledger').unlink(missing_ok=True)")
    assert "removed" in result.unseen[0].detail


@pytest.mark.parametrize("connect", ["socket.create_connection", "await asyncio.open_connection"])
def test_a_socket_is_listed_once(folder, connect):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        spread = "*" * connect.startswith("await")
        result = run(folder, f"kept.append({connect}({spread}{address}))", "unseen: fail")
    assert result.verdict == "unmet"
    assert [(item.kind, str(address[1]) in item.detail) for item in result.unseen] == [
        ("socket", True)
    ] * 2


@pytest.mark.parametrize(
    "statement",
    [
        "Path('a/b').mkdir(parents=True); Path('a/b/c').write_text('x'); shutil.rmtree('a')",
        "HERE.mkdir(exist_ok=True); (HERE / 'plugin.py').read_text(); open(os.devnull, 'w')",
        "with tempfile.NamedTemporaryFile(), tempfile.TemporaryFile(): pass",
        "with tempfile.TemporaryDirectory() as name: Path(name, 'a').touch()",
        "sqlite3.connect(':memory:'); sqlite3.connect('own.db'); platform.processor()",
        "await kernel.invoke_prompt(prompt='hi', function_name='ask', plugin_name='Q')",
        "await asyncio.to_thread(int); kept.append(ThreadPoolExecutor()); kept[0].submit(int)",
        "threading.Thread(target=queue.Queue().get, daemon=True).start()",
        "async with asyncio.Lock(): pass",
    ],
)
def test_an_ordinary_run_lists_nothing(folder, statement):
    result = run(folder, statement, "unseen: fail\ncompare: {ignore: settings}")
    assert (result.verdict, result.unseen) == ("same", [])


def test_an_ignored_value_is_no_blind_spot(folder):
    result = run(folder, "kept.extend([0, threading.Lock()])", "compare: {ignore: [value, result]}")
    assert (result.verdict, result.unseen) == ("same", [])


def test_state_that_a_crash_took_with_it_is_listed(folder):
    folder.write("look.py", "def state(): return 1")
    result = run(folder, "os._exit(0)", "observe: look.py:state\nexpect: {status: crashed}")
    assert [item.kind for item in result.unseen] == ["state", "state"]


def test_every_report_shows_it_and_the_option_fails_it(folder):
    run(folder, "os.system('true')")
    files = {"json": "r.json", "junit": "r.xml", "markdown": "r.md", "html": "r.html"}
    options = [f"--{kind}={name}" for kind, name in files.items()]
    done = folder.plandiff("run", "case.yaml", "--annotations", *options)
    assert done.returncode == 0
    assert "1 same; 1 with something unseen" in done.stdout
    assert "\n::warning file=case.yaml" in done.stdout
    for text in (done.stdout, *((folder.path / name).read_text() for name in files.values())):
        assert "started `true`" in text
    (first, _) = json.loads((folder.path / "r.json").read_text())["runs"][0]["unseen"]
    assert first.keys() == {"side", "kind", "detail"}
    assert folder.plandiff("run", "case.yaml", "--unseen", "fail").returncode == 1
