"""Whatever was really answered is answered again as it came, and with its secrets taken out."""

import gzip
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cramjam
import pytest
from conftest import Folder
from labels import LABELS

JSON = {"Content-Type": "application/json"}
LOGIN = '{"name": "José", "access_token": "hush-%s-51c7e09a"}'
FORM = '--b\r\nContent-Disposition: form-data; name="password"\r\n\r\nhush-form-51c7\r\n--b--\r\n'
FILTERED = {"error": {"message": "No.", "code": "content_filter", "innererror": {"code": "X"}}}
USAGE = {"prompt_tokens": 3, "completion_tokens": 2, "total_tokens": 5}


def event(text):
    choice = {"index": 0, "delta": {"role": "assistant", "content": text}, "finish_reason": None}
    return f"data: {json.dumps({'id': 'c-1', 'choices': [choice]})}\n\n".encode()


# A status line, headers, and the pieces of a body.
ANSWERS = {
    "/gzip": ("200 OK", JSON | {"Content-Encoding": "gzip"}, [gzip.compress((LOGIN % 1).encode())]),
    "/br": (
        "200 OK",
        JSON | {"Content-Encoding": "br"},
        [bytes(cramjam.brotli.compress((LOGIN % 2).encode()))],
    ),
    "/wide": (
        "200 OK",
        {"Content-Type": "text/plain; charset=utf-16"},
        [(LOGIN % 3).encode("utf-16")],
    ),
    "/xml": (
        "200 OK",
        {"Content-Type": "text/xml"},
        [b"<s:SessionToken>hush-xml-1</s:SessionToken>"],
    ),
    "/form": ("200 OK", {"Content-Type": "multipart/form-data; boundary=b"}, [FORM.encode()]),
    "/picture": ("200 OK", {"Content-Type": "image/png"}, [b"\x89PNG\0\xff"]),
    "/pieces": ("200 OK", {}, [b"one ", b"two thr", b"ee"]),
    "/events": ("200 OK", {"Content-Type": "text/event-stream"}, [b"data: 1\n\n", b"data: 2\n\n"]),
    "/gone": ("404 NOT HERE", {}, [b"gone"]),
    "/v1/images/generations": ("200 OK", JSON, [b'{"created": 1, "data": [{"url": "cat.png"}]}']),
    "/filtered/chat/completions": ("400 Bad Request", JSON, [json.dumps(FILTERED).encode()]),
    "/v1/chat/completions": (
        "200 OK",
        {"Content-Type": "text/event-stream", "X-Request-Id": "r-7"},
        [event("On"), event("e tip for"), b"data: [DONE]\n\n"],
    ),
}
PROGRAM = """
    import asyncio, gzip, http.client, os, urllib.request
    import aiohttp, httpx, openai, requests, urllib3
    from labels import explicit
    URL = os.environ["SHOP_URL"]
    asyncio.run(explicit("a"))

    def by_urllib(path):
        return urllib.request.urlopen(URL + path).read()

    async def by_aiohttp(path):
        async with aiohttp.ClientSession() as session, session.get(URL + path) as response:
            return [data async for data, _ in response.content.iter_chunks() if data]

    print("gzip", gzip.decompress(by_urllib("/gzip"))[:14], requests.get(URL + "/gzip").text[:14])
    print("aiohttp gzip", asyncio.run(by_aiohttp("/gzip"))[0][:14])
    print("others", by_urllib("/wide").decode("utf-16")[:14], *map(bool, map(by_urllib, OTHERS)))
    for path in "/pieces", "/events":
        with httpx.stream("GET", URL + path) as response:
            print(path, list(response.iter_bytes()), asyncio.run(by_aiohttp(path)))
        print(path, list(requests.get(URL + path, stream=True).iter_content(None)))
    print("head", requests.head(URL + "/gone").headers["content-length"])
    gone = urllib3.request("GET", URL + "/gone?code=hush-Zk3x9")
    print("urllib3", gone.reason, gone.data)
    (connection := http.client.HTTPConnection(URL[7:])).request("GET", "/picture")
    print("http.client", connection.getresponse().read())

    client, chat = openai.OpenAI(base_url=URL + "/v1"), [{"role": "user", "content": "Hi"}]
    print("picture", client.images.generate(prompt="a cat").data[0].url)
    stream = client.chat.completions.create(model="m", messages=chat, stream=True)
    pieces = [event.choices[0].delta.content for event in stream if event.choices]
    print("stream", stream.response.headers["x-request-id"], pieces)
    try:
        openai.OpenAI(base_url=URL + "/filtered").chat.completions.create(model="m", messages=[])
    except openai.BadRequestError as error:
        print("filter", error.code, error.body["innererror"])
""".replace("OTHERS", '["/br", "/xml", "/form"]')
PRINTED = """\
gzip b'{"name": "Jos\\xc3' {"name": "José
aiohttp gzip b'{"name": "Jos\\xc3'
others {"name": "José True True True
/pieces [b'one ', b'two thr', b'ee'] [b'one ', b'two thr', b'ee']
/pieces [b'one ', b'two thr', b'ee']
/events [b'data: 1\\n\\n', b'data: 2\\n\\n'] [b'data: 1\\n\\n', b'data: 2\\n\\n']
/events [b'data: 1\\n\\n', b'data: 2\\n\\n']
head 4
urllib3 NOT HERE b'gone'
http.client b'\\x89PNG\\x00\\xff'
picture cat.png
stream r-7 ['On', 'e tip for']
filter content_filter {'code': 'X'}
"""


