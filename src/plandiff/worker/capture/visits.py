"""The requests that a captured web app serves, and the name under which a run can find the app."""

import ast
import inspect
import io
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import quote

from .. import ownership, wire
from ..tracing.patching import Function, around
from . import log

_SEEN = "plandiff.seen"
_SAFE_IN_A_PATH = "/:@!$&'()*+,;="
# By each app's id, the user's functions that were running as it was made, the outermost first.
_makers: dict[int, list[tuple[dict[str, Any], str]]] = {}
_named: set[int] = set()


def watch() -> None:
    def made(initialise: Function, app: Any, /, *args: Any, **kwargs: Any) -> None:
        frames = reversed([frame for frame, _ in traceback.walk_stack(sys._getframe())])
        own = [f for f in frames if ownership.is_the_users(f.f_code.co_filename)]
        _makers[id(app)] = [(frame.f_globals, frame.f_code.co_name) for frame in own]
        initialise(app, *args, **kwargs)

    def call_flask(original: Function, app: Any, environ: Any, respond: Any) -> Any:
        return _serve_wsgi(app, lambda *args: original(app, *args), environ, respond)

    def run_handler(original: Function, handler: Any, app: Any) -> None:
        original(handler, lambda *args: _serve_wsgi(app, app, *args))

    def load(original: Function, config: Any) -> None:
        original(config)
        inner = app = config.loaded_app
        while type(app).__module__.startswith("uvicorn."):
            app = app.app

        async def serve(scope: Any, receive: Any, send: Any) -> None:
            if scope["type"] == "http":
                _name(config.app if isinstance(config.app, str) or config.factory else app)
                await _serve_asgi(inner, scope, receive, send)
            else:
                await inner(scope, receive, send)

        config.loaded_app = serve

    async def call_hypercorn(
        original: Function, wrapper: Any, scope: Any, receive: Any, send: Any, *rest: Any
    ) -> None:
        if scope["type"] != "http":
            await original(wrapper, scope, receive, send, *rest)
            return
        _name(wrapper.app)
        await _serve_asgi(lambda *args: original(wrapper, *args, *rest), scope, receive, send)

    for place in ("flask.app:Flask", "fastapi.applications:FastAPI"):
        around(f"{place}.__init__", made)
    around("flask.app:Flask.__call__", call_flask)
    around("wsgiref.handlers:BaseHandler.run", run_handler)
    around("hypercorn.app_wrappers:ASGIWrapper.__call__", call_hypercorn)
    around("uvicorn.config:Config.load", load)


class _Visit:
    def __init__(self, method: str, path: str, query: str, headers: dict[str, str]) -> None:
        path += f"?{query}" * bool(query)
        self.seen = wire.SeenVisit(wire.Visit(method, path, headers, ""))
        self.status, self.asked, self.answered = 500, bytearray(), bytearray()
        self.declared_length: str | None = None
        self._event = wire.Happened(log.new_id(), visit=self.seen)
        log.send(self._event)

    def end(self) -> None:
        """Due before the last bytes go: a client that has them may stop the server at once."""
        if self.seen.status:
            return
        self.seen.request.body = self.asked.decode(errors="backslashreplace")
        if self.seen.request.body.encode() != self.asked:
            log.note("a request's body is not text, so its visit has it in escapes")
        self.seen.status = self.status
        self.seen.text = wire.response_text(self.status, bytes(self.answered))
        log.send(self._event)


def _serve_wsgi(app: Any, call: Function, environ: dict[str, Any], respond: Function) -> Any:
    # A test client names no server.
    if _SEEN in environ or "SERVER_SOFTWARE" not in environ:
        return call(environ, respond)
    _name(app)
    environ[_SEEN] = True
    headers = {
        name.removeprefix("HTTP_").replace("_", "-").lower(): value
        for name, value in environ.items()
        if name.startswith("HTTP_") or name == "CONTENT_TYPE"
    }
    path = quote(environ.get("PATH_INFO", "").encode("latin-1"), _SAFE_IN_A_PATH)
    visit = _Visit(environ["REQUEST_METHOD"], path, environ.get("QUERY_STRING", ""), headers)
    length = str(environ.get("CONTENT_LENGTH"))
    if length.isdigit() or environ.get("wsgi.input_terminated"):
        visit.asked += environ["wsgi.input"].read(int(length) if length.isdigit() else -1)
        environ["wsgi.input"] = io.BytesIO(visit.asked)

    def note_status(status: str, headers: list[tuple[str, str]], *rest: Any, **more: Any) -> Any:
        visit.status = int(status.split()[0])
        visit.declared_length = {k.lower(): v for k, v in headers}.get("content-length")
        return respond(status, headers, *rest, **more)

    return _passing_on(visit, lambda: call(environ, note_status))


def _passing_on(visit: _Visit, answer: Callable[[], Iterable[bytes]]) -> Iterator[bytes]:
    chunks = None
    try:
        for chunk in (chunks := answer()):
            visit.answered += chunk
            if visit.declared_length == str(len(visit.answered)):
                visit.end()
            yield chunk
    finally:
        visit.end()
        getattr(chunks, "close", lambda: None)()


async def _serve_asgi(app: Any, scope: Any, receive: Any, send: Any) -> None:
    headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
    path = quote(scope["path"], _SAFE_IN_A_PATH)
    visit = _Visit(scope["method"], path, scope["query_string"].decode("latin-1"), headers)

    async def receiving() -> Any:
        visit.asked += (message := await receive()).get("body", b"")
        return message

    async def sending(message: Any) -> None:
        visit.status = message.get("status", visit.status)
        visit.answered += message.get("body", b"")
        if message["type"] == "http.response.body" and not message.get("more_body"):
            visit.end()
        await send(message)

    try:
        await app(scope, receiving, sending)
    finally:
        visit.end()


@log.harmless()
def _name(app: Any) -> None:
    """As `file:name` or `module:name`, of the app or else of a function that makes it."""
    if id(app) in _named:
        return
    _named.add(id(app))
    if isinstance(app, str):
        module, _, name = app.partition(":")
        places = [(vars(sys.modules[module]), name)]
    else:
        modules = [getattr(module, "__dict__", {}) for module in [*sys.modules.values()]]
        own = [m for m in modules if ownership.is_the_users(m.get("__file__") or ownership.WORKER)]
        places = [(m, name) for m in own for name, value in [*m.items()] if value is app]
        places += [(m, n) for m, n in _makers.get(id(app), ()) if _is_a_factory(m.get(n))]
    for module_names, name in (place for place in places if _is_there_on_import(*place)):
        log.send_once("apps", (module_names["__file__"], name))
        return


def _is_a_factory(function: Any) -> bool:
    if not inspect.isfunction(function):
        return False
    is_free = all(p.default is not p.empty for p in inspect.signature(function).parameters.values())
    # One that is still running is the one that started the server.
    frames = [
        frame for top in sys._current_frames().values() for frame, _ in traceback.walk_stack(top)
    ]
    return is_free and all(frame.f_code is not function.__code__ for frame in frames)


def _is_there_on_import(module: dict[str, Any], name: str) -> bool:
    """What a script sets under its `__main__` guard is not."""
    if module["__name__"] not in ("__main__", "__mp_main__"):
        return True
    with open(module["__file__"], "rb") as source:
        statements = ast.parse(source.read()).body
    return any(
        name in (getattr(node, "name", None), getattr(node, "asname", None))
        or (isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store))
        for statement in statements
        if not isinstance(statement, ast.If)
        for node in ([statement] if hasattr(statement, "name") else ast.walk(statement))
    )
