"""The requests that a captured server answered, as the `visits` of a case."""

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

# These say which client asked and over what kind of connection, and not what it asked for.
_CLIENTS_HEADERS = re.compile(
    r"user-agent|accept-encoding|connection|keep-alive|content-length|transfer-encoding|expect"
    r"|referer|sec-.*|upgrade.*|http2-settings|cache-control|pragma|priority|dnt|if-modified-since"
)
_LOCAL_HOST = re.compile(r"(localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\])(:\d+)?")


@dataclass
class CapturedVisits:
    entries: list[dict[str, Any]] = field(default_factory=list)
    # The responses, as `expect.result` has them.
    text: str = ""
    failures: list[str] = field(default_factory=list)
    # The bodies that are not text, and so could not be searched for secrets.
    unsearched: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def capture_visits(seen: Sequence[SeenVisit], *, has_several_ports: bool) -> CapturedVisits:
    captured, jar = CapturedVisits(), cookies.Jar()
    for visit in seen:
        name = f"{visit.method} {visit.target.partition('?')[0]}"
        # A browser asks this of a file in its cache, which no run will have.
        if visit.status == 304 and visit.request.header("if-modified-since"):
            continue
        if visit.method.lower() not in METHODS or not visit.target.startswith("/"):
            captured.warnings.append(f"a case cannot send {name}, so it is left out")
            continue
        response = _decode(visit.response)
        text = bodies.response_text(visit.status, response)
        content = _content(visit.request)
        entry = {visit.method.lower(): visit.target, **content}
        if headers := _headers(visit, content, text, jar):
            entry["headers"] = headers
        if has_several_ports:
            entry["port"] = visit.port
        captured.entries.append(entry)
        captured.text += text
        jar.keep(visit.target, visit.response.headers)
        if visit.status >= 500:
            captured.failures.append(f"{name} was answered {visit.status}")
        if "base64" in content or any("base64" in part for part in _uploads(content)):
            captured.unsearched.append(f"the body of {name}")
    return captured


def _decode(message: Message) -> bodies.Decoded:
    content_type, compression = message.header("content-type"), message.header("content-encoding")
    return bodies.decode(message.body, content_type, compression)


def _headers(
    visit: SeenVisit, content: dict[str, Any], response: str, jar: cookies.Jar
) -> dict[str, str]:
    """Return the headers that a run would not send by itself."""
    headers = {
        name: value
        for name, value in visit.request.headers
        if value not in ("", "*/*") and value.isascii() and not _CLIENTS_HEADERS.fullmatch(name)
    }
    if content.keys().isdisjoint({"body", "base64"}):
        headers.pop("content-type", None)
    host = headers.get("host", "")
    if headers.get("origin") == f"http://{host}":
        del headers["origin"]
    if _LOCAL_HOST.fullmatch(host) and host not in response:
        del headers["host"]
    kept = jar.cookies_for(visit.target)
    if "cookie" in headers:
        own = {k: v for k, v in cookies.crumbs_of(headers.pop("cookie")) if k not in kept}
        headers |= {"cookie": cookies.header_of(own)} if own else {}
    elif kept:
        # This client keeps no cookies, as curl does not.
        headers["cookie"] = ""
    return headers


def _content(request: Message) -> dict[str, Any]:
    """Return a request's body under the key for its kind."""
    body, content_type = _decode(request), request.header("content-type")
    if not request.body:
        return {}
    if body.compression and not request.header("content-encoding"):
        # The app is sent a compressed file, and must get that very file.
        return {"base64": base64.b64encode(request.body).decode()}
    if parts := bodies.read_parts(body.data, content_type):
        return {"parts": _grouped([(part.name, _part(part)) for part in parts])}
    if body.text is None or body.charset != bodies.charset_of(content_type):
        return {"base64": base64.b64encode(body.data).decode()}
    with suppress(ValueError, RecursionError):
        if bodies.media_type(content_type) == "application/json" and body.charset == "utf-8":
            return {"json": json.loads(body.text, parse_constant=int)}
        if bodies.media_type(content_type) == bodies.FORM:
            form = parse_qs(body.text, keep_blank_values=True, strict_parsing=True, errors="strict")
            return {"form": _grouped([(name, text) for name in form for text in form[name]])}
    return {"body": body.text}


def _part(part: bodies.Part) -> Any:
    declared = part.content_type or ""
    body = bodies.decode(part.data, declared)
    details = {"file": part.file, "type": part.content_type}
    details = {key: value for key, value in details.items() if value is not None}
    if body.text is None or body.compression or body.charset != bodies.charset_of(declared):
        return details | {"base64": base64.b64encode(part.data).decode()}
    return details | {"content": body.text} if details else body.text


def _grouped(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    groups: dict[str, list[Any]] = {}
    for name, value in fields:
        groups.setdefault(name, []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in groups.items()}


def _uploads(content: dict[str, Any]) -> list[dict[str, Any]]:
    fields = content.get("parts", {}).values()
    parts = [part for field in fields for part in (field if isinstance(field, list) else [field])]
    return [part for part in parts if isinstance(part, dict)]