class Service(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(self.path)
        status, headers, pieces = ANSWERS[self.path.partition("?")[0]]
        if len(pieces) == 1:
            headers = headers | {"Content-Length": len(pieces[0])}
        else:
            headers = headers | {"Transfer-Encoding": "chunked"}
            pieces = [b"%x\r\n%s\r\n" % (len(piece), piece) for piece in [*pieces, b""]]
        lines = [
            f"HTTP/1.1 {status}",
            "Connection: close",
            *(f"{k}: {v}" for k, v in headers.items()),
        ]
        self.wfile.write("\r\n".join([*lines, "", ""]).encode())
        for piece in pieces if self.command != "HEAD" else ():
            time.sleep(0.01)
            self.wfile.write(piece)

    do_POST = do_HEAD = do_GET


@pytest.fixture(scope="module")
def app(tmp_path_factory, pool):
    folder = Folder(tmp_path_factory.mktemp("answers"), pool)
    folder.write("labels.py", LABELS)
    folder.write("main.py", PROGRAM)
    folder.write("plandiff.toml", "")
    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as service:
        service.seen = []
        threading.Thread(target=service.serve_forever, args=(0.01,), daemon=True).start()
        env = {"SHOP_URL": f"http://127.0.0.1:{service.server_port}", "OPENAI_API_KEY": "hush-key"}
        folder.captured = folder.plandiff("capture", "--program", "--", "main.py", env=env)
        folder.service = service
        yield folder
        service.shutdown()


def test_the_captured_program_gets_its_answers_as_they_come(app):
    assert app.captured.stdout == PRINTED, app.captured.stderr


def test_both_sides_get_them_again_and_nothing_leaves(app):
    (result,) = app.check("cases")
    assert (result.problems, result.differences, result.unseen) == ([], [], [])
    assert result.modern.result == PRINTED and app.service.seen.count("/xml") == 1
    assert "hush" not in result.model_dump_json()


def test_no_secret_is_written_and_what_cannot_be_searched_is_named(app):
    recording = json.loads((app.path / "cases/main.replies.json").read_text())
    encoded = [c["request"] for c in recording["http"] if c["answer"]["is_base64"]]
    assert [line.rpartition("/")[2] for line in encoded] == ["picture"]
    assert "hush" not in "".join(file.read_text() for file in (app.path / "cases").iterdir())
    assert "/picture is not text" in " ".join(app.captured.stderr.split())


def test_a_stream_keeps_its_pieces_when_the_other_side_asks_for_token_counts(app):
    with_counts = 'stream=True, stream_options={"include_usage": True})\n'
    app.write("other.py", PROGRAM.replace("stream=True)\n", with_counts))
    case = app.path / "cases/main.yaml"
    text = case.read_text()
    case.write_text(text.replace("../main.py", "{old: ../main.py, modern: ../other.py}"))
    try:
        assert [difference.field for difference in app.check("cases")[0].differences] == [
            "settings"
        ]
    finally:
        case.write_text(text)
