"""A model and a service on the loopback interface, for the commands that ask real ones."""

import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from plandiff.replay import protocol, rendering


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = protocol.read_request(self.path, body)
        self.server.asked.append((request, self.headers))
        said = self.server.answer("\n".join(protocol.texts_of(request)))
        if request.kind == "embeddings":
            reply = [[1.0, len(text)] for text in protocol.texts_of(request)]
        elif isinstance(said, str):
            reply = protocol.reply_of_text(request.kind, said)
        else:
            reply = protocol.reply_of_calls(request, None, [said])
        if body.get("stream"):
            kind = "text/event-stream"
            chunks = rendering.render_stream(request, reply)
            content = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
        else:
            kind, content = (
                "application/json",
                json.dumps(rendering.render_response(request, reply, usage=True)),
            )
        self.wfile.write(f"HTTP/1.0 200 OK\r\nContent-Type: {kind}\r\n\r\n{content}".encode())


@pytest.fixture
def model():
    """Set `answer` to a function from the prompt to a text or a call. Give the program `env`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        server.env = {
            "OPENAI_BASE_URL": f"http://127.0.0.1:{server.server_port}/v1",
            "OPENAI_API_KEY": "made-up-model-key",
        }
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


class ServiceHandler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.command, self.path, body))
        content = json.dumps({"receipt": len(self.server.seen), "token": "made-up-session-9"})
        is_zipped = "gzip" in self.headers.get("Accept-Encoding", "")
        data = gzip.compress(content.encode()) if is_zipped else content.encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        if is_zipped:
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = answer


def serving():
    """Has a `url`, and lists the requests that it has `seen`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), ServiceHandler) as server:
        server.url, server.seen = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


service = pytest.fixture(serving, name="service")
module_service = pytest.fixture(serving, name="module_service", scope="module")
