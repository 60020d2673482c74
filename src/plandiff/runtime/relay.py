"""Listening on a captured server's real ports, and keeping what passes between it and its visitors.

The server itself has been moved to another port. Since this sees only bytes, it works for any
framework, and whatever is not HTTP passes through unharmed.
"""

import contextlib
import socket
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import h11

from plandiff.worker.tracing.ports import Binding

# How long a visitor is kept waiting for a server that has its port, and does not listen yet.
_PATIENCE_SECONDS = 60
_LAST_BYTES_SECONDS = 1


@dataclass
class Message:
    headers: list[tuple[str, str]]
    body: bytes

    def header(self, name: str) -> str:
        return dict(self.headers).get(name, "")


@dataclass
class SeenVisit:
    started: float
    port: int
    method: str
    target: str
    request: Message
    status: int
    response: Message


@dataclass
class _Conversation:
    """All that one connection carried. Each piece has the time at which it came."""

    port: int
    asked: list[tuple[float, bytes]] = field(default_factory=list)
    answered: list[tuple[float, bytes]] = field(default_factory=list)


class Relay:
    def __init__(self) -> None:
        self.warnings: list[str] = []
        self.ports: set[int] = set()
        self._listeners: dict[Binding, socket.socket] = {}
        self._conversations: list[_Conversation] = []
        self._answering: list[threading.Thread] = []
        self._is_closed = threading.Event()

    def listen_for(self, binding: Binding) -> None:
        if binding in self._listeners:
            return
        is_ipv6 = ":" in binding.host
        address = binding.asked_host, binding.asked_port
        # A server on `::` alone answers IPv4 too.
        is_dual = address[0] == "::" and binding.asked_port not in self.ports
        family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
        try:
            listener = socket.create_server(address, family=family, dualstack_ipv6=is_dual)
        except OSError as error:
            if binding.asked_port not in self.ports:
                self.warnings.append(f"cannot listen on port {address[1]}: {error.strerror}")
            return
        self.ports.add(binding.asked_port)
        self._listeners[binding] = listener
        threading.Thread(target=self._accept, args=(listener, binding), daemon=True).start()

    def close(self) -> None:
        self._is_closed.set()
        for listener in self._listeners.values():
            with contextlib.suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)
            listener.close()
        deadline = time.monotonic() + _LAST_BYTES_SECONDS
        for thread in list(self._answering):
            thread.join(max(deadline - time.monotonic(), 0))

    def visits(self) -> list[SeenVisit]:
        """Return each request that got a whole answer, in the order in which they began."""
        visits: list[SeenVisit] = []
        for conversation in self._conversations:
            try:
                for visit in _visits_in(conversation):
                    visits.append(visit)
            except _NotCapturedError as error:
                self.warnings.append(f"{error}, so it is no visit of the case")
        return sorted(visits, key=lambda visit: visit.started)

    def _accept(self, listener: socket.socket, binding: Binding) -> None:
        with contextlib.suppress(OSError):
            while True:
                arguments = listener.accept()[0], binding
                thread = threading.Thread(target=self._serve, args=arguments, daemon=True)
                thread.start()
                self._answering.append(thread)

    def _serve(self, visitor: socket.socket, binding: Binding) -> None:
        with visitor, self._connect(binding) or contextlib.nullcontext() as server:
            if server:
                self._conversations.append(conversation := _Conversation(binding.asked_port))
                arguments = visitor, server, conversation.asked
                threading.Thread(target=_pump, args=arguments, daemon=True).start()
                _pump(server, visitor, conversation.answered)

    def _connect(self, binding: Binding) -> socket.socket | None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                return socket.create_connection((binding.host, binding.port))
            if self._is_closed.wait(0.05):
                break
        return None


def _pump(source: socket.socket, sink: socket.socket, kept: list[tuple[float, bytes]]) -> None:
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            kept.append((time.monotonic(), data))
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


class _NotCapturedError(Exception):
    pass


def _visits_in(conversation: _Conversation) -> Iterator[SeenVisit]:
    asked = b"".join(data for _, data in conversation.asked)
    answered = b"".join(data for _, data in conversation.answered)
    total = len(asked)
    while asked:
        started = _time_of(conversation.asked, total - len(asked))
        try:
            head, request, asked = _read(h11.Connection(h11.SERVER), asked)
        except h11.ProtocolError:
            raise _NotCapturedError("a connection to the program was not plain HTTP") from None
        assert isinstance(head, h11.Request)
        method, target = head.method.decode(), head.target.decode("latin-1")
        name = f"{method} {target.partition('?')[0]}"
        if request.header("upgrade").lower() == "websocket":
            raise _NotCapturedError(f"{name} opened a WebSocket")
        # How a response ends depends on the method of its request.
        client = h11.Connection(h11.CLIENT)
        client.send(h11.Request(method=method, target="/", headers=[("host", "")]))
        try:
            answer, response, answered = _read(client, answered)
        except h11.ProtocolError:
            raise _NotCapturedError(f"{name} got no whole answer") from None
        assert isinstance(answer, h11.Response)
        status = answer.status_code
        yield SeenVisit(started, conversation.port, method, target, request, status, response)


def _read(parser: h11.Connection, data: bytes) -> tuple[h11.Request | h11.Response, Message, bytes]:
    """Parse the first message in `data`, and also return the bytes that follow it."""
    parser.receive_data(data)
    parser.receive_data(b"")
    head, body = None, bytearray()
    while not isinstance(event := parser.next_event(), h11.EndOfMessage):
        if isinstance(event, h11.Request | h11.Response):
            head = event
        elif isinstance(event, h11.Data):
            body += event.data
        elif not isinstance(event, h11.InformationalResponse):
            raise h11.RemoteProtocolError("the message was cut short")
    assert head is not None
    headers = [(name.decode(), value.decode("latin-1")) for name, value in head.headers]
    return head, Message(headers, bytes(body)), parser.trailing_data[0]


def _time_of(pieces: list[tuple[float, bytes]], offset: int) -> float:
    """Return the time at which the byte at `offset` came."""
    for moment, data in pieces:
        offset -= len(data)
        if offset < 0:
            return moment
    raise IndexError(offset)
