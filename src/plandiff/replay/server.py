"""A small OpenAI-compatible server on loopback. Each side of each run has a URL of its own."""

import json
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any
from urllib.parse import urlsplit

from plandiff.replay import protocol
from plandiff.replay.conversation import Conversation, Refusal
from plandiff.worker import wire
from plandiff.worker.tracing.values import steady


class ModelServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.conversations: dict[str, Conversation] = {}
        self._thread = threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True)
        self._thread.start()

    def server_bind(self) -> None:
        # HTTPServer's own asks DNS for the machine's name, which can take seconds.
        TCPServer.server_bind(self)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A run that is killed in mid-request drops its connection, and its trace shows that."""

    def begin(self, conversation: Conversation) -> str:
        # Unguessable, since other users of the machine can reach loopback too.
        token = secrets.token_hex(8)
        self.conversations[token] = conversation
        return f"http://127.0.0.1:{self.server_address[1]}/{token}/v1"

    def end(self, url: str) -> None:
        del self.conversations[url.split("/")[-2]]

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: ModelServer
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        token, _, path = urlsplit(self.path).path[1:].partition("/v1")
        conversation = self.server.conversations.get(token)
        if token == wire.REHEARSAL:
            self._rehearse(path)
            return
        if conversation is None:
            self._refuse(Refusal(404, "this run is over"))
            return
        try:
            self._answer(conversation, path)
        except ConnectionError:
            raise
        except Exception as error:
            # Both sides would get the same failure, and might agree on what they make of it.
            conversation.breakdown = f"plandiff's model failed on a request: {error!r}"
            self._refuse(Refusal(400, conversation.breakdown))

    do_GET = do_DELETE = do_POST

    def _answer(self, conversation: Conversation, path: str) -> None:
        text = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode(errors="replace")
        body = _body(text, conversation.aliases)
        request = protocol.read_request(path, body)
        reply = conversation.answer(request, self.headers.get(wire.CALL_HEADER, ""))
        if isinstance(reply, Refusal):
            self._refuse(reply)
        elif body.get("stream"):
            chunks = [*map(json.dumps, protocol.stream(request, reply)), "[DONE]"]
            self._send(200, "text/event-stream", "".join(f"data: {c}\n\n" for c in chunks))
        else:
            response = protocol.wrap(request, reply, usage=conversation.model.usage)
            self._send(200, "application/json", json.dumps(response))

    def _rehearse(self, path: str) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = protocol.read_request(path, {"model": wire.REHEARSAL})
        response = protocol.wrap(request, protocol.reply_of_text(request.kind, ""), usage=True)
        self._send(200, "application/json", json.dumps(response))

    def log_message(self, format: str, *args: Any) -> None:
        """Requests go into the trace, not onto the terminal."""

    def _refuse(self, refusal: Refusal) -> None:
        error = {"message": refusal.message, "type": "plandiff", "code": None}
        self._send(refusal.status, "application/json", json.dumps({"error": error}))

    def _send(self, status: int, content_type: str, text: str) -> None:
        data = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(data)))
        # The clients retry as they would, without their seconds of waiting.
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(data)


def _body(text: str, aliases: dict[str, str]) -> protocol.Json:
    spellings = {
        json.dumps(hidden, ensure_ascii=escape)[1:-1]: alias
        for hidden, alias in aliases.items()
        for escape in (True, False)
    }
    text = steady(text, spellings)
    try:
        body = json.loads(text)
        # A lone surrogate would stop any report from being written.
        json.dumps(body, ensure_ascii=False).encode()
    except ValueError:
        return {"unreadable": text}
    return body if isinstance(body, dict) else {"unreadable": text}
