"""This module turns the HTTP requests that a captured server answered into a case's `visits`."""

import base64
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qs

from plandiff import bodies, cookies
from plandiff.cases.schema import METHODS
from plandiff.runtime.relay import Message, SeenVisit

# These headers say which client asked and over what kind of connection, and not what it
# asked for.
_CLIENT_HEADERS = re.compile(
    r"user-agent|accept-encoding|connection|keep-alive|content-length|transfer-encoding|expect"
    r"|referer|sec-.*|upgrade.*|http2-settings|cache-control|pragma|priority|dnt|if-modified-since"
)
_LOCAL_HOST = re.compile(r"(localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\])(:\d+)?")


@dataclass
class CapturedVisits:
    """CapturedVisits holds a server's requests and responses, in the form that a case needs."""

    # These are the items of a run's `visits` key.
    entries: list[dict[str, Any]] = field(default_factory=list)
    # This is the text of all the responses, as `expect.result` has it.
    text: str = ""
    # Each of these messages names a request that was answered with a server error.
    failures: list[str] = field(default_factory=list)
    # These name the bodies that are not text, and so could not be searched for secrets.
    unsearched: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def capture_visits(visits: Sequence[SeenVisit], *, has_several_ports: bool) -> CapturedVisits:
    """Return a CapturedVisits with a case's `visits` entries and the text of their responses.

    It also lists the requests that got a server error, and the bodies that could not be searched
    for secrets. If the server listened on several ports, each entry names its port.

    A visit that a run could not repeat is left out: with a warning if a case cannot send the
    request, and without one if the browser was only checking its cache.
    """
    captured, jar = CapturedVisits(), cookies.Jar()
    for visit in visits:
        name = f"{visit.method} {visit.target.partition('?')[0]}"
        # The browser was checking a file in its cache, and a run has no such cache.
        if visit.status == 304 and visit.request.header("if-modified-since"):
            continue
        if visit.method.lower() not in METHODS or not visit.target.startswith("/"):
            captured.warnings.append(f"a case cannot send {name}, so it is left out")
            continue
        response = _decode_body(visit.response)
        text = bodies.response_text(visit.status, response)
        content = _body_keys(visit.request)
        entry = {visit.method.lower(): visit.target, **content}
        if headers := _headers_to_keep(visit, content, text, jar):
            entry["headers"] = headers
        if has_several_ports:
            entry["port"] = visit.port
        captured.entries.append(entry)
        captured.text += text
        jar.store_cookies(visit.target, visit.response.headers)
        if visit.status >= 500:
            captured.failures.append(f"{name} was answered {visit.status}")
        if "base64" in content or any("base64" in part for part in _detailed_parts(content)):
            captured.unsearched.append(f"the body of {name}")
    return captured


def _decode_body(message: Message) -> bodies.Decoded:
    """Return a message's body, decompressed and, if it is text, decoded."""
    content_type, compression = message.header("content-type"), message.header("content-encoding")
    return bodies.decode(message.body, content_type, compression)


def _headers_to_keep(
    visit: SeenVisit, content: dict[str, Any], response: str, jar: cookies.Jar
) -> dict[str, str]:
    """Return the visit's headers that a run would not send by itself.

    `content` is the result of `_body_keys`, and `jar` has the cookies that earlier responses set.
    """
    headers = {
        name: value
        for name, value in visit.request.headers
        if value not in ("", "*/*") and value.isascii() and not _CLIENT_HEADERS.fullmatch(name)
    }
    if content.keys().isdisjoint({"body", "base64"}):
        headers.pop("content-type", None)
    host = headers.get("host", "")
    if headers.get("origin") == f"http://{host}":
        del headers["origin"]
    if _LOCAL_HOST.fullmatch(host) and host not in response:
        del headers["host"]
    jar_cookies = jar.cookies_for(visit.target)
    if "cookie" in headers:
        sent_cookies = cookies.split_cookie_header(headers.pop("cookie"))
        extra_cookies = {name: value for name, value in sent_cookies if name not in jar_cookies}
        if extra_cookies:
            headers["cookie"] = cookies.format_cookie_header(extra_cookies)
    elif jar_cookies:
        # This client, like curl, keeps no cookies, so the run must send none either.
        headers["cookie"] = ""
    return headers


def _body_keys(request: Message) -> dict[str, Any]:
    """Return a request's body under `json`, `form`, `parts`, `body` or `base64`, or {} if empty."""
    body, content_type = _decode_body(request), request.header("content-type")
    if not request.body:
        return {}
    if body.compression and not request.header("content-encoding"):
        # The app is sent a compressed file, and must get that very file.
        return {"base64": base64.b64encode(request.body).decode()}
    if parts := bodies.read_parts(body.data, content_type):
        return {"parts": _group_by_name([(part.name, _multipart_value(part)) for part in parts])}
    if body.text is None or body.charset != bodies.charset_of(content_type):
        return {"base64": base64.b64encode(body.data).decode()}
    with suppress(ValueError, RecursionError):
        if bodies.media_type(content_type) == "application/json" and body.charset == "utf-8":
            return {"json": json.loads(body.text, parse_constant=int)}
        if bodies.media_type(content_type) == bodies.FORM:
            form = parse_qs(body.text, keep_blank_values=True, strict_parsing=True, errors="strict")
            return {"form": _group_by_name([(name, text) for name in form for text in form[name]])}
    return {"body": body.text}


def _multipart_value(part: bodies.Part) -> Any:
    """Return one part of a multipart body, as a case writes it.

    That is the bare text, or a mapping if the part has a file name or a type, or is not text.
    """
    content_type = part.content_type or ""
    body = bodies.decode(part.data, content_type)
    details = {"file": part.file, "type": part.content_type}
    details = {key: value for key, value in details.items() if value is not None}
    if body.text is None or body.compression or body.charset != bodies.charset_of(content_type):
        return details | {"base64": base64.b64encode(part.data).decode()}
    if details:
        return details | {"content": body.text}
    return body.text


def _group_by_name(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return a form's fields as a mapping, in which a repeated name has a list of its values."""
    groups: dict[str, list[Any]] = {}
    for name, value in fields:
        groups.setdefault(name, []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in groups.items()}


def _detailed_parts(content: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the parts of a multipart body that are written as mappings, such as uploaded files."""
    parts = []
    for value in content.get("parts", {}).values():
        if isinstance(value, list):
            parts.extend(value)
        else:
            parts.append(value)
    return [part for part in parts if isinstance(part, dict)]
