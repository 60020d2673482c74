"""Recording from an endpoint that the test starts, and replaying without it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from plandiff.model.upstream import Upstream

KEY = "made-up-secret"
REPLY = json.dumps({"choices": [{"message": {"content": "recorded words"}}]})
CASE = """
    plan: <plan><function.W-ask/><function.P-keys/></plan>
    plugins: {W: Writer, P: "plugin.py:P"}
    arguments: {input: abc}
    compare: {ignore: settings}
"""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.credentials.append(self.headers["Authorization"])
        self.wfile.write(self.server.answer.encode())


@pytest.fixture
def endpoint(folder):
    folder.write("Writer/ask.yaml", "name: ask\ndescription: ask\ntemplate: Say {{$input}}")
    body = f"def keys(self, input: str): return input + ' ' + str({KEY!r} in str(os.environ))"
    folder.plugin(body, header="import os")
    folder.write("case.yaml", CASE)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.answer, server.credentials = f"HTTP/1.0 200 OK\r\n\r\n{REPLY}", []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_record_then_replay_then_miss(folder, endpoint):
    keys = {"PLANDIFF_API_KEY": KEY, "OPENAI_API_KEY": KEY}
    command = ["run", "case.yaml", "--record", "--endpoint", endpoint.url, "--json", "report.json"]
    done = folder.plandiff(*command, env=keys)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "recorded words False" in (folder.path / "report.json").read_text()
    assert KEY not in (folder.path / "case.replies.json").read_text() + done.stdout + done.stderr

    replayed = folder.result()
    assert (replayed.verdict, replayed.modern.result) == ("same", "recorded words False")

    missed = folder.result(CASE.replace("abc", "xyz"))
    assert not missed.passed
    assert all(text in " ".join(missed.problems) for text in ("abc", "xyz", "--record"))
    assert endpoint.credentials == [f"Bearer {KEY}"]


def test_a_key_may_end_with_the_newline_of_its_file(folder, endpoint):
    assert folder.result(upstream=Upstream(endpoint.url, f"{KEY}\r\n")).verdict == "same"
    assert endpoint.credentials == [f"Bearer {KEY}"]


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        (f"HTTP/1.0 401 Unauthorized\r\n\r\n{KEY}", "answered 401"),
        ("HTTP/1.0 200 OK\r\n\r\n<html>", "not in OpenAI's format"),
        ('HTTP/1.0 200 OK\r\n\r\n{"choices": [{"message": "hi"}]}', "not in OpenAI's format"),
        ("HTTP/1.0 200 OK\r\nContent-Length: 99\r\n\r\n{", "could not be reached"),
    ],
)
def test_a_failing_endpoint_is_an_error(folder, endpoint, answer, problem):
    endpoint.answer = answer
    result = folder.result(upstream=Upstream(endpoint.url, KEY))
    assert result.verdict == "error"
    assert problem in " ".join(result.problems)
    assert KEY not in result.model_dump_json()
