"""Tracing the requests of http.client, urllib3, httpx and aiohttp, and of all that builds on them.

A request that the host answers is sent to the host instead, whole and by the very same client. So
its checks, cookies, redirects, retries and errors are the client's own work. An answer that is to
be kept is copied piece by piece, and the program gets those same pieces.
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
from .tracer import UNTRACED, Keeper, Passage

_DEFAULT_PORTS = {"http": 80, "https": 443}
# The attributes that are left on a connection, between one of its methods and the next.
_KEEPER, _OPEN_TUNNEL = "_plandiff_keeper", "_plandiff_open_tunnel"

_aiohttp_passage: ContextVar[Passage] = ContextVar("aiohttp_passage", default=UNTRACED)
_is_in_urllib3: ContextVar[bool] = ContextVar("is_in_urllib3", default=False)
_is_sending: ContextVar[bool] = ContextVar("is_sending", default=False)
# The event loop holds a task only weakly.
_pumps: set[asyncio.Task[None]] = set()


def trace_clients() -> None:
    around("http.client:HTTPConnection.request", _http_client)
    around("http.client:HTTPConnection.getresponse", _http_client_response)
    around("urllib3.connectionpool:HTTPConnectionPool._make_request", _urllib3)
    around("urllib3.connectionpool:HTTPSConnectionPool._prepare_proxy", _postpone_tunnel)
    for package in ("httpx", "httpx2"):
        transports = f"{package}._transports.default"
        around(f"{transports}:HTTPTransport.handle_request", _httpx)
        around(f"{transports}:AsyncHTTPTransport.handle_async_request", _httpx_async)
    around("aiohttp.connector:BaseConnector.connect", _aiohttp)
    around("aiohttp.client_reqrep:ClientResponse.start", _aiohttp_response)


def is_sending() -> bool:
    """Check whether this code runs to send an HTTP request."""
    return _is_sending.get()


@contextlib.contextmanager
def _sending(url: str, passage: Passage) -> Iterator[None]:
    token = _is_sending.set(True)
    try:
        with blind_spots.excusing(url, passage.is_traced):
            yield
    finally:
        _is_sending.reset(token)


def _ask(method: str, url: str, headers: Iterable[tuple[Any, Any]], body: bytes) -> Passage:
    listed = _as_text(headers)
    # A WebSocket is a socket, of which the handshake says little.
    is_a_websocket = any(name.lower() == "upgrade" for name, _ in listed)
    if is_a_websocket or url.partition(":")[0] not in _DEFAULT_PORTS:
        return UNTRACED
    request = wire.Outgoing(method, url, listed, base64.b64encode(body).decode())
    request.is_from_model_client = tracer.is_from_model_client(url)
    return tracer.consumer.see_http(request)


def _as_text(headers: Iterable[tuple[Any, Any]]) -> list[tuple[str, str]]:
    def text(part: object) -> str:
        return part.decode("latin-1") if isinstance(part, bytes) else str(part)

    return [(text(name), text(value)) for name, value in headers]


def _is_a_stream(headers: Any) -> bool:
    """Check for a response that may never end, and so cannot be read ahead of the program."""
    content_type = headers.get("content-type") or ""
    return any(sign in content_type for sign in ("event-stream", "ndjson", "mixed-replace"))


def _read(body: Any) -> tuple[bytes, Any]:
    """Return a body's bytes, and what to send in its place if it was a file or a generator."""
    if body is None or isinstance(body, (str, bytes, bytearray, memoryview)):
        return body.encode() if isinstance(body, str) else bytes(body or b""), body
    pieces = [body.read()] if hasattr(body, "read") else list(body)
    data = b"".join(_read(piece)[0] for piece in pieces)
    return data, io.BytesIO(data)


def _http_client(
    request: Function,
    connection: Any,
    /,
    method: str,
    url: str,
    body: Any = None,
    headers: Any = None,
    **options: Any,
) -> None:
    headers = headers or {}
    if _is_in_urllib3.get():
        request(connection, method, url, body, headers, **options)
        return
    whole_url = _whole_url(connection, url, connection._tunnel_host, connection._tunnel_port)
    data, body = _read(body)
    passage = _ask(method, whole_url, headers.items(), data)
    with _sending(whole_url, passage):
        request(connection, method, url, body, _prepare(connection, headers, passage), **options)


