"""This module traces the HTTP requests that go through http.client, urllib3, httpx or aiohttp.

The tracer's consumer decides how each request is handled. A request that the host answers is sent
to the host instead, whole and by the very same client. So its checks, cookies, redirects, retries
and errors are still the client's own work. A response that is to be recorded is copied chunk by
chunk, and the program gets those same chunks.
"""

import asyncio
import base64
import contextlib
import inspect
import io
import socket
import sys
from collections.abc import AsyncIterator, Iterable, Iterator
from contextvars import ContextVar
from typing import Any

from .. import wire
from . import blind_spots, tracer
from .patching import Function, around
from .tracer import UNTRACED, RequestHandling, ResponseKeeper

_DEFAULT_PORTS = {"http": 80, "https": 443}
# A response whose content type contains one of these may never end.
_STREAMING_CONTENT_TYPES = ("event-stream", "ndjson", "mixed-replace")
# These attributes carry state on a connection, from one of its patched methods to the next.
_KEEPER_ATTRIBUTE = "_plandiff_keeper"
_OPEN_TUNNEL_ATTRIBUTE = "_plandiff_open_tunnel"

# This carries the decision on an aiohttp request from its connection to its response.
_aiohttp_handling: ContextVar[RequestHandling] = ContextVar("aiohttp_handling", default=UNTRACED)
# urllib3 sends through http.client, and this keeps such a request from being traced twice.
_is_in_urllib3: ContextVar[bool] = ContextVar("is_in_urllib3", default=False)
_is_sending: ContextVar[bool] = ContextVar("is_sending", default=False)
# The event loop holds a task only weakly, so the tasks that copy streams are held here.
_pump_tasks: set[asyncio.Task[None]] = set()


def trace_clients() -> None:
    """Patch each HTTP client at the point where it hands a request to the network."""
    around("http.client:HTTPConnection.request", _trace_http_client_request)
    around("http.client:HTTPConnection.getresponse", _trace_http_client_response)
    around("urllib3.connectionpool:HTTPConnectionPool._make_request", _trace_urllib3_request)
    around("urllib3.connectionpool:HTTPSConnectionPool._prepare_proxy", _postpone_tunnel)
    for package in ("httpx", "httpx2"):
        transports = f"{package}._transports.default"
        around(f"{transports}:HTTPTransport.handle_request", _trace_httpx_request)
        around(f"{transports}:AsyncHTTPTransport.handle_async_request", _trace_async_httpx_request)
    around("aiohttp.connector:BaseConnector.connect", _trace_aiohttp_request)
    around("aiohttp.client_reqrep:ClientResponse.start", _trace_aiohttp_response)


def is_sending() -> bool:
    """Check whether the current thread or task is in the middle of sending an HTTP request."""
    return _is_sending.get()


@contextlib.contextmanager
def _sending(url: str, handling: RequestHandling) -> Iterator[None]:
    """Mark a `with` block as sending a request, whose connection is no blind spot if traced."""
    token = _is_sending.set(True)
    try:
        with blind_spots.expecting_connection(url, handling.is_traced):
            yield
    finally:
        _is_sending.reset(token)


def _ask_consumer(
    method: str, url: str, headers: Iterable[tuple[Any, Any]], body: bytes
) -> RequestHandling:
    """Show a request to the tracer's consumer, and return its decision on how to handle it.

    For a WebSocket's handshake, or a request that is neither HTTP nor HTTPS, the consumer is not
    asked. The result is then UNTRACED, a RequestHandling whose `is_traced` is False.
    """
    text_headers = _decode_headers(headers)
    # The handshake says little about what a WebSocket carries, so it counts as a plain socket.
    is_websocket = any(name.lower() == "upgrade" for name, _ in text_headers)
    scheme = url.partition(":")[0]
    if is_websocket or scheme not in _DEFAULT_PORTS:
        return UNTRACED
    request = wire.OutgoingRequest(method, url, text_headers, base64.b64encode(body).decode())
    request.is_from_model_client = tracer.is_from_model_client(url)
    return tracer.consumer.on_http_request(request)


