"""Recording from an endpoint that the test starts, and replaying without it."""

import json
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from plandiff.cases.loading import load_case
from plandiff.gate.main import Gate
from plandiff.gate.options import Options
from plandiff.replay.upstream import Upstream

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
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.asked.append((self.path, self.headers["User-Agent"], body))
        time.sleep(self.server.delay)
        self.server.credentials.append(self.headers["Authorization"])
        self.wfile.write((self.server.first or [self.server.answer]).pop().encode())


@pytest.fixture
def endpoint(folder):
    folder.write("Writer/ask.yaml", "name: ask\ndescription: ask\ntemplate: Say {{$input}}")
    body = f"def keys(self, input: str): return input + ' ' + str({KEY!r} in str(os.environ))"
    folder.plugin(body, header="import os")
    folder.write("case.yaml", CASE)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.answer, server.credentials = f"HTTP/1.0 200 OK\r\n\r\n{REPLY}", []
        server.asked, server.first, server.delay = [], [], 0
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
        (f"HTTP/1.0 401 Unauthorized\r\n\r\nno such key {KEY}", "answered 401: no such key"),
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


def test_the_old_side_asks_and_a_rate_limit_is_waited_out(folder, endpoint):
    endpoint.first = ["HTTP/1.0 429 Slow down\r\nRetry-After: 0.01\r\n\r\n"]
    assert folder.result(upstream=Upstream(endpoint.url, KEY), jobs=2).verdict == "same"
    assert [body["max_tokens"] for *_, body in endpoint.asked] == [256, 256]
    assert endpoint.asked[0][1].startswith("OpenAI/Python")


def test_an_azure_endpoint_gets_the_deployment(folder, endpoint):
    folder.result(upstream=Upstream(endpoint.url.replace("/v1", "?api-version=7"), KEY))
    assert endpoint.asked[0][0] == "/openai/deployments/gpt-4o-mini/chat/completions?api-version=7"


def test_an_endpoint_that_outlasts_the_run_is_an_error(folder, endpoint):
    endpoint.delay = 3
    result = folder.result(CASE + "    timeout: 2", upstream=Upstream(endpoint.url, KEY))
    assert (result.verdict, "the endpoint took" in result.problems[0]) == ("error", True)


def record(folder, endpoint, case, *replies):
    """Each request gets the next of the replies. Returns the recording's text."""
    left = iter(replies)

    class Scripted(Handler):
        def do_POST(self):
            reply = json.dumps({"choices": [{"message": {"content": next(left)}}]})
            self.server.answer = f"HTTP/1.0 200 OK\r\n\r\n{reply}"
            super().do_POST()

    endpoint.RequestHandlerClass = Scripted
    loaded = load_case(folder.write("case.yaml", case))
    with closing(Gate(folder.pool, Options(upstream=Upstream(endpoint.url, KEY)))) as gate:
        assert all(result.passed for result in gate.check([(loaded, run) for run in loaded.runs]))
        assert gate.sides.recordings[loaded.path].save()
    return (folder.path / "case.replies.json").read_text()


def test_runs_that_differ_in_a_secret_alone_keep_their_own_replies(folder, endpoint):
    runs = """    runs:
      - {name: a, arguments: {input: Pwd=hush-1}, expect: {result: good hush-1 False}}
      - {name: b, arguments: {input: Pwd=hush-2}, expect: {result: bad False}}
    """
    for _ in range(2):
        text = record(folder, endpoint, CASE + runs, "good hush-1", "bad")
        assert "hush" not in text and text.count('"kind"') == 2
    assert [result.verdict for result in folder.results()] == ["same", "same"]
    assert "recording lacks" in str(folder.result(CASE.replace("abc", "Pwd=hush-3")).problems)


def test_a_secret_that_a_step_makes_is_not_recorded_and_only_a_secret_fits(folder, endpoint):
    steps = "<function.P-make/><function.W-ask/>"
    case = CASE.replace("<function.W-ask/><function.P-keys/>", steps).replace("abc", "token")
    folder.plugin("def make(self, input: str): print(f'{input}=hush-1'); return 'hush-1'")
    assert "hush" not in record(folder, endpoint, case, "fine")
    assert (folder.result().verdict, folder.result().old.result) == ("same", "fine")
    other = folder.result(case.replace("token", "order"))
    assert other.verdict == "unmet" and "recording lacks" in other.problems[0]


def test_a_recording_in_format_1_replays_with_its_secret(folder, endpoint):
    messages = [{"role": "user", "content": "Say Pwd=hush-1"}]
    replies = [{"role": "assistant", "content": "fine"}]
    exchange = {"kind": "chat/completions", "messages": messages, "replies": replies}
    folder.write("case.replies.json", json.dumps({"format": 1, "exchanges": [exchange]}))
    result = folder.result(CASE.replace("abc", "Pwd=hush-1"))
    assert (result.verdict, result.old.result) == ("same", "fine False")
