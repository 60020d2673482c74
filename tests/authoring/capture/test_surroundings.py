"""A captured program finds its variables, its time and its ids again, on any machine."""

import shutil

import pytest
from conftest import Folder
from labels import LABELS, commit, edit

PROGRAM = """
    import asyncio, datetime, os, random, secrets, time, urllib.parse, uuid
    import dotenv, httpx, labels

    dotenv.load_dotenv()
    everything = dict(os.environ), {**os.environ}, list(os.environ.items())
    database = urllib.parse.urlsplit(os.environ["DATABASE_URL"])
    assert database.port == 5432 and len(bytes.fromhex(os.environ["SIGNING_KEY"])) == 16
    print(os.environ["MODE"] == "fast", os.environ.get("FLAG"), bool(os.environ["NICKNAME"]))
    print(open(os.environ["DATA"]).read(), input("Name: "))
    print("Type the PIN for the safe.")
    print(len(input("> ")) > 0)
    hook = urllib.parse.urlsplit(os.environ["CHAT_WEBHOOK"])
    assert hook.scheme == "https" and hook.hostname

    def place_order():
        order, start = uuid.uuid4(), time.perf_counter()
        url = f"{os.environ['SHOP_URL']}/orders/{order}/{secrets.token_hex(8)}"
        login = {"Authorization": f"Bearer {secrets.token_hex(16)}"}
        answer = httpx.post(url, headers=login).json()["receipt"]
        time.sleep(0.2)
        print(order, answer, time.perf_counter() - start, datetime.datetime.now())

    place_order()
    print(random.random(), {"tea", "milk", "jam", "egg"}, asyncio.run(labels.explicit("a")))
"""
DOTENV = """
    OPENAI_API_KEY=hush-model
    DATABASE_URL=postgres://app:hush-word@db.example:5432/shop
    SIGNING_KEY=9f86d081884c7d659a2feaa0c55ad015
"""


@pytest.fixture(scope="module")
def captured(tmp_path_factory, pool, module_service):
    folder = Folder(tmp_path_factory.mktemp("captured"), pool)
    folder.write("labels.py", LABELS)
    folder.write("main.py", PROGRAM)
    folder.write("data.txt", "kept")
    folder.write(".env", DOTENV)
    folder.write("plandiff.toml", "")
    env = {
        "MODE": "fast",
        "NICKNAME": "zebra",
        "DATA": str(folder.path / "data.txt"),
        "CHAT_WEBHOOK": "https://hooks.example/hush-hook",
        "SHOP_URL": module_service.url,
        "UNREAD_TOKEN": "hush-unread",
        "TZ": "Asia/Tokyo",
    }
    command = "capture", "--program", "--", "main.py"
    folder.done = folder.plandiff(*command, env=env, stdin="Ada\n48213\n")
    return folder


@pytest.fixture
def app(captured, folder, monkeypatch):
    """The project on another machine, which has no `.env` file and has `FLAG` set."""
    shutil.copytree(captured.path, folder.path, dirs_exist_ok=True)
    (folder.path / ".env").unlink()
    monkeypatch.setenv("FLAG", "on")
    folder.write("plandiff.toml", f'[old]\nref = "{commit(folder.path)}"')
    return folder


def test_the_capture_repeats_itself_and_writes_no_secret(captured):
    assert "warning" not in captured.done.stderr and captured.done.returncode == 0
    written = "".join(file.read_text() for file in (captured.path / "cases").iterdir())
    for private in ("hush", "9f86d081", "zebra", "48213", "UNREAD", str(captured.path)):
        assert private not in written


def test_another_machine_prints_the_very_same(captured, app):
    (result,) = app.check("cases")
    assert (result.verdict, result.modern.result) == ("same", captured.done.stdout)


def test_so_does_a_port_that_has_moved_the_draws_to_another_function(app):
    edit(app.path / "main.py", "place_order", "order_tea")
    assert app.check("cases")[0].verdict == "same"


def test_a_port_that_sleeps_less_finds_that_less_time_has_passed(app):
    edit(app.path / "main.py", "time.sleep(0.2)", "pass")
    assert app.check("cases")[0].causes() == ["program-output"]


def test_a_port_that_no_longer_loads_its_dotenv_file_fails(app):
    edit(app.path / "main.py", "dotenv.load_dotenv()", "")
    assert str(app.check("cases")[0].modern.error) == "KeyError: 'DATABASE_URL'"