def _urllib3(
    make_request: Function, pool: Any, connection: Any, method: str, url: str, /, **options: Any
) -> Any:
    whole_url = _whole_url(connection, url, pool.host, pool.port)
    headers = options.get("headers") or {}
    data, options["body"] = _read(options.get("body"))
    passage = _ask(method, whole_url, headers.items(), data)
    options["headers"] = _prepare(connection, headers, passage)
    open_tunnel = vars(connection).pop(_OPEN_TUNNEL, None)
    token = _is_in_urllib3.set(True)
    try:
        with _sending(whole_url, passage):
            if open_tunnel and not passage.detour:
                open_tunnel(pool, connection)
            return make_request(pool, connection, method, url, **options)
    finally:
        _is_in_urllib3.reset(token)


def _postpone_tunnel(open_tunnel: Function, pool: Any, connection: Any) -> None:
    """Leave the proxy alone until it is known whether the request is to go out at all."""
    setattr(connection, _OPEN_TUNNEL, open_tunnel)


def _whole_url(connection: Any, target: str, host: str | None, port: int | None) -> str:
    # A request through a proxy names its whole URL.
    if target.startswith(("http://", "https://")):
        return target
    scheme = "https" if connection.default_port == _DEFAULT_PORTS["https"] else "http"
    if not host:
        host, port = connection.host, connection.port
    name = f"[{host}]" if ":" in host and not host.startswith("[") else host
    suffix = "" if port in (None, _DEFAULT_PORTS[scheme]) else f":{port}"
    return f"{scheme}://{name}{suffix}{target or '/'}"


def _prepare(connection: Any, headers: Any, passage: Passage) -> Any:
    """Make an `http.client` connection ready for its passage, and return the headers to send."""
    setattr(connection, _KEEPER, passage.keeper)
    if not passage.detour:
        return headers
    connection.close()
    timeout = connection.timeout if isinstance(connection.timeout, int | float) else None
    connection.sock = socket.create_connection(("127.0.0.1", passage.detour.port))
    connection.sock.settimeout(timeout)
    # urllib3 would otherwise warn that the certificate was not checked.
    connection.is_verified = True
    diverted = headers.copy() if hasattr(headers, "copy") else dict(headers)
    diverted[wire.ANSWER_HEADER] = passage.detour.answer
    return diverted


def _http_client_response(get_response: Function, connection: Any, /) -> Any:
    response = get_response(connection)
    if keeper := vars(connection).pop(_KEEPER, None):
        keeper.head(wire.Incoming(response.status, response.reason, response.getheaders()))
        if response.fp and response.length != 0:
            response.fp = io.BufferedReader(_KeptBody(response, keeper))
    return response


class _KeptBody(io.RawIOBase):
    """Stands in for the socket of an `http.client` response, and copies each piece of it."""

    def __init__(self, response: Any, keeper: Keeper) -> None:
        self._source = response.fp
        self._unread = memoryview(b"")
        read = self._chunks(keeper) if response.chunked else self._plain(keeper, response.length)
        self._pieces = read if _is_a_stream(response.headers) else iter(list(read))

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return int(self._source.fileno())

    def close(self) -> None:
        self._source.close()
        super().close()

    def readinto(self, buffer: Any) -> int:
        self._unread = self._unread or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(self._unread))
        buffer[:size], self._unread = self._unread[:size], self._unread[size:]
        return size

    def _plain(self, keeper: Keeper, length: int | None) -> Iterator[bytes]:
        left = sys.maxsize if length is None else length
        while left and (data := self._source.read1(min(left, 1 << 16))):
            left -= len(data)
            keeper.piece(data)
            yield data

    def _chunks(self, keeper: Keeper) -> Iterator[bytes]:
        """Yield each chunk with its framing, which is for the client to take off."""
        line = self._source.readline()
        # A size that is no number is for the client to complain of.
        with contextlib.suppress(ValueError):
            while size := int(line.partition(b";")[0], 16):
                framed = self._source.read(size + 2)
                keeper.piece(framed[:size])
                yield line + framed
                line = self._source.readline()
            while line and not line.endswith((b"\n\r\n", b"\n\n")):
                line += self._source.readline() or b"\n\n"
        yield line


