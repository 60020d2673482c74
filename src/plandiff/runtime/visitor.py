"""Send a run's visits, which are HTTP requests, to its server, and then stop it as Ctrl-C does."""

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
# A server that has not stopped after this long gets another Ctrl-C, as it would from a person.
_STOP_SECONDS = 3
_DEFAULT_HEADERS = {"host": "localhost", "accept": "*/*", "user-agent": "plandiff"}
_UNQUOTED_PATH_CHARACTERS = "/:@!$&'()*+,;=?%[]{}|^~"
# The HTTP server adds these response headers, and not the app, so they are not compared.
_TRANSPORT_HEADERS = {"date", "server", "connection", "keep-alive", "transfer-encoding"}
# Werkzeug and aiohttp make an ETag from a file's time and path, which differ between two copies.
_FILE_ETAG = re.compile(r'"\d+(\.\d+)?-\d+-\d+"|"[0-9a-f]{15,16}-[0-9a-f]+"')
_CANONICAL_HOSTS = {"": "0.0.0.0", "::": "0.0.0.0", "127.0.0.1": "localhost", "::1": "localhost"}
_TRACEBACK = "Traceback (most recent call last)"


@dataclass
class VisitResults:
    """`VisitResults` holds a server's responses, and the error behind its first failed visit."""

    shown: list[wire.OutputShown] = field(default_factory=list)
    failure: wire.Failure | None = None
    # Whether the server was still running when the last visit was done.
    was_stopped: bool = False
    has_listened: bool = False
    # Each body that was too long for the trace, by its digest.
    long_texts: dict[str, str] = field(default_factory=dict)


