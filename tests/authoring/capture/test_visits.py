"""From the bytes that a server exchanged with its visitors to the `visits` of a case."""

import base64
import gzip
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from plandiff import bodies
from plandiff.authoring.capture.visits import capture_visits
from plandiff.runtime.relay import Relay
from plandiff.worker.tracing.ports import Binding

PICTURE = b"\x89PNG\0\xff"


class App(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = self.headers["Host"].encode() if self.path == "/host" else b"ok"
        self.send_response(304 if "If-Modified-Since" in self.headers else 200)
        self.send_header("Content-Length", len(body))
        if self.path == "/login":
            self.send_header("Set-Cookie", "session=1")
        self.end_headers()
        if self.command != "HEAD" and "If-Modified-Since" not in self.headers:
            self.wfile.write(body)

    do_POST = do_HEAD = do_GET


def request(line, body=b"", **headers):
    listed = {"Host": "localhost:5000", "Content-Length": len(body)} | headers
    lines = [f"{line} HTTP/1.1", *(f"{k.replace('_', '-')}: {v}" for k, v in listed.items())]
    return "\r\n".join([*lines, "", ""]).encode() + body


@pytest.fixture
def captured():
    """Sends all of its arguments over one connection."""

    def of(*requests):
        with socket.create_server(("127.0.0.1", 0)) as free:
            public = free.getsockname()
        relay = Relay()
        relay.listen_for(Binding(*public, *server.server_address))
        with socket.create_connection(public) as client:
            client.sendall(b"".join(requests))
            client.shutdown(socket.SHUT_WR)
            client.makefile("rb").read()
        relay.close()
        visits = capture_visits(relay.visits(), has_several_ports=False)
        visits.warnings += relay.warnings
        return visits

    with ThreadingHTTPServer(("127.0.0.1", 0), App) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield of
        server.shutdown()


def test_each_kind_of_body_gets_its_own_key(captured):
    form, kind = bodies.write_parts(
        [bodies.Part("name", b"Ada"), bodies.Part("photo", PICTURE, "a.png", "image/png")]
    )
    latin = "text/plain; charset=latin-1"
    visits = captured(
        request("HEAD /"),
        request(
            "POST /a",
            gzip.compress(b"[1]"),
            Content_Type="application/json",
            Content_Encoding="gzip",
        ),
        request("POST /b", "é".encode("latin-1"), Content_Type=latin),
        request("POST /c", form, Content_Type=kind),
    )
    photo = {"file": "a.png", "type": "image/png", "base64": base64.b64encode(PICTURE).decode()}
    assert visits.entries == [
        {"head": "/"},
        {"post": "/a", "json": [1], "headers": {"content-encoding": "gzip"}},
        {"post": "/b", "body": "é", "headers": {"content-type": latin}},
        {"post": "/c", "parts": {"name": "Ada", "photo": photo}},
    ]
    assert (visits.text, visits.unsearched) == ("200\n" + "200 ok\n" * 3, ["the body of POST /c"])


def test_a_header_is_kept_if_a_run_would_not_send_it_by_itself(captured):
    visits = captured(
        request("GET /host", User_Agent="curl"),
        request("GET /login", Origin="https://other.example"),
        request("GET /", Cookie="session=1; theme=dark"),
        request("GET /"),
        request("GET /cached.css", If_Modified_Since="then"),
    )
    assert [visit["headers"] for visit in visits.entries] == [
        {"host": "localhost:5000"},
        {"origin": "https://other.example"},
        {"cookie": "theme=dark"},
        {"cookie": ""},
    ]


def test_what_is_no_plain_request_is_warned_of(captured):
    visits = captured(request("GET /"), request("GET /chat", Upgrade="websocket"))
    assert len(visits.entries) == 1 and "GET /chat opened a WebSocket" in visits.warnings[0]
    assert "not plain HTTP" in captured(b"\x16\x03\x01 hello\r\n\r\n").warnings[0]
