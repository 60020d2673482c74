"""Servers that are started for real, and visited over a socket."""

import base64
import json
import socket
import textwrap

import pytest
from labels import LABELS, edit

HEAD = "import asyncio, os, subprocess, sys, threading, time\nfrom labels import explicit\n"
FLASK = """
    from flask import Flask, request, send_file
    app = Flask(__name__)

    @app.route("/", methods=["GET", "POST"])
    def view():
        asyncio.run(explicit("a"))
        {}

    if __name__ == "__main__":
        app.run(port=5000)
"""
FASTAPI = """
    import uvicorn
    from fastapi import FastAPI
    from fastapi.responses import FileResponse
    app = FastAPI()

    def save(wait=0.2):
        time.sleep(wait)
        open("out.txt", "w").write("saved")

    async def save_later():
        await asyncio.sleep(0.2)
        save(0)

    @app.get("/")
    async def view():
        await explicit("a")
        {}

    if __name__ == "__main__":
        uvicorn.run(app, host="0.0.0.0", port=5000)
"""


@pytest.fixture
def app(folder, web_settings):
    def visit(source, entry="program: main.py", visits=({"get": "/"},), modern=None, **options):
        folder.write("main.py", HEAD + textwrap.dedent(source))
        if modern:
            folder.write("modern.py", HEAD + textwrap.dedent(modern))
            entry = "program: {old: main.py, modern: modern.py}"
        return folder.result(f"{entry}\nnetwork: replay\nvisits: {json.dumps(visits)}", **options)

    folder.write("labels.py", LABELS)
    folder.write("plandiff.toml", web_settings)
    folder.visit = visit
    return folder


def test_copies_of_a_server_run_at_once_though_its_port_is_taken(app):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        source = FLASK.format("return request.environ['SERVER_PORT']").replace("5000", port)
        result = app.visit(source, repeat=3)
    assert (result.verdict, result.unseen, result.modern.result) == ("same", [], f"200 {port}\n")


@pytest.mark.parametrize(
    "entry",
    [
        "program: -m flask\nargs: [--app, main, run]",
        pytest.param(
            "program: -m flask\nargs: [--app, main, run, --debug]", marks=pytest.mark.long
        ),
        "web: main.py:app",
    ],
)
def test_each_way_to_start_a_wsgi_app(app, entry):
    result = app.visit(FLASK.format("return threading.current_thread().name[:6]"), entry)
    assert (result.verdict, result.unseen, result.modern.result) == ("same", [], "200 Thread\n")


@pytest.mark.parametrize("entry", ["program: -m uvicorn\nargs: [main:app]", "web: main.py:app"])
def test_each_way_to_start_an_asgi_app(app, entry):
    result = app.visit(FASTAPI.format("return 7"), entry)
    assert (result.verdict, result.unseen, result.modern.result) == ("same", [], "200 7\n")


def test_an_asgi_app_that_ignores_lifespan(app):
    source = """
        async def app(scope, receive, send):
            if scope["type"] == "http":
                await send({"type": "http.response.start", "status": 200})
                await send({"type": "http.response.body", "body": (await explicit("a")).encode()})
    """
    assert app.visit(source, "web: main.py:app").modern.result == "200 id:A\n"


def test_the_main_block_runs_before_and_after_the_server(app):
    source = FLASK.format("return ''")
    broken = app.visit(source, modern=source.replace("app.run", "1 / 0; app.run"))
    assert broken.causes() == ["program-failed"]
    ending = app.visit(source, modern=f"{source}        print('bye')")
    assert (ending.lead_difference().label, ending.lead_difference().modern) == (
        "what it printed",
        {"output": "bye\n"},
    )


@pytest.mark.parametrize(
    "work",
    [
        "app.state.task = asyncio.create_task(save_later())",
        "asyncio.get_running_loop().call_later(0.2, save, 0)",
        "asyncio.get_running_loop().run_in_executor(None, save)",
        "threading.Thread(target=save, daemon=True).start()",
        "subprocess.Popen('sleep .2; printf saved > out.txt', shell=True)",
    ],
)
def test_the_work_that_a_visit_sets_off_is_finished(app, work):
    result = app.visit(FASTAPI.format(work))
    assert result.modern.effects["files"] == {"out.txt": "saved"}
    assert "work" not in {item.kind for item in result.unseen}


@pytest.mark.parametrize("take", ["jobs.get()", "time.sleep(0.3) or jobs.qsize() and jobs.get()"])
def test_so_is_a_job_for_a_worker_that_was_there_before(app, take):
    worker = f"""
    import queue
    jobs = queue.Queue()

    def work():
        while True:
            if {take}:
                save()

    threading.Thread(target=work, daemon=True).start()
    """
    result = app.visit(worker + FASTAPI.format("jobs.put(1)"))
    assert (result.modern.effects["files"], result.unseen) == ({"out.txt": "saved"}, [])


