"""Tracing the requests of urllib, requests, httpx and aiohttp, where each hands one to the network.

A request that the host answers is sent to the host instead, by the very same client. So cookies,
redirects and errors are the client's own work, and no response has to be faked.
"""

import base64
import io
from collections.abc import Iterable
from contextvars import ContextVar
from functools import partial
from typing import Any

from .. import wire
from . import blind_spots, tracer
from .patching import Function, around
from .tracer import UNTRACED, Passage

_passage: ContextVar[Passage] = ContextVar("passage", default=UNTRACED)


def trace_clients() -> None:
    around("urllib.request:AbstractHTTPHandler.do_open", _urllib)
    around("requests.adapters:HTTPAdapter.send", _requests)
    for package in ("httpx", "httpx2"):
        transports = f"{package}._transports.default"
        around(f"{transports}:HTTPTransport.handle_request", _httpx)
        around(f"{transports}:AsyncHTTPTransport.handle_async_request", _httpx_async)
    around("aiohttp.connector:BaseConnector.connect", _aiohttp)
    around("aiohttp.client_reqrep:ClientResponse.start", _aiohttp_response)


def _ask(method: str, url: object, headers: Iterable[tuple[Any, Any]], body: bytes) -> Passage:
    listed = _as_text(headers)
    # A WebSocket is a socket, of which the handshake says little.
    if any(name.lower() == "upgrade" for name, _ in listed):
        return UNTRACED
    return tracer.consumer.see_http(
        wire.Outgoing(method, str(url), listed, base64.b64encode(body).decode())
    )


def _is_kept(passage: Passage, headers: Any) -> bool:
    """An event stream may never end, so it cannot be read ahead of the program."""
    return bool(passage.keep) and "event-stream" not in (headers.get("content-type") or "")


def _keep(
    passage: Passage, status: int, headers: Iterable[Any], body: bytes, *, is_decoded: bool = True
) -> None:
    listed = [
        h for h in _as_text(headers) if not (is_decoded and h[0].lower() == "content-encoding")
    ]
    assert passage.keep is not None
    passage.keep(wire.Incoming(status, listed, base64.b64encode(body).decode()))


def _as_text(headers: Iterable[tuple[Any, Any]]) -> list[tuple[str, str]]:
    def text(part: object) -> str:
        return part.decode("latin-1") if isinstance(part, bytes) else str(part)

    return [(text(name), text(value)) for name, value in headers]


def _read(body: Any) -> tuple[bytes, Any]:
    """A body's bytes, and what to send in its place, since a file or a generator is used up."""
    if body is None or isinstance(body, (str, bytes, bytearray, memoryview)):
        return body.encode() if isinstance(body, str) else bytes(body or b""), body
    pieces = [body.read()] if hasattr(body, "read") else list(body)
    data = b"".join(_read(piece)[0] for piece in pieces)
    return data, io.BytesIO(data)


def _urllib(
    do_open: Function, handler: Any, connection: Any, request: Any, /, **options: Any
) -> Any:
    from http.client import HTTPConnection
    from urllib.request import Request

    body, request._data = _read(request.data)
    passage = _ask(request.get_method(), request.full_url, request.header_items(), body)
    if passage.detour:
        diverted = Request(passage.detour, method=request.get_method())
        diverted.timeout = request.timeout
        response = do_open(handler, HTTPConnection, diverted)
        response.url = request.full_url
        return response
    with blind_spots.excusing(request.full_url, passage.is_traced):
        response = do_open(handler, connection, request, **options)
    if _is_kept(passage, response.headers):
        _keep(
            passage,
            response.status,
            response.getheaders(),
            data := response.read(),
            is_decoded=False,
        )
        response.fp, response.length, response.chunked = io.BytesIO(data), len(data), False
    return response


