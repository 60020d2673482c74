"""Serve the stand-in model, and the answers to other HTTP requests, on the loopback interface.

Each side of each run has its own URL on the one server.
"""

import json
import re
import secrets
import threading
from dataclasses import replace
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from plandiff.cases.case import Answer
from plandiff.replay import http, protocol, rendering, verbatim
from plandiff.replay.conversation import Conversation, Refusal
from plandiff.replay.network import Network
from plandiff.worker import wire
from plandiff.worker.placeholders import PLACEHOLDER
from plandiff.worker.tracing.values import stabilise_text

# With this header, an OpenAI client retries as it would, without its seconds of waiting.
_NO_WAIT = {"retry-after-ms": "1"}


class ModelServer(ThreadingHTTPServer):
    """A ModelServer answers the requests of all runs, from its creation until it is closed."""

    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        # The conversation and the network of each running side, by the token in its URL.
        self.runs: dict[str, tuple[Conversation, Network]] = {}
        self._thread = threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True)
        self._thread.start()

    def server_bind(self) -> None:
        # HTTPServer's version asks DNS for the machine's name, which can take seconds.
        TCPServer.server_bind(self)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Ignore the error. A killed run drops its connection, and its trace already shows that."""

    def begin(self, conversation: Conversation, network: Network) -> str:
        """Register one side of a run, and return the base URL of its model."""
        # The token must be unguessable, since other users of the machine can reach loopback too.
        token = secrets.token_hex(8)
        self.runs[token] = conversation, network
        return f"http://127.0.0.1:{self.server_address[1]}/{token}/v1"

    def end(self, url: str) -> None:
        """Stop serving a URL that `begin` returned."""
        del self.runs[url.split("/")[-2]]

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    """A _Handler passes one request to the conversation or the network of the side that sent it."""

    server: ModelServer
    disable_nagle_algorithm = True
    # Chunked responses need HTTP/1.1. Each connection still carries one request.
    protocol_version = "HTTP/1.1"

    def __getattr__(self, name: str) -> Any:
        """Resolve every `do_METHOD` to `_serve`, since a redirected request may have any method."""
        if name.startswith("do_"):
            return self._serve
        raise AttributeError(name)

    def _serve(self) -> None:
        """Answer a request for a model's reply, for a goal's plan, or about another HTTP request.

        An unexpected error marks the run as one that cannot be compared.
        """
        token, _, path = self.path[1:].partition("/v1")
        if answer_id := self.headers.get(wire.ANSWER_HEADER):
            token, _, number = answer_id.partition("/")
            path = f"{wire.NETWORK_PATH}answer/{number}"
        data = self._read_body()
        if token == wire.WARM_UP_TOKEN:
            request = protocol.read_request(path, {"model": token})
            self._send_json(
                rendering.render_response(request, protocol.reply_of_text(request.kind, ""))
            )
            return
        if token not in self.server.runs:
            self._refuse(Refusal(404, "this run is over"))
            return
        conversation, network = self.server.runs[token]
        try:
            if path == wire.GOAL_PATH:
                self._send_json(conversation.goals.choose(json.loads(data)))
            elif path.startswith(wire.NETWORK_PATH):
                self._serve_network(network, path.removeprefix(wire.NETWORK_PATH), data)
            else:
                self._serve_model(conversation, path, data.decode(errors="replace"))
        except ConnectionError:
            raise
        except Exception as error:
            # Both sides would get the same failure, and might agree on what they make of it.
            conversation.breakdown = f"plandiff's model failed on a request: {error!r}"
            self._refuse(Refusal(400, conversation.breakdown))

    def _serve_model(self, conversation: Conversation, path: str, text: str) -> None:
        """Send the model's reply: an error, a verbatim answer, a stream, or plain JSON."""
        body = _parse_body(text, conversation.aliases)
        request = protocol.read_request(path, body)
        request.destination = _destination(self.headers, conversation.aliases)
        if site := self.headers.get(wire.SITE_HEADER):
            request.site = wire.Site(*json.loads(site))
        request.is_in_turn = wire.TURN_HEADER in self.headers
        caller = self.headers.get(wire.CALL_HEADER, "")
        stored_reply = conversation.answer(request, caller)
        reply = verbatim.content_of(request.kind, stored_reply)
        if isinstance(reply, Refusal):
            self._refuse(reply)
        elif answer := verbatim.answer_for_request(request.kind, stored_reply, body):
            self._send_answer(replace(answer, headers=answer.headers | _NO_WAIT))
        elif body.get("stream"):
            events = [_frame_event(event) for event in rendering.render_stream(request, reply)]
            if request.kind != "responses":
                events.append("data: [DONE]\n\n")
            self._send_answer(Answer(200, {"content-type": "text/event-stream"}, "".join(events)))
        else:
            usage, encoding = conversation.model.usage, body.get("encoding_format", "float")
            self._send_json(
                rendering.render_response(request, reply, usage=usage, encoding=encoding)
            )

    def _serve_network(self, network: Network, path: str, data: bytes) -> None:
        """Serve a worker's call about a request to another service.

        The worker first asks for the request's `route`. It then fetches the host's `answer`, or
        reports the `head` and each `piece` of the real response.
        """
        verb, _, number = path.partition("/")
        if verb == "route":
            self._send_json(vars(network.route(wire.OutgoingRequest(**json.loads(data)))))
        elif verb == "head":
            network.keep_head(int(number), wire.IncomingResponse(**json.loads(data)))
            self._send_json({})
        elif verb == "piece":
            network.keep_piece(int(number), json.loads(data))
            self._send_json({})
        else:
            self._send_answer(network.answer(int(number)))

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, since requests belong in the trace and not on the terminal."""

    def _read_body(self) -> bytes:
        """Read the request's whole body, whether it is chunked or has a length."""
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        data = b""
        while size := int(self.rfile.readline(), 16):
            data += self.rfile.read(size + 2)[:size]
        self.rfile.readline()
        return data

    def _refuse(self, refusal: Refusal) -> None:
        """Send a refusal as an error in OpenAI's format."""
        error = {"message": refusal.message, "type": "plandiff", "code": None}
        self._send_json({"error": error}, refusal.status)

    def _send_json(self, content: object, status: int = 200) -> None:
        """Send `content` as a JSON response."""
        headers = {"content-type": "application/json"} | _NO_WAIT
        self._send_answer(Answer(status, headers, json.dumps(content)))

    def _send_answer(self, answer: Answer) -> None:
        """Send an answer, chunked if its body has several pieces, and close the connection."""
        response = http.encode_response(
            answer, self.command, self.headers.get("Accept-Encoding", "")
        )
        has_body = self.command != "HEAD" and response.status not in (204, 304)
        is_chunked = has_body and len(response.pieces) > 1
        self.send_response_only(response.status, response.reason or None)
        for name, value in (*response.headers, ("Connection", "close")):
            self.send_header(name, value)
        if is_chunked:
            self.send_header("Transfer-Encoding", "chunked")
        elif all(name.lower() != "content-length" for name, _ in response.headers):
            self.send_header("Content-Length", str(sum(map(len, response.pieces))))
        self.end_headers()
        if is_chunked:
            framed = (b"%x\r\n%s\r\n" % (len(piece), piece) for piece in [*response.pieces, b""])
            self.wfile.write(b"".join(framed))
        elif has_body:
            self.wfile.write(b"".join(response.pieces))


