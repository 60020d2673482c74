"""From `capture --program` to a pass against a port, and to a failure against a wrong one."""

import json
import os
import signal
import socket
import subprocess
import time
import tomllib
from http.cookiejar import CookieJar
from urllib.request import HTTPCookieProcessor, ProxyHandler, Request, build_opener

import pytest
from labels import LABELS, PLAN, commit, edit, notebook

from plandiff.cases.loading import load_suite

SCRIPT = """
    import asyncio, datetime, getpass, os, subprocess, sys, urllib.request
    from labels import build, planned as label

    async def main():
        print(await label(input("Text: ") + sys.argv[1]), os.environ["SHOP"])
        kernel = build()
        ask = kernel.add_function("W", function_name="ask", prompt="Greet {{$input}}")
        print(await kernel.invoke(ask, input=datetime.date.today().isoformat()))

    asyncio.run(main())
    os.environ["UNSHOWN"], getpass.getpass()
    sent = {"Authorization": "Bearer " + os.environ["SHOP_TOKEN"]}
    request = urllib.request.Request(os.environ["SHOP_URL"] + "/log", b"1", sent)
    print(len(urllib.request.urlopen(request).read()) > 0, os.getcwd(), flush=True)
    subprocess.run(["echo", "done"])
"""
FLASK = """
    import asyncio, sys
    from flask import Flask, request, session
    from labels import planned as label

    def create_app():
        app = Flask(__name__)
        app.secret_key = "for tests"

        @app.post("/label")
        def route():
            session["n"] = session.get("n", 0) + 1
            text = asyncio.run(label((request.get_json(silent=True) or request.form)["text"]))
            return {"label": text, "n": session["n"]}, {"X-Shop": "one"}

        return app

    if __name__ == "__main__":
        app = create_app()
        app.run(port=int(sys.argv[1]), debug=True)
"""
FASTAPI = """
    import contextlib, sys, uvicorn
    from fastapi import Cookie, FastAPI, Request, Response
    from labels import planned as label

    @contextlib.asynccontextmanager
    async def lifespan(app):
        yield {"shop": "one"}

    app = FastAPI(lifespan=lifespan)

    @app.post("/label")
    async def route(request: Request, response: Response, n: int = Cookie(0)):
        response.set_cookie("n", str(n + 1))
        response.headers["X-Shop"] = request.state.shop
        return {"label": await label((await request.body()).decode()), "n": n + 1}

    if __name__ == "__main__":
        uvicorn.run(app, port=int(sys.argv[1]))
"""


@pytest.fixture
def app(folder, model):
    folder.write("labels.py", LABELS)
    folder.write("requirements.txt", "semantic-kernel==0.9.6b1\n")
    model.answer = lambda prompt: PLAN if "XML" in prompt else "Hello!"
    return folder


def port(app, file):
    """The results against the right port, once a wrong one has been seen to fail."""
    with (app.path / "plandiff.toml").open("r+") as settings:
        text = settings.read().replace("[old]", f'[old]\nref = "{commit(app.path)}"')
        settings.seek(0)
        settings.write("compare = {ignore = 'settings'}\n" + text)
    edit(app.path / file, "planned as", "explicit as")
    edit(app.path / "labels.py", 'prefix="id:"', 'prefix="ID:"')
    assert {(r.verdict, r.lead_difference().modern) for r in app.check("cases")} == {
        ("diverged", "ID:")
    }
    edit(app.path / "labels.py", 'prefix="ID:"', 'prefix="id:"')
    results = app.check("cases")
    assert [(r.verdict, r.problems, r.differences) for r in results] == [("same", [], [])] * len(
        results
    )
    return results


def test_a_script(app, model, service):
    app.write("main.py", SCRIPT)
    env = {"SHOP": "corner", "SHOP_URL": service.url, "SHOP_TOKEN": "hush-1234", "UNSHOWN": "zebra"}
    for word in "12":
        command = "capture", "--program", "--", "main.py", word
        done = app.plandiff(*command, env=model.env | env, stdin="é\nhush-hush\n")
        assert done.stdout == f"Text: id:É{word} corner\nHello!\nTrue {app.path}\ndone\n", (
            done.stderr
        )
        assert "cases/main.yaml: 1 new run" in done.stderr and "warning" not in done.stderr
    assert tomllib.loads((app.path / "plandiff.toml").read_text()) == {"old": {"sdk": "0.9.6b1"}}
    written = "".join(file.read_text() for file in (app.path / "cases").iterdir())
    assert "hush" not in written and "zebra" not in written and str(app.path) not in written
    assert "UNSHOWN: plandiff-placeholder-unshown" in written and "SHOP: corner" in written
    assert len(port(app, "main.py")) == len(service.seen) == 2