def test_a_binary_upload_arrives_whole(app):
    data = bytes(range(256))
    encoded = base64.b64encode(data).decode()
    files = "[file.read().hex() for file in request.files.values()]"
    view = f"return [request.form, {files}, request.data.hex()]"
    parts = {"note": "é", "photo": {"file": "a.png", "type": "image/png", "base64": encoded}}
    visits = [{"post": "/", "parts": parts}, {"post": "/", "base64": encoded}]
    answers = app.visit(FLASK.format(view), visits=visits).modern.returned
    assert [answer["body"]["json"] for answer in answers[:2]] == [
        [{"note": "é"}, [data.hex()], ""],
        [{}, [], data.hex()],
    ]


@pytest.mark.parametrize(
    ("source", "own"),
    [
        (FLASK.format("return send_file('labels.py'{})"), ", etag='v1'"),
        (FASTAPI.format("save(0); return FileResponse('out.txt'{})"), ", headers={'etag': 'v1'}"),
    ],
    ids=["flask", "fastapi"],
)
def test_an_apps_own_etag_counts_and_a_files_does_not(app, source, own):
    assert app.visit(source.replace("{})", ")")).verdict == "same"
    tagged = source.replace("{})", f"{own})")
    result = app.visit(tagged, modern=tagged.replace("v1", "v2"))
    assert [difference.path for difference in result.differences] == [[0, "headers", "etag"]]


@pytest.mark.parametrize("source", [FLASK, FASTAPI], ids=["flask", "fastapi"])
def test_the_error_behind_a_failed_visit_is_the_runs(app, source):
    result = app.visit(source.format("return ''"), modern=source.format("{}['key']"))
    assert (result.modern.status, str(result.modern.error)) == ("failed", "KeyError: 'key'")


def test_a_server_of_any_kind_that_calls_itself(app):
    source = """
        import http.server, urllib.request
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                inner = "http://localhost:5000/inner"
                body = b"inner" if self.path == "/inner" else urllib.request.urlopen(inner).read()
                self.wfile.write(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + body)
        asyncio.run(explicit("a"))
        http.server.ThreadingHTTPServer(("", 5000), Handler).serve_forever()
    """
    result = app.visit(source)
    assert (result.verdict, result.unseen, result.modern.result) == ("same", [], "200 inner\n")


def test_a_program_that_never_listens_has_failed(app):
    result = app.visit("asyncio.run(explicit('a'))")
    assert result.verdict == "unmet" and "did not listen for visit 1" in result.problems[0]
    edit(app.path / "main.py", "'a'))", "'a')); time.sleep(60)")
    edit(app.path / "case.yaml", "network", "timeout: 2\nnetwork")
    assert "did not listen on a fixed port" in app.result().old.error.message


@pytest.mark.parametrize(
    ("old", "modern", "address"),
    [("port=5000", "port=5001", "0.0.0.0:5001"), ("0.0.0.0", "127.0.0.1", "localhost:5000")],
)
def test_a_server_that_listens_elsewhere_differs(app, old, modern, address):
    source = FASTAPI.format("return 7")
    lead = app.visit(source, modern=source.replace(old, modern)).lead_difference()
    assert (lead.label, lead.old, lead.modern) == ("where it listens", "0.0.0.0:5000", address)


def test_the_apps_own_log_on_stdout_counts(app):
    logs = "    import logging; logging.basicConfig(stream=sys.stdout, level='INFO')\n"
    source = logs + FLASK.format("logging.info('refund 10'); return ''")
    result = app.visit(source, modern=source.replace("refund 10", "refund 99"))
    assert [(d.old, d.modern) for d in result.differences] == [
        ("INFO:root:refund 10\n", "INFO:root:refund 99\n")
    ]


@pytest.mark.parametrize(
    "late_work",
    [
        "from fastapi import BackgroundTasks, Response; later = BackgroundTasks(); "
        "later.add_task(lambda: 1 / 1); return Response(background=later)",
        "app.router.on_shutdown.append(lambda: 1 / 1)",
    ],
    ids=["after the response", "at shutdown"],
)
def test_an_exception_that_only_the_servers_log_shows_counts(app, late_work):
    source = FASTAPI.format(late_work)
    result = app.visit(source, modern=source.replace("1 / 1", "1 / 0"))
    assert result.lead_difference().modern == {"output": "[the server logged ZeroDivisionError]\n"}
