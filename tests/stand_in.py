"""A model on the loopback interface, for the commands that ask a real one."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from plandiff.replay import protocol


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = protocol.read_request(self.path, body)
        text = self.server.answer("\n".join(protocol.texts_of(request)))
        reply = protocol.reply_of_text(request.kind, text)
        if body.get("stream"):
            kind = "text/event-stream"
            chunks = protocol.stream(request, reply)
            content = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
        else:
            kind, content = (
                "application/json",
                json.dumps(protocol.wrap(request, reply, usage=True)),
            )
        self.wfile.write(f"HTTP/1.0 200 OK\r\nContent-Type: {kind}\r\n\r\n{content}".encode())


@pytest.fixture
def model():
    """Set `answer` to a function of the prompt, and give the program `env`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.env = {
            "OPENAI_BASE_URL": f"http://127.0.0.1:{server.server_port}/v1",
            "OPENAI_API_KEY": "made-up-model-key",
        }
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
