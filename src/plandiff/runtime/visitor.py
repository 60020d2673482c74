"""Sending a run's visits to its server over a socket, and then stopping it as Ctrl-C does."""

import base64
import contextlib
import json
import os
import re
import signal
import socket
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from email.utils import parsedate_to_datetime
from http.client import HTTPConnection, HTTPException
from typing import Any, BinaryIO
from urllib.parse import quote, urlencode

from pydantic import TypeAdapter

from plandiff import bodies, cookies
from plandiff.cases.case import Visit
from plandiff.worker import channel, wire
from plandiff.worker.tracing import ports
from plandiff.worker.tracing.values import Encoding

_POLL_SECONDS = 0.005
# A server that has not stopped by then gets another Ctrl-C, as it would from a person.
_STOP_SECONDS = 3
_DEFAULT_HEADERS = {"host": "localhost", "accept": "*/*", "user-agent": "plandiff"}
_SAFE_IN_A_TARGET = "/:@!$&'()*+,;=?%[]{}|^~"
_SERVERS_HEADERS = {"date", "server", "connection", "keep-alive", "transfer-encoding"}
# Werkzeug and aiohttp make these from a file's time and path, which differ between two copies.
_FILE_ETAG = re.compile(r'"\d+(\.\d+)?-\d+-\d+"|"[0-9a-f]{15,16}-[0-9a-f]+"')
_HOSTS = {"": "0.0.0.0", "::": "0.0.0.0", "127.0.0.1": "localhost", "::1": "localhost"}
_TRACEBACK = "Traceback (most recent call last)"


@dataclass
class Visits:
    """What a server answered, and the error behind the first visit that it failed."""

    shown: list[wire.Shown] = field(default_factory=list)
    failure: wire.Failure | None = None
    # Whether the server was still running when the last visit was done.
    was_stopped: bool = False
    has_listened: bool = False