def test_the_sdks_log_lines_are_not_expected(app, model):
    logs = "logging.basicConfig(stream=sys.stdout, level='INFO', format='%(message)s')"
    source = f"import asyncio, logging, sys, labels\n{logs}\nasyncio.run(labels.planned('a'))"
    app.write("main.py", source + "\nlogging.info('mine')")
    done = app.plandiff("capture", "--program", "--", "main.py", env=model.env)
    assert "HTTP Request" in done.stdout and "warning" not in done.stderr
    assert load_suite([app.path / "cases"]).cases[0].runs[0].expect.result == "mine\n"


@pytest.mark.long
def test_a_notebook(app, model):
    (app.path / "requirements.txt").unlink()
    cells = "%pip install -q semantic-kernel==0.9.6b1", "from labels import planned as label"
    app.write("book.ipynb", notebook(*cells, "print('one')\nawait label('a')"))
    done = app.plandiff("capture", "--program", "--", "book.ipynb", env=model.env)
    assert (done.returncode, done.stdout) == (0, "one\nid:A\n"), done.stderr
    assert "as book.ipynb says" in done.stderr and "cell 1: skipped `%pip" in done.stderr
    app.plandiff("capture", "--output", "plans", "--", "book.ipynb", env=model.env)
    assert load_suite([app.path / "plans"]).cases[0].runs[0].expect.result == "id:A"
    assert len(port(app, "book.ipynb")) == 1


@pytest.mark.sweep
def test_a_notebook_beside_the_oldest_releases_own_packages(folder, model):
    cells = (
        "%%time\nimport semantic_kernel as sk\nfrom semantic_kernel.core_skills import TextSkill",
        "%run other.ipynb",
        "str(await sk.Kernel().import_skill(TextSkill(), 'T')['uppercase'].invoke_async(word))",
    )
    folder.write("book.ipynb", notebook(*cells))
    folder.write("other.ipynb", notebook("word = 'tea'"))
    done = folder.plandiff("capture", "--program", "--old-sdk", "0.3.15.dev0", "--", "book.ipynb")
    assert done.stdout.endswith("TEA\n") and "warning" not in done.stderr


@pytest.mark.parametrize(
    "source", [pytest.param(FLASK, marks=pytest.mark.sweep), FASTAPI], ids=["flask", "fastapi"]
)
def test_a_web_app(app, model, web_settings, source):
    app.write("server.py", source)
    app.write("plandiff.toml", web_settings)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        number = probe.getsockname()[1]
    command = app.command("capture", "--program", "--", "server.py", number)
    options = {"cwd": app.path, "env": os.environ | model.env, "start_new_session": True}
    # A shell's background job, which this may be, ignores Ctrl-C.
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, **options) as capture:
        try:
            while socket.socket().connect_ex(("127.0.0.1", number)):
                assert capture.poll() is None
                time.sleep(0.2)
            browser = build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar()))
            as_json = b'{"text": "a"}', {"Content-Type": "application/json"}
            for n, (body, headers) in enumerate([as_json, (b"text=b", {})], 1):
                request = Request(f"http://127.0.0.1:{number}/label?x=1", body, headers)
                assert json.load(browser.open(request))["n"] == n
        finally:
            os.killpg(capture.pid, signal.SIGINT)

    assert "program: ../server.py" in (app.path / "cases/server.yaml").read_text()
    (result,) = port(app, "server.py")
    assert [visit["body"]["json"]["n"] for visit in result.modern.returned[:2]] == [1, 2]
    edit(app.path / "server.py", '"one"', '"two"')
    lead = app.check("cases")[0].lead_difference()
    assert (lead.label, lead.path) == ("visit 1 (POST /label)", [0, "headers", "x-shop"])


def test_a_program_that_makes_no_call_gets_no_case_and_no_settings(app):
    app.write("main.py", "raise SystemExit(7)")
    done = app.plandiff("capture", "--program", "--", "main.py")
    assert done.returncode == 7 and "no call was seen" in done.stderr
    assert not (app.path / "cases").exists() and not (app.path / "plandiff.toml").exists()