class Visitor:
    """A Visitor sends requests to one side's server from a thread, while a worker runs the server.

    Each of the server's processes also connects back to the visitor, which uses that connection to
    wait for the work that a request has set off.
    """

    def __init__(self, visits: Sequence[Visit]) -> None:
        self._visits = visits
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self._listener.setblocking(False)
        self._processes: list[tuple[socket.socket, BinaryIO]] = []
        self._process_group = 0
        self._jar = cookies.Jar()
        self._start_time = time.time()
        self._has_ended = threading.Event()
        self._result = VisitResults()

    @property
    def port(self) -> int:
        """Return the port to which each of the server's processes connects."""
        return int(self._listener.getsockname()[1])

    def start(self, job: wire.Job) -> None:
        """Start the thread that visits the job's server as soon as it listens."""
        self._ports_folder = wire.control_path(job, wire.PORTS_FOLDER)
        self._encoding = Encoding(wire.aliases(job), self._result.long_texts)
        # In a case with `web`, `expect.result` escapes the bytes of a body that are not UTF-8.
        self._escapes_bytes = job["work"].get("style") == "web"
        # With `web`, plandiff has chosen the address, so there is nothing to compare.
        self._compares_addresses = job["work"].get("style") != "web"
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def note_end(self) -> None:
        """Tell the thread that the server's processes are gone, so that it stops waiting."""
        self._has_ended.set()

    def result(self) -> VisitResults:
        """Wait for the thread to finish, and return what the server answered."""
        self._thread.join()
        return self._result

    def _run(self) -> None:
        """Send each visit in turn, note where the server listens, and stop the server."""
        try:
            for number, visit in enumerate(self._visits, 1):
                label = f"visit {number} ({visit.method} {visit.path.partition('?')[0]})"
                if (connection := self._connect(visit.port)) is None:
                    self._record_failure(None, f"the program did not listen for {label}")
                    return
                if number == 1:
                    self._result.has_listened = True
                    self._send_order("mark")
                self._visit(connection, visit, label)
            self._send_order("finish")
            if self._compares_addresses:
                self._result.shown.append(
                    wire.OutputShown("where it listens", self._listening_addresses())
                )
            self._stop_server()
        finally:
            self._listener.close()
            for connection, reader in self._processes:
                reader.close()
                connection.close()

    def _listening_addresses(self) -> dict[str, list[str]]:
        """Return the addresses that the program asked for, however it spelled their hosts."""
        addresses = {
            f"{_CANONICAL_HOSTS.get(binding.asked_host, binding.asked_host)}:{binding.asked_port}"
            for binding in ports.bindings_in(self._ports_folder)
            if binding.is_moved
        }
        return {"listens": sorted(addresses)}

    def _connect(self, asked_port: int | None) -> socket.socket | None:
        """Wait until the program listens, and return a plain socket that is connected to it.

        `asked_port` is the port that the program asked for before it was moved to a free one, or
        None for any such port. Return None if the program ends first.
        """
        while not self._has_ended.is_set():
            with contextlib.suppress(FileNotFoundError):
                for binding in ports.bindings_in(self._ports_folder):
                    if binding.is_moved and asked_port in (None, binding.asked_port):
                        with contextlib.suppress(OSError):
                            return socket.create_connection((binding.host, binding.port))
            self._has_ended.wait(_POLL_SECONDS)
        return None

    def _visit(self, connection: socket.socket, visit: Visit, label: str) -> None:
        """Send one visit, wait for the work that it sets off, and record the response.

        A broken connection, or a status of 500 or above, is also recorded as a failure.
        """
        client = HTTPConnection("localhost")
        client.sock = connection
        try:
            with contextlib.closing(client):
                self._send_request(client, visit)
                response = client.getresponse()
                data = response.read()
        except (OSError, HTTPException):
            self._record_failure(self._send_order("wait").error, f"{label} got no whole answer")
            self._result.shown.append(wire.OutputShown(label, {"status": None}))
            return
        report = self._send_order("wait")
        self._jar.store_cookies(visit.path, response.getheaders())
        content_type = response.getheader("content-type", "")
        body = bodies.decode(data, content_type, response.getheader("content-encoding", ""))
        content = {
            "status": response.status,
            "headers": self._compared_headers(visit, response.getheaders(), report),
            "body": _compared_body(response.status, content_type, body),
        }
        encoded = {name: self._encoding.encode(part) for name, part in content.items()}
        if self._escapes_bytes:
            body = replace(body, text=body.data.decode(errors="backslashreplace"))
        text = self._encoding.text(bodies.response_text(response.status, body))
        site = report.handler and report.handler._replace(moment=time.monotonic_ns())
        self._result.shown.append(wire.OutputShown(label, encoded, text=text, site=site))
        if response.status >= 500:
            self._record_failure(report.error, f"{label} was answered {response.status}")

    def _send_request(self, client: HTTPConnection, visit: Visit) -> None:
        """Send a visit's request, with default headers and the cookies from earlier responses.

        The visit's own headers take precedence, and a header with an empty value is not sent.
        """
        case_headers = {name.lower(): value for name, value in visit.headers.items()}
        body, content_type = _request_body(visit, case_headers.get("content-type", ""))
        headers = (
            _DEFAULT_HEADERS | {"content-type": content_type, "connection": "close"} | case_headers
        )
        if case_headers.get("cookie") != "":
            case_cookies = (
                dict(cookies.split_cookie_header(case_headers["cookie"]))
                if "cookie" in case_headers
                else {}
            )
            headers["cookie"] = cookies.format_cookie_header(
                self._jar.cookies_for(visit.path) | case_cookies
            )
        encoded_headers = {name: value.encode() for name, value in headers.items() if value}
        body = bodies.compress(body, case_headers.get("content-encoding", ""))
        # A server may answer, and close, before it has read a body that it refuses.
        with contextlib.suppress(BrokenPipeError):
            client.request(
                visit.method,
                quote(visit.path, _UNQUOTED_PATH_CHARACTERS),
                body or None,
                encoded_headers,
            )

    def _compared_headers(
        self, visit: Visit, headers: list[tuple[str, str]], report: wire.VisitReport
    ) -> dict[str, Any]:
        """Return the response headers to compare, by lower-case name.

        This leaves out the headers that describe the transport, and those that come from a file's
        timestamp or from the current time.
        """
        values_by_name: dict[str, list[str]] = {}
        for name, value in headers:
            values_by_name.setdefault(name.lower(), []).append(value)
        left_out = set(_TRANSPORT_HEADERS)
        if visit.method != "HEAD":
            left_out.add("content-length")
        etag = values_by_name.get("etag", [""])[0]
        if modified := values_by_name.get("last-modified"):
            if etag in report.file_etags or _FILE_ETAG.fullmatch(etag):
                left_out |= {"etag", "last-modified"}
            elif self._is_during_the_run(modified[0]):
                left_out.add("last-modified")
        return {
            name: values[0] if len(values) == 1 else values
            for name, values in values_by_name.items()
            if name not in left_out
        }

    def _is_during_the_run(self, date: str) -> bool:
        """Check whether an HTTP date lies between the start of the run and now."""
        try:
            return self._start_time - 1 <= parsedate_to_datetime(date).timestamp() <= time.time()
        except ValueError:
            return False

    def _record_failure(self, error: wire.Failure | None, message: str) -> None:
        """Record `error`, or else a ServerError with `message`, unless a failure came earlier."""
        self._result.failure = self._result.failure or error or wire.Failure("ServerError", message)

    def _send_order(self, order: wire.ServerOrder) -> wire.VisitReport:
        """Send an order to each server process, and merge the reports of those still alive."""
        self._accept_processes()
        for connection, _ in self._processes:
            with contextlib.suppress(OSError):
                connection.sendall(channel.encode_line(order))
        total = wire.VisitReport()
        for _, reader in self._processes:
            with contextlib.suppress(OSError):
                if (line := reader.readline()).endswith(b"\n"):
                    report = TypeAdapter(wire.VisitReport).validate_json(line)
                    total.error = total.error or report.error
                    total.handler = total.handler or report.handler
                    total.file_etags += report.file_etags
        return total

    def _accept_processes(self) -> None:
        """Accept the connections that server processes have opened since the last call."""
        with contextlib.suppress(BlockingIOError):
            while True:
                connection = self._listener.accept()[0]
                connection.setblocking(True)
                self._processes.append((connection, reader := connection.makefile("rb")))
                # Each process first sends its group's id. The program itself connects first.
                if (line := reader.readline()) and not self._process_group:
                    self._process_group = json.loads(line)

    def _stop_server(self) -> None:
        """Send SIGINT to the server's process group, again and again until the server has ended."""
        while self._process_group and not self._has_ended.is_set():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process_group, signal.SIGINT)
                self._result.was_stopped = True
            self._has_ended.wait(_STOP_SECONDS)