def _frame_event(event: protocol.Json) -> str:
    """Format one event of a stream as a server-sent event."""
    data = f"data: {json.dumps(event)}\n\n"
    return f"event: {event['type']}\n{data}" if "type" in event else data


def _destination(headers: Message, aliases: dict[str, str]) -> dict[str, Any] | None:
    """Return the `address`, `headers` and `credentials` that a model request was meant to use.

    Return None if the worker gave no address, or if the only credential is plandiff's placeholder,
    which means that plandiff added the service.
    """
    if not (url := headers.get(wire.ADDRESS_HEADER)):
        return None
    sent_headers = [
        (name, stabilise_text(value, aliases)) for name, value in headers.items() if name != "Host"
    ]
    app_parts = http.app_headers(url, sent_headers, is_from_model_client=True)
    if app_parts["credentials"] == [PLACEHOLDER]:
        return None
    # The deployment and the API's version are compared among the settings.
    address = re.sub("(?<!:)/+", "/", wire.MODEL_PATH.sub("", http.normalize_url(url))).rstrip("/")
    query = sorted(pair for pair in parse_qsl(urlsplit(url).query) if pair[0] != "api-version")
    return {"address": f"{address}?{urlencode(query)}" if query else address, **app_parts}


def _parse_body(text: str, aliases: dict[str, str]) -> protocol.Json:
    """Parse a request's JSON, with aliases in place of the texts that differ between the sides.

    Return `{"unreadable": text}` if the body is not a JSON object of valid Unicode.
    """
    escaped_aliases = {
        json.dumps(real_text, ensure_ascii=escape)[1:-1]: alias
        for real_text, alias in aliases.items()
        for escape in (True, False)
    }
    text = stabilise_text(text, escaped_aliases)
    try:
        body = json.loads(text)
        # A lone surrogate would stop any report from being written.
        json.dumps(body, ensure_ascii=False).encode()
    except ValueError:
        return {"unreadable": text}
    return body if isinstance(body, dict) else {"unreadable": text}