def _decode_headers(headers: Iterable[tuple[Any, Any]]) -> list[tuple[str, str]]:
    """Return headers as pairs of strings, whatever types the client has for them."""

    def to_text(part: object) -> str:
        return part.decode("latin-1") if isinstance(part, bytes) else str(part)

    return [(to_text(name), to_text(value)) for name, value in headers]


def _is_stream(headers: Any) -> bool:
    """Check whether a response may never end, and so cannot be read ahead of the program."""
    content_type = headers.get("content-type") or ""
    return any(streaming in content_type for streaming in _STREAMING_CONTENT_TYPES)


def _read_body(body: Any) -> tuple[bytes, Any]:
    """Return a request body's bytes, and the body that the client is to send.

    Reading uses up a file or a generator, so the body to send is then a new file with those bytes.
    """
    if isinstance(body, str):
        return body.encode(), body
    if body is None or isinstance(body, (bytes, bytearray, memoryview)):
        return bytes(body or b""), body
    pieces = [body.read()] if hasattr(body, "read") else list(body)
    data = b"".join(_read_body(piece)[0] for piece in pieces)
    return data, io.BytesIO(data)


def _trace_http_client_request(
    request: Function,
    connection: Any,
    /,
    method: str,
    url: str,
    body: Any = None,
    headers: Any = None,
    **options: Any,
) -> None:
    """Send an `http.client` request as the consumer decides, unless urllib3 has seen to that."""
    headers = headers or {}
    if _is_in_urllib3.get():
        request(connection, method, url, body, headers, **options)
        return
    full_url = _absolute_url(connection, url, connection._tunnel_host, connection._tunnel_port)
    data, body = _read_body(body)
    handling = _ask_consumer(method, full_url, headers.items(), data)
    with _sending(full_url, handling):
        headers = _prepare_connection(connection, headers, handling)
        request(connection, method, url, body, headers, **options)


def _trace_urllib3_request(
    make_request: Function, pool: Any, connection: Any, method: str, url: str, /, **options: Any
) -> Any:
    """Send a urllib3 request as the consumer decides, and return the response."""
    full_url = _absolute_url(connection, url, pool.host, pool.port)
    headers = options.get("headers") or {}
    data, options["body"] = _read_body(options.get("body"))
    handling = _ask_consumer(method, full_url, headers.items(), data)
    options["headers"] = _prepare_connection(connection, headers, handling)
    open_tunnel = vars(connection).pop(_OPEN_TUNNEL_ATTRIBUTE, None)
    token = _is_in_urllib3.set(True)
    try:
        with _sending(full_url, handling):
            if open_tunnel and not handling.detour:
                open_tunnel(pool, connection)
            return make_request(pool, connection, method, url, **options)
    finally:
        _is_in_urllib3.reset(token)


def _postpone_tunnel(open_tunnel: Function, pool: Any, connection: Any) -> None:
    """Put off urllib3's tunnel through a proxy, until it is known whether the request goes out."""
    setattr(connection, _OPEN_TUNNEL_ATTRIBUTE, open_tunnel)


def _absolute_url(connection: Any, target: str, host: str | None, port: int | None) -> str:
    """Return the whole URL of a request for `target`. The host defaults to the connection's."""
    # A request through a proxy names its whole URL.
    if target.startswith(("http://", "https://")):
        return target
    scheme = "https" if connection.default_port == _DEFAULT_PORTS["https"] else "http"
    if not host:
        host, port = connection.host, connection.port
    is_bare_ipv6 = ":" in host and not host.startswith("[")
    authority = f"[{host}]" if is_bare_ipv6 else host
    if port not in (None, _DEFAULT_PORTS[scheme]):
        authority += f":{port}"
    return f"{scheme}://{authority}{target or '/'}"


def _prepare_connection(connection: Any, headers: Any, handling: RequestHandling) -> Any:
    """Set an `http.client` connection up for the consumer's decision, and return headers to send.

    For a detour, the connection's socket is replaced with one that leads to the host.
    """
    setattr(connection, _KEEPER_ATTRIBUTE, handling.keeper)
    if not handling.detour:
        return headers
    connection.close()
    timeout = connection.timeout if isinstance(connection.timeout, int | float) else None
    connection.sock = socket.create_connection(("127.0.0.1", handling.detour.port))
    connection.sock.settimeout(timeout)
    # urllib3 would otherwise warn that the certificate was not checked.
    connection.is_verified = True
    detour_headers = headers.copy() if hasattr(headers, "copy") else dict(headers)
    detour_headers[wire.ANSWER_HEADER] = handling.detour.answer
    return detour_headers