def _request_body(visit: Visit, declared_type: str) -> tuple[bytes, str]:
    """Return a visit's body, and the content type that goes with its kind."""
    match visit.content:
        case {"json": data}:
            return json.dumps(data).encode(), "application/json"
        case {"form": fields}:
            return urlencode(fields or {}, doseq=True).encode(), bodies.FORM
        case {"parts": dict(fields)}:
            parts = (_multipart_part(name, entry) for name in fields for entry in fields[name])
            return bodies.write_parts(parts)
        case {"base64": str(text)}:
            return base64.b64decode(text), ""
    return _encode_text(visit.content.get("body") or "", declared_type), ""


def _multipart_part(name: str, entry: dict[str, Any]) -> bodies.Part:
    """Build one part of a multipart body from its entry in the case."""
    if entry.get("base64") is None:
        data = _encode_text(entry["content"], entry.get("type") or "")
    else:
        data = base64.b64decode(entry["base64"])
    return bodies.Part(name, data, entry.get("file"), entry.get("type"))


def _encode_text(text: str, content_type: str) -> bytes:
    """Encode a text in the content type's character set, or in UTF-8 if that fails."""
    # A visit may well name a character set that is wrong, to see what the app makes of that.
    with contextlib.suppress(LookupError, ValueError):
        return text.encode(bodies.charset_of(content_type))
    return text.encode()


def _compared_body(status: int, content_type: str, body: bodies.Decoded) -> Any:
    """Return a response body in the form that is compared: bytes, parsed JSON or text."""
    if body.text is None:
        return body.data
    # A debugger's page quotes the SDK's own frames. The error is compared in its place.
    if status >= 500 and _TRACEBACK in body.text:
        return "<a traceback>"
    with contextlib.suppress(ValueError, RecursionError):
        if "json" in content_type:
            return {"json": json.loads(body.text)}
    return body.text
