"""Serve the app that a case names under `web`: on uvicorn if it is ASGI, else on threads."""

import asyncio
import inspect
import logging
import sys
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIServer, make_server

import uvicorn

from .. import wire
from ..tracing.patching import Function, around
from . import usercode

# The app takes itself to be at this address. The real port is moved, as every server's is.
_HOST, _PORT = "localhost", 80


class _ThreadedServer(ThreadingMixIn, WSGIServer):
    """This WSGI server handles each request on a daemon thread."""

    daemon_threads = True


def serve(entry: wire.Reference) -> None:
    """Load the app, or call its factory, and serve it until Ctrl-C.

    Raise TypeError if the result is neither a WSGI nor an ASGI app.
    """
    # An app may start its own server with no `__main__` guard.
    for server in ("flask.app:Flask.run", "uvicorn:run"):
        around(server, lambda *_, **__: None)
    sys.argv = [entry["location"]]
    app = usercode.load(entry)
    if inspect.isroutine(app) and _accepts_arguments(app, 0):
        app = app()
    if inspect.isawaitable(app):
        asyncio.run(_serve_when_built(app))
    elif _is_asgi(app):
        _asgi_server(app).run()
    elif _accepts_arguments(app, 2):
        around("wsgiref.handlers:BaseHandler.log_exception", _log_exception)
        make_server(_HOST, _PORT, app, _ThreadedServer).serve_forever()
    else:
        raise TypeError(
            f"{entry['name']} is not a WSGI or ASGI app. The case's `web` must name an app, "
            "or a function that takes no arguments and returns one"
        )


async def _serve_when_built(pending_app: Any) -> None:
    """Await an async factory's result, and serve that ASGI app on the same event loop."""
    await _asgi_server(await pending_app).serve()


def _asgi_server(app: Any) -> Any:
    """Return a uvicorn server for an ASGI app, without starting it."""
    # Without `log_config`, uvicorn leaves the app's own logging as it is.
    return uvicorn.Server(
        uvicorn.Config(app, "127.0.0.1", _PORT, interface="asgi3", log_config=None)
    )


def _log_exception(_: Function, handler: object, error: Any) -> None:
    """Log an app's exception as other servers do, since that is where a visit's error is found."""
    logging.getLogger("wsgiref").error("Exception in WSGI application", exc_info=error)


def _is_asgi(app: Any) -> bool:
    """Check whether an app is async, or takes ASGI's three arguments and not WSGI's two."""
    is_async = any(map(inspect.iscoroutinefunction, (app, type(app).__call__)))
    return is_async or (_accepts_arguments(app, 3) and not _accepts_arguments(app, 2))


def _accepts_arguments(function: Any, count: int) -> bool:
    """Check whether `function` can be called with `count` positional arguments."""
    try:
        inspect.signature(function).bind(*[None] * count)
    except (TypeError, ValueError):
        return False
    return True
