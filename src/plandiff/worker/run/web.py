"""Driving a WSGI or ASGI app in this process, through httpx's transports."""

import asyncio
import contextlib
import inspect
import json
import logging
import sys
from collections.abc import Callable
from typing import Any

import httpx
from asgi_lifespan import LifespanManager, LifespanNotSupported

from .. import wire
from ..tracing import values
from ..tracing.background import settle
from ..tracing.patching import around
from . import usercode

_ORIGIN = "http://localhost"
# Each release of httpx has its own.
_HEADERS = {"user-agent": "plandiff", "accept-encoding": "identity"}
_NOT_THE_APPS = ("content-length", "date")
# They are made from a served file's path and time, which differ between two copies of it.
_OF_A_FILE = ("last-modified", "etag")


class ServerError(Exception):
    """The app answered with a status from 500 up, and no exception was seen."""


class _Session:
    def __init__(self, send: Callable[[wire.Event], None]) -> None:
        self.failure: BaseException | None = None
        self._send = send
        self._raised: BaseException | None = None
        self._visits = 0
        make_record = logging.getLogRecordFactory()

        def noting(*args: Any, **kwargs: Any) -> logging.LogRecord:
            # Flask and Django only log what a view raises.
            record = make_record(*args, **kwargs)
            self._raised = (record.exc_info and record.exc_info[1]) or self._raised
            return record

        logging.setLogRecordFactory(noting)

    def drive_wsgi(self, app: Any, visits: list[wire.Visit]) -> None:
        transport = httpx.WSGITransport(app, raise_app_exceptions=False)
        with httpx.Client(transport=transport, headers=_HEADERS, trust_env=False) as client:
            for visit in visits:
                try:
                    response = client.send(_request(client, visit))
                except Exception as error:
                    self._raised, response = error, httpx.Response(500)
                self._show(visit, response)

    async def drive_asgi(self, app: Any, visits: list[wire.Visit]) -> None:
        async def noting(*args: Any) -> None:
            try:
                await app(*args)
            except Exception as error:
                self._raised = self.failure = self.failure or error
                raise

        async with contextlib.AsyncExitStack() as stack:
            with contextlib.suppress(LifespanNotSupported):
                app = (await stack.enter_async_context(LifespanManager(app, None, None))).app
            transport = httpx.ASGITransport(noting, raise_app_exceptions=False)
            client = httpx.AsyncClient(transport=transport, headers=_HEADERS, trust_env=False)
            for visit in visits:
                self._show(visit, await client.send(_request(client, visit)))

    def _show(self, visit: wire.Visit, response: httpx.Response) -> None:
        self._visits += 1
        label = f"visit {self._visits} ({visit.method} {visit.path.partition('?')[0]})"
        status = response.status_code
        content = {"status": status, "headers": _headers(response), "body": _body(response)}
        text = values.text(wire.response_text(status, response.content))
        self._send(wire.Shown(label, {k: values.encode(v) for k, v in content.items()}, text=text))
        if status >= 500 and not self.failure:
            self.failure = self._raised or ServerError(f"{label} was answered {status}")
        self._raised = None


def visit(entry: wire.Reference, visits: list[wire.Visit], send: Callable[..., None]) -> None:
    """All the visits are made. The error behind the first that the app failed is then raised."""
    # An app may start its server with no `__main__` guard.
    for server in ("flask.app:Flask.run", "uvicorn:run"):
        around(server, lambda *_, **__: None)
    sys.argv = [entry["location"]]
    session, app = _Session(send), usercode.load(entry)
    if inspect.isroutine(app) and _takes(app, 0):
        app = settle(app(), asyncio.get_event_loop())
    is_async = any(map(inspect.iscoroutinefunction, (app, type(app).__call__)))
    if is_async or (_takes(app, 3) and not _takes(app, 2)):
        asyncio.run(session.drive_asgi(app, visits))
    elif _takes(app, 2):
        session.drive_wsgi(app, visits)
    else:
        raise TypeError(f"{entry['name']} is no WSGI or ASGI app, and no factory of one")
    if session.failure:
        raise session.failure


def _takes(function: Any, count: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * count)
    except (TypeError, ValueError):
        return False
    return True


def _request(client: httpx.Client | httpx.AsyncClient, visit: wire.Visit) -> httpx.Request:
    url, body = _ORIGIN + visit.path, visit.body.encode()
    return client.build_request(visit.method, url, headers=visit.headers, content=body)


def _headers(response: httpx.Response) -> dict[str, Any]:
    headers = response.headers
    passed_over = _NOT_THE_APPS + _OF_A_FILE * all(name in headers for name in _OF_A_FILE)
    listed = {name: headers.get_list(name) for name in headers if name not in passed_over}
    return {name: each if each[1:] else each[0] for name, each in listed.items()}


def _body(response: httpx.Response) -> Any:
    with contextlib.suppress(ValueError):
        text = response.content.decode()
        with contextlib.suppress(ValueError):
            if "json" in response.headers.get("content-type", ""):
                return {"json": json.loads(text)}
        return text
    return response.content