class Visitor:
    """Visits one side's server from a thread of its own, while the worker runs that server."""

    def __init__(self, visits: Sequence[Visit]) -> None:
        self._visits = visits
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self._listener.setblocking(False)
        self._processes: list[tuple[socket.socket, BinaryIO]] = []
        self._group = 0
        self._jar = cookies.Jar()
        self._began = time.time()
        self._has_ended = threading.Event()
        self._result = Visits()

    @property
    def port(self) -> int:
        """Return the port to which each of the server's processes connects."""
        return int(self._listener.getsockname()[1])

    def start(self, job: wire.Job) -> None:
        self._ports_folder = wire.beside(job, wire.PORTS_FOLDER)
        self._values = Encoding(wire.aliases(job))
        # That is how `expect.result` has a body that is not UTF-8, in a case with `web`.
        self._escapes_bytes = job["work"].get("style") == "web"
        # With `web`, plandiff has chosen the address.
        self._compares_addresses = job["work"].get("style") != "web"
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def note_end(self) -> None:
        """Say that the server's processes are gone, so that nothing more is waited for."""
        self._has_ended.set()

    def result(self) -> Visits:
        self._thread.join()
        return self._result

    def _run(self) -> None:
        try:
            for number, visit in enumerate(self._visits, 1):
                label = f"visit {number} ({visit.method} {visit.path.partition('?')[0]})"
                if (connection := self._connect(visit.port)) is None:
                    self._fail(None, f"the program did not listen for {label}")
                    return
                if number == 1:
                    self._result.has_listened = True
                    self._order("mark")
                self._visit(connection, visit, label)
            self._order("finish")
            if self._compares_addresses:
                self._result.shown.append(wire.Shown("where it listens", self._addresses()))
            self._stop_server()
        finally:
            self._listener.close()
            for connection, reader in self._processes:
                reader.close()
                connection.close()

    def _addresses(self) -> dict[str, list[str]]:
        """Return the addresses that the program asked for, however it spelled their hosts."""
        addresses = {
            f"{_HOSTS.get(binding.asked_host, binding.asked_host)}:{binding.asked_port}"
            for binding in ports.bindings_in(self._ports_folder)
            if binding.is_moved
        }
        return {"listens": sorted(addresses)}

    def _connect(self, asked_port: int | None) -> socket.socket | None:
        """Connect as soon as the program listens. Return None if it ends first."""
        while not self._has_ended.is_set():
            with contextlib.suppress(FileNotFoundError):
                for binding in ports.bindings_in(self._ports_folder):
                    if binding.is_moved and asked_port in (None, binding.asked_port):
                        with contextlib.suppress(OSError):
                            return socket.create_connection((binding.host, binding.port))
            self._has_ended.wait(_POLL_SECONDS)
        return None

    def _visit(self, connection: socket.socket, visit: Visit, label: str) -> None:
        client = HTTPConnection("localhost")
        client.sock = connection
        try:
            with contextlib.closing(client):
                self._send(client, visit)
                response = client.getresponse()
                data = response.read()
        except (OSError, HTTPException):
            self._fail(self._order("wait").error, f"{label} got no whole answer")
            self._result.shown.append(wire.Shown(label, {"status": None}))
            return
        report = self._order("wait")
        self._jar.keep(visit.path, response.getheaders())
        content_type = response.getheader("content-type", "")
        body = bodies.decode(data, content_type, response.getheader("content-encoding", ""))
        content = {
            "status": response.status,
            "headers": self._compared_headers(visit, response.getheaders(), report),
            "body": _compared_body(response.status, content_type, body),
        }
        encoded = {name: self._values.encode(part) for name, part in content.items()}
        if self._escapes_bytes:
            body = replace(body, text=body.data.decode(errors="backslashreplace"))
        text = self._values.text(bodies.response_text(response.status, body))
        self._result.shown.append(wire.Shown(label, encoded, text=text))
        if response.status >= 500:
            self._fail(report.error, f"{label} was answered {response.status}")

    def _send(self, client: HTTPConnection, visit: Visit) -> None:
        own = {name.lower(): value for name, value in visit.headers.items()}
        body, content_type = _body_of(visit, own.get("content-type", ""))
        headers = _DEFAULT_HEADERS | {"content-type": content_type, "connection": "close"} | own
        if own.get("cookie") != "":
            given = dict(cookies.crumbs_of(own["cookie"])) if "cookie" in own else {}
            headers["cookie"] = cookies.header_of(self._jar.cookies_for(visit.path) | given)
        sent = {name: value.encode() for name, value in headers.items() if value}
        body = bodies.compress(body, own.get("content-encoding", ""))
        # A server may answer, and close, before it has read a body that it refuses.
        with contextlib.suppress(BrokenPipeError):
            client.request(visit.method, quote(visit.path, _SAFE_IN_A_TARGET), body or None, sent)

    def _compared_headers(
        self, visit: Visit, headers: list[tuple[str, str]], report: wire.VisitReport
    ) -> dict[str, Any]:
        listed: dict[str, list[str]] = {}
        for name, value in headers:
            listed.setdefault(name.lower(), []).append(value)
        left_out = set(_SERVERS_HEADERS)
        if visit.method != "HEAD":
            left_out.add("content-length")
        etag = listed.get("etag", [""])[0]
        if modified := listed.get("last-modified"):
            if etag in report.file_etags or _FILE_ETAG.fullmatch(etag):
                left_out |= {"etag", "last-modified"}
            elif self._is_during_the_run(modified[0]):
                left_out.add("last-modified")
        return {
            name: values[0] if len(values) == 1 else values
            for name, values in listed.items()
            if name not in left_out
        }

    def _is_during_the_run(self, date: str) -> bool:
        try:
            return self._began - 1 <= parsedate_to_datetime(date).timestamp() <= time.time()
        except ValueError:
            return False

    def _fail(self, error: wire.Failure | None, message: str) -> None:
        self._result.failure = self._result.failure or error or wire.Failure("ServerError", message)

    def _order(self, order: wire.ServerOrder) -> wire.VisitReport:
        """Give an order to each process, and add up the reports of those that are still alive."""
        self._accept_processes()
        for connection, _ in self._processes:
            with contextlib.suppress(OSError):
                connection.sendall(channel.encode(order))
        total = wire.VisitReport()
        for _, reader in self._processes:
            with contextlib.suppress(OSError):
                if (line := reader.readline()).endswith(b"\n"):
                    report = TypeAdapter(wire.VisitReport).validate_json(line)
                    total.error = total.error or report.error
                    total.file_etags += report.file_etags
        return total

    def _accept_processes(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while True:
                connection = self._listener.accept()[0]
                connection.setblocking(True)
                self._processes.append((connection, reader := connection.makefile("rb")))
                # Each begins with its process group, and the first is the program itself.
                if (line := reader.readline()) and not self._group:
                    self._group = json.loads(line)

    def _stop_server(self) -> None:
        while self._group and not self._has_ended.is_set():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._group, signal.SIGINT)
                self._result.was_stopped = True
            self._has_ended.wait(_STOP_SECONDS)


def _body_of(visit: Visit, declared_type: str) -> tuple[bytes, str]:
    """Return a visit's body, and the content type that goes with its kind."""
    match visit.content:
        case {"json": data}:
            return json.dumps(data).encode(), "application/json"
        case {"form": fields}:
            return urlencode(fields or {}, doseq=True).encode(), bodies.FORM
        case {"parts": dict(fields)}:
            return bodies.write_parts(_part(name, p) for name in fields for p in fields[name])
        case {"base64": str(text)}:
            return base64.b64decode(text), ""
    return _encode(visit.content.get("body") or "", declared_type), ""


def _part(name: str, given: dict[str, Any]) -> bodies.Part:
    if given.get("base64") is None:
        data = _encode(given["content"], given.get("type") or "")
    else:
        data = base64.b64decode(given["base64"])
    return bodies.Part(name, data, given.get("file"), given.get("type"))


def _encode(text: str, content_type: str) -> bytes:
    # A visit may well name a character set that is wrong, to see what the app makes of that.
    with contextlib.suppress(LookupError, ValueError):
        return text.encode(bodies.charset_of(content_type))
    return text.encode()


def _compared_body(status: int, content_type: str, body: bodies.Decoded) -> Any:
    if body.text is None:
        return body.data
    # A debugger's page quotes the SDK's own frames. The error is compared in its place.
    if status >= 500 and _TRACEBACK in body.text:
        return "<a traceback>"
    with contextlib.suppress(ValueError, RecursionError):
        if "json" in content_type:
            return {"json": json.loads(body.text)}
    return body.text