def _trace_http_client_response(get_response: Function, connection: Any, /) -> Any:
    """Return an `http.client` response, and record it if the consumer asked for that."""
    response = get_response(connection)
    if keeper := vars(connection).pop(_KEEPER_ATTRIBUTE, None):
        keeper.keep_head(
            wire.IncomingResponse(response.status, response.reason, response.getheaders())
        )
        if response.fp and response.length != 0:
            response.fp = io.BufferedReader(_RecordingReader(response, keeper))
    return response


class _RecordingReader(io.RawIOBase):
    """A _RecordingReader stands in for an `http.client` response's socket, and records the body.

    It reads the whole body at once, unless the response is a stream that may never end.
    """

    def __init__(self, response: Any, keeper: ResponseKeeper) -> None:
        self._source = response.fp
        self._unread = memoryview(b"")
        if response.chunked:
            pieces = self._read_chunked(keeper)
        else:
            pieces = self._read_unchunked(keeper, response.length)
        self._pieces = pieces if _is_stream(response.headers) else iter(list(pieces))

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return int(self._source.fileno())

    def close(self) -> None:
        self._source.close()
        super().close()

    def readinto(self, buffer: Any) -> int:
        """Fill a buffer from one piece of the body, and return the size, which is 0 at the end."""
        if not self._unread:
            self._unread = memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(self._unread))
        buffer[:size] = self._unread[:size]
        self._unread = self._unread[size:]
        return size

    def _read_unchunked(self, keeper: ResponseKeeper, length: int | None) -> Iterator[bytes]:
        """Record and yield the body as it arrives, up to `length` bytes or else to its end."""
        remaining = sys.maxsize if length is None else length
        while remaining and (data := self._source.read1(min(remaining, 1 << 16))):
            remaining -= len(data)
            keeper.keep_piece(data)
            yield data

    def _read_chunked(self, keeper: ResponseKeeper) -> Iterator[bytes]:
        """Record each chunk's data, and yield it with its framing for the client to parse."""
        line = self._source.readline()
        # A size that is not a number is passed on, for the client to complain of.
        with contextlib.suppress(ValueError):
            while size := int(line.partition(b";")[0], 16):
                data_and_crlf = self._source.read(size + 2)
                keeper.keep_piece(data_and_crlf[:size])
                yield line + data_and_crlf
                line = self._source.readline()
            # The last chunk is followed by any trailers, and then by an empty line.
            while line and not line.endswith((b"\n\r\n", b"\n\n")):
                line += self._source.readline() or b"\n\n"
        yield line


def _trace_httpx_request(send: Function, transport: Any, request: Any, /) -> Any:
    """Send an httpx request as the consumer decides, and return the response."""
    url = str(request.url)
    handling = _ask_consumer(request.method, url, request.headers.raw, request.read())
    with _sending(url, handling):
        response = send(*_route_httpx_request(transport, request, handling))
    return _record_httpx_response(response, handling)


async def _trace_async_httpx_request(send: Function, transport: Any, request: Any, /) -> Any:
    """Send an async httpx request as the consumer decides, and return the response."""
    url = str(request.url)
    handling = _ask_consumer(request.method, url, request.headers.raw, await request.aread())
    with _sending(url, handling):
        response = await send(*_route_httpx_request(transport, request, handling))
    return _record_httpx_response(response, handling)


def _route_httpx_request(
    transport: Any, request: Any, handling: RequestHandling
) -> tuple[Any, Any]:
    """Return the transport and the request to send: the originals, or new ones for a detour."""
    if not handling.detour:
        return transport, request
    # The program's own transport may lead to a proxy, so a detour gets a new one of httpx's class.
    transport_class = next(
        base for base in type(transport).__mro__ if base.__module__.startswith("httpx")
    )
    detour_request = type(request)(
        request.method,
        request.url.copy_with(scheme="http", host="127.0.0.1", port=handling.detour.port),
        headers=[*request.headers.raw, (wire.ANSWER_HEADER, handling.detour.answer)],
        stream=request.stream,
        extensions=request.extensions,
    )
    return transport_class(verify=False), detour_request