def _httpx(send: Function, transport: Any, request: Any, /) -> Any:
    passage = _ask(request.method, str(request.url), request.headers.raw, request.read())
    with _sending(str(request.url), passage):
        response = send(*_httpx_route(transport, request, passage))
    return _httpx_response(response, passage)


async def _httpx_async(send: Function, transport: Any, request: Any, /) -> Any:
    passage = _ask(request.method, str(request.url), request.headers.raw, await request.aread())
    with _sending(str(request.url), passage):
        response = await send(*_httpx_route(transport, request, passage))
    return _httpx_response(response, passage)


def _httpx_route(transport: Any, request: Any, passage: Passage) -> tuple[Any, Any]:
    if not passage.detour:
        return transport, request
    # The program's own transport may lead to a proxy.
    plain = next(kind for kind in type(transport).__mro__ if kind.__module__.startswith("httpx"))
    diverted = type(request)(
        request.method,
        request.url.copy_with(scheme="http", host="127.0.0.1", port=passage.detour.port),
        headers=[*request.headers.raw, (wire.ANSWER_HEADER, passage.detour.answer)],
        stream=request.stream,
        extensions=request.extensions,
    )
    return plain(verify=False), diverted


def _httpx_response(response: Any, passage: Passage) -> Any:
    if not (keeper := passage.keeper):
        return response
    headers = _as_text(response.headers.raw)
    keeper.head(wire.Incoming(response.status_code, response.reason_phrase, headers))
    source = response.stream

    def pieces(_: object) -> Iterator[bytes]:
        for piece in source:
            keeper.piece(piece)
            yield piece

    async def pieces_async(_: object) -> AsyncIterator[bytes]:
        async for piece in source:
            keeper.piece(piece)
            yield piece

    # httpx insists on its own classes of stream, and there are two releases of it to serve.
    is_async = inspect.isasyncgenfunction(getattr(source, "__aiter__", None))
    methods = {"__aiter__": pieces_async} if is_async else {"__iter__": pieces}
    kept = type("KeptStream", (type(source),), methods)
    response.stream = object.__new__(kept)
    vars(response.stream).update(vars(source))
    return response


async def _aiohttp(
    connect: Function, connector: Any, request: Any, /, *args: Any, **options: Any
) -> Any:
    from aiohttp.payload import BytesPayload

    body = _Collector()
    if hasattr(request.body, "write"):
        await request.body.write(body)
        if not isinstance(request.body, BytesPayload):
            attribute = "_body" if hasattr(request, "_body") else "body"
            setattr(request, attribute, BytesPayload(bytes(body)))
    url = str(request.url)
    _aiohttp_passage.set(passage := _ask(request.method, url, request.headers.items(), bytes(body)))
    if detour := passage.detour:
        request.url = request.url.with_scheme("http").with_host("127.0.0.1").with_port(detour.port)
        request.proxy = None
        request.headers[wire.ANSWER_HEADER] = detour.answer
    with _sending(url, passage):
        return await connect(connector, request, *args, **options)


async def _aiohttp_response(start: Function, response: Any, /, *args: Any, **kwargs: Any) -> Any:
    keeper = _aiohttp_passage.get().keeper
    started = await start(response, *args, **kwargs)
    # A proxy's answer to CONNECT comes by here too.
    if not keeper or response.method == "CONNECT":
        return started
    keeper.head(wire.Incoming(response.status, response.reason, _as_text(response.raw_headers)))
    source = response.content
    if source.at_eof():
        return started
    # The copy is never to make the connection wait, so it has no limit.
    response.content = type(source)(source._protocol, 2**40, loop=source._loop)
    pumping = _pump(source, response.content, keeper)
    if _is_a_stream(response.headers):
        _pumps.add(task := asyncio.create_task(pumping))
        task.add_done_callback(_pumps.discard)
    else:
        await pumping
    return started


async def _pump(source: Any, copy: Any, keeper: Keeper) -> None:
    try:
        async for data, _ in source.iter_chunks():
            if data:
                keeper.piece(data)
                copy.begin_http_chunk_receiving()
                copy.feed_data(data)
                copy.end_http_chunk_receiving()
        copy.feed_eof()
    except Exception as error:
        copy.set_exception(error)


class _Collector(bytearray):
    async def write(self, data: bytes, **_: Any) -> None:
        self.extend(data)