def _requests(send: Function, adapter: Any, request: Any, /, *args: Any, **options: Any) -> Any:
    body, request.body = _read(request.body)
    passage = _ask(request.method, request.url, request.headers.items(), body)
    if passage.detour:
        diverted = type(request)()
        diverted.prepare(request.method, passage.detour)
        response = send(adapter, diverted)
        response.url, response.request = request.url, request
        return response
    with blind_spots.excusing(request.url, passage.is_traced):
        response = send(adapter, request, *args, **options)
    if _is_kept(passage, response.headers):
        raw, data = response.raw, response.raw.read(decode_content=False)
        again: Function = partial(
            raw.__class__, headers=raw.headers, status=raw.status, request_method=request.method
        )
        _keep(passage, raw.status, raw.headers.items(), again(io.BytesIO(data)).data or b"")
        response.raw = again(io.BytesIO(data), preload_content=False, decode_content=False)
        # Cookies are read from this.
        response.raw._original_response = raw._original_response
    return response


def _httpx(send: Function, transport: Any, request: Any, /) -> Any:
    passage = _ask(request.method, request.url, request.headers.raw, request.read())
    if passage.detour:
        return send(*_httpx_detour(transport, request, passage.detour))
    with blind_spots.excusing(str(request.url), passage.is_traced):
        response = send(transport, request)
    if _is_kept(passage, response.headers):
        return _httpx_kept(passage, response, b"".join(response.iter_raw()))
    return response


async def _httpx_async(send: Function, transport: Any, request: Any, /) -> Any:
    passage = _ask(request.method, request.url, request.headers.raw, await request.aread())
    if passage.detour:
        return await send(*_httpx_detour(transport, request, passage.detour))
    with blind_spots.excusing(str(request.url), passage.is_traced):
        response = await send(transport, request)
    if _is_kept(passage, response.headers):
        return _httpx_kept(
            passage, response, b"".join([piece async for piece in response.aiter_raw()])
        )
    return response


def _httpx_detour(transport: Any, request: Any, url: str) -> tuple[Any, Any]:
    # The program's own transport may lead to a proxy.
    plain = next(kind for kind in type(transport).__mro__ if kind.__module__.startswith("httpx"))
    return plain(verify=False), type(request)(request.method, url)


def _httpx_kept(passage: Passage, response: Any, data: bytes) -> Any:
    again: Function = partial(
        response.__class__, response.status_code, headers=response.headers.raw
    )
    read = again(content=data)
    _keep(passage, response.status_code, response.headers.raw, read.content)
    return again(stream=read.stream, extensions=response.extensions)


async def _aiohttp(
    connect: Function, connector: Any, request: Any, /, *args: Any, **kw: Any
) -> Any:
    from aiohttp.payload import BytesPayload

    body = _Collector()
    if hasattr(request.body, "write"):
        await request.body.write(body)
        if not isinstance(request.body, BytesPayload):
            setattr(
                request, "_body" if hasattr(request, "_body") else "body", BytesPayload(bytes(body))
            )
    _passage.set(passage := _ask(request.method, request.url, request.headers.items(), bytes(body)))
    if passage.detour:
        request.url, request.proxy = type(request.url)(passage.detour), None
    with blind_spots.excusing(str(request.url), passage.is_traced):
        return await connect(connector, request, *args, **kw)


async def _aiohttp_response(start: Function, response: Any, /, *args: Any, **kwargs: Any) -> Any:
    passage = _passage.get()
    started = await start(response, *args, **kwargs)
    # A proxy's answer to CONNECT comes by here too.
    if response.method != "CONNECT" and _is_kept(passage, response.headers):
        stream, data = response.content, await response.content.read()
        _keep(passage, response.status, response.raw_headers, data)
        if data:
            response.content = type(stream)(stream._protocol, len(data), loop=stream._loop)
            response.content.feed_data(data)
            response.content.feed_eof()
    return started


class _Collector(bytearray):
    async def write(self, data: bytes, **_: Any) -> None:
        self.extend(data)
