"""Listen on a captured server's real ports, and record what passes between it and its clients.

The server itself has been moved to another port. Since the relay sees only bytes, it works for any
framework, and traffic that is not HTTP passes through unharmed.
"""

import contextlib
import socket
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import h11

from plandiff.worker.tracing.ports import Binding

# How long a client is kept waiting for a server that has bound its port, and does not listen yet.
_CONNECT_TIMEOUT_SECONDS = 60
# How long open connections get to pass on their last bytes when the relay closes.
_DRAIN_SECONDS = 1


@dataclass
class Message:
    """A Message holds the headers and the body of an HTTP request or response."""

    headers: list[tuple[str, str]]
    body: bytes

    def header(self, name: str) -> str:
        """Return the last value of a header, given its lower-case name, or "" if it is absent."""
        return dict(self.headers).get(name, "")


@dataclass
class SeenVisit:
    """A `SeenVisit` is one HTTP request that a client sent to the server, with its response."""

    # The time at which the request's first byte came, by `time.monotonic`.
    started: float
    port: int
    method: str
    target: str
    request: Message
    status: int
    response: Message


@dataclass
class _Transcript:
    """A _Transcript holds the bytes that one connection carried, in pieces with arrival times."""

    port: int
    from_client: list[tuple[float, bytes]] = field(default_factory=list)
    from_server: list[tuple[float, bytes]] = field(default_factory=list)


class Relay:
    """A Relay forwards connections to a captured server, and keeps a transcript of each one."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self.ports: set[int] = set()
        self._listeners: dict[Binding, socket.socket] = {}
        self._transcripts: list[_Transcript] = []
        self._connection_threads: list[threading.Thread] = []
        self._is_closed = threading.Event()

    def listen_for(self, binding: Binding) -> None:
        """Listen on the address that the server asked for, and forward to the one that it has.

        If the port cannot be opened at all, add a warning.
        """
        if binding in self._listeners:
            return
        is_ipv6 = ":" in binding.host
        address = binding.asked_host, binding.asked_port
        # A server on `::` alone answers IPv4 too.
        is_dual_stack = binding.asked_host == "::" and binding.asked_port not in self.ports
        family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
        try:
            listener = socket.create_server(address, family=family, dualstack_ipv6=is_dual_stack)
        except OSError as error:
            if binding.asked_port not in self.ports:
                self.warnings.append(f"cannot listen on port {address[1]}: {error.strerror}")
            return
        self.ports.add(binding.asked_port)
        self._listeners[binding] = listener
        threading.Thread(target=self._accept, args=(listener, binding), daemon=True).start()

    def close(self) -> None:
        """Stop listening, and give the open connections a moment to finish."""
        self._is_closed.set()
        for listener in self._listeners.values():
            with contextlib.suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)
            listener.close()
        deadline = time.monotonic() + _DRAIN_SECONDS
        for thread in list(self._connection_threads):
            thread.join(max(deadline - time.monotonic(), 0))

    def visits(self) -> list[SeenVisit]:
        """Return each request that got a complete response, in the order in which they began.

        Add a warning for each connection whose traffic could not all be captured.
        """
        visits: list[SeenVisit] = []
        for transcript in self._transcripts:
            try:
                for visit in _parse_visits(transcript):
                    visits.append(visit)
            except _NotCapturedError as error:
                self.warnings.append(f"{error}, so it is left out of the case's `visits`")
        return sorted(visits, key=lambda visit: visit.started)

    def _accept(self, listener: socket.socket, binding: Binding) -> None:
        """Start a thread for each incoming connection, until the listener is closed."""
        with contextlib.suppress(OSError):
            while True:
                arguments = listener.accept()[0], binding
                thread = threading.Thread(
                    target=self._relay_connection, args=arguments, daemon=True
                )
                thread.start()
                self._connection_threads.append(thread)

    def _relay_connection(self, client: socket.socket, binding: Binding) -> None:
        """Forward and record one client's connection. Close it if the server cannot be reached."""
        with client:
            server = self._connect_to_server(binding)
            if server is None:
                return
            with server:
                transcript = _Transcript(binding.asked_port)
                self._transcripts.append(transcript)
                arguments = client, server, transcript.from_client
                threading.Thread(target=_forward, args=arguments, daemon=True).start()
                _forward(server, client, transcript.from_server)

    def _connect_to_server(self, binding: Binding) -> socket.socket | None:
        """Connect once the server listens. Return None on a timeout, or if the relay closes."""
        deadline = time.monotonic() + _CONNECT_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                return socket.create_connection((binding.host, binding.port))
            if self._is_closed.wait(0.05):
                break
        return None


def _forward(source: socket.socket, sink: socket.socket, pieces: list[tuple[float, bytes]]) -> None:
    """Copy bytes from `source` to `sink` until either closes, and add each read to `pieces`."""
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            pieces.append((time.monotonic(), data))
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


class _NotCapturedError(Exception):
    """A connection's traffic cannot be turned into a visit. The message says why."""


def _parse_visits(transcript: _Transcript) -> Iterator[SeenVisit]:
    """Yield each request in a transcript, with its response.

    Raise _NotCapturedError at the first one that is not plain HTTP, opens a WebSocket, or has no
    complete response.
    """
    request_bytes = b"".join(data for _, data in transcript.from_client)
    response_bytes = b"".join(data for _, data in transcript.from_server)
    total_length = len(request_bytes)
    while request_bytes:
        started = _arrival_time(transcript.from_client, total_length - len(request_bytes))
        try:
            request_head, request, request_bytes = _parse_message(
                h11.Connection(h11.SERVER), request_bytes
            )
        except h11.ProtocolError:
            raise _NotCapturedError("a connection to the program was not plain HTTP") from None
        assert isinstance(request_head, h11.Request)
        method, target = request_head.method.decode(), request_head.target.decode("latin-1")
        label = f"{method} {target.partition('?')[0]}"
        if request.header("upgrade").lower() == "websocket":
            raise _NotCapturedError(f"{label} opened a WebSocket")
        # How a response ends depends on the method of its request.
        client = h11.Connection(h11.CLIENT)
        client.send(h11.Request(method=method, target="/", headers=[("host", "")]))
        try:
            response_head, response, response_bytes = _parse_message(client, response_bytes)
        except h11.ProtocolError:
            raise _NotCapturedError(f"{label} got no whole answer") from None
        assert isinstance(response_head, h11.Response)
        status = response_head.status_code
        yield SeenVisit(started, transcript.port, method, target, request, status, response)


def _parse_message(
    parser: h11.Connection, data: bytes
) -> tuple[h11.Request | h11.Response, Message, bytes]:
    """Parse the first HTTP message in `data`, and return its head, its content and the rest.

    Raise h11.ProtocolError if the message is malformed or incomplete.
    """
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


def _arrival_time(pieces: list[tuple[float, bytes]], offset: int) -> float:
    """Return the time at which the byte at `offset` came."""
    for moment, data in pieces:
        offset -= len(data)
        if offset < 0:
            return moment
    raise IndexError(offset)