def _record_httpx_response(response: Any, handling: RequestHandling) -> Any:
    """Return an httpx response, set up to be recorded as it is read if the consumer asked so."""
    keeper = handling.keeper
    if not keeper:
        return response
    headers = _decode_headers(response.headers.raw)
    keeper.keep_head(wire.IncomingResponse(response.status_code, response.reason_phrase, headers))
    source = response.stream

    def iterate(_: object) -> Iterator[bytes]:
        """Record and yield each piece of the body."""
        for piece in source:
            keeper.keep_piece(piece)
            yield piece

    async def iterate_async(_: object) -> AsyncIterator[bytes]:
        """Record and yield each piece of an async body."""
        async for piece in source:
            keeper.keep_piece(piece)
            yield piece

    # httpx accepts only its own classes of stream, and httpx2 has other ones. So the recording
    # stream is a copy of the real stream, with a subclass of the real stream's class.
    is_async = inspect.isasyncgenfunction(getattr(source, "__aiter__", None))
    methods = {"__aiter__": iterate_async} if is_async else {"__iter__": iterate}
    stream_class = type("KeptStream", (type(source),), methods)
    response.stream = object.__new__(stream_class)
    vars(response.stream).update(vars(source))
    return response


async def _trace_aiohttp_request(
    connect: Function, connector: Any, request: Any, /, *args: Any, **options: Any
) -> Any:
    """Return a connection for an aiohttp request, to the host if the consumer decides so."""
    from aiohttp.payload import BytesPayload

    body = _AsyncBuffer()
    if hasattr(request.body, "write"):
        await request.body.write(body)
        # Writing may have used up any other kind of payload, so the request gets the bytes instead.
        if not isinstance(request.body, BytesPayload):
            attribute = "_body" if hasattr(request, "_body") else "body"
            setattr(request, attribute, BytesPayload(bytes(body)))
    url = str(request.url)
    handling = _ask_consumer(request.method, url, request.headers.items(), bytes(body))
    _aiohttp_handling.set(handling)
    if detour := handling.detour:
        request.url = request.url.with_scheme("http").with_host("127.0.0.1").with_port(detour.port)
        request.proxy = None
        request.headers[wire.ANSWER_HEADER] = detour.answer
    with _sending(url, handling):
        return await connect(connector, request, *args, **options)


async def _trace_aiohttp_response(
    start: Function, response: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """Start an aiohttp response, and record it if the consumer asked for that.

    The whole body is read at once, unless it is a stream, which a background task then copies.
    """
    keeper = _aiohttp_handling.get().keeper
    started = await start(response, *args, **kwargs)
    # A proxy's response to CONNECT passes through here too.
    if not keeper or response.method == "CONNECT":
        return started
    headers = _decode_headers(response.raw_headers)
    keeper.keep_head(wire.IncomingResponse(response.status, response.reason, headers))
    source = response.content
    if source.at_eof():
        return started
    # The copy must never make the connection wait, so its buffer has no practical limit.
    response.content = type(source)(source._protocol, 2**40, loop=source._loop)
    pumping = _pump(source, response.content, keeper)
    if _is_stream(response.headers):
        task = asyncio.create_task(pumping)
        _pump_tasks.add(task)
        task.add_done_callback(_pump_tasks.discard)
    else:
        await pumping
    return started


async def _pump(source: Any, copy: Any, keeper: ResponseKeeper) -> None:
    """Record each chunk of an aiohttp stream and feed it to `copy`, which also gets any error."""
    try:
        async for data, _ in source.iter_chunks():
            if data:
                keeper.keep_piece(data)
                copy.begin_http_chunk_receiving()
                copy.feed_data(data)
                copy.end_http_chunk_receiving()
        copy.feed_eof()
    except Exception as error:
        copy.set_exception(error)


class _AsyncBuffer(bytearray):
    """An _AsyncBuffer collects the bytes that an aiohttp payload writes to it."""

    async def write(self, data: bytes, **_: Any) -> None:
        self.extend(data)
