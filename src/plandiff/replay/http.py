"""A request as it is compared, whichever client sent it, and an answer as it is kept."""

import base64
import json
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from email import policy
from email.parser import BytesParser
from mimetypes import guess_type
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from plandiff.cases.case import Answer
from plandiff.worker import wire
from plandiff.worker.tracing.values import Encoding

_FORM = "application/x-www-form-urlencoded"
_PLAIN_TYPES = ("text/plain", "application/octet-stream")
_PORTS = {"http": 80, "https": 443}
# They describe the connection or the bytes on it, and not what is said.
_OF_THE_TRANSPORT = frozenset({"connection", "keep-alive", "content-length", "transfer-encoding"})
# What the clients and the SDK put in by themselves.
_UNASKED = {
    "accept": r"\*/\*",
    "accept-encoding": r"((gzip|deflate|br|zstd|identity)(, *|$))+",
    "content-type": rf"(?i)({_FORM}|application/(json|octet-stream)|text/plain|multipart/form-data)"
    r"(; *(charset=utf-8|boundary=[^;]*))?",
    "user-agent": r"(?i)(\s*(python(-\w+)?|aiohttp|semantic-kernel[\w-]*)(/\S*)?)+",
    "semantic-kernel-version": ".*",
    "traceparent": ".*",
}


def compared(sent: wire.Outgoing, values: Encoding) -> dict[str, Any]:
    address = urlsplit(sent.url)
    host = f"[{address.hostname}]" if ":" in (address.hostname or "") else address.hostname
    port = "" if address.port in (None, _PORTS.get(address.scheme)) else f":{address.port}"
    path = "/".join(map(_segment, address.path.split("/"))) or "/"
    headers = [(name.lower(), value) for name, value in sent.headers]
    unasked = _UNASKED | {"host": rf"(?i){re.escape(f'{host}{port}')}(:{address.port})?"}
    own = [
        (name, value)
        for name, value in headers
        if name not in _OF_THE_TRANSPORT and not re.fullmatch(unasked.get(name, "(?!)"), value)
    ]
    parts = {
        "method": sent.method.upper(),
        "url": f"{address.scheme}://{host}{port}{path}",
        "query": _grouped(
            parse_qsl(address.query, keep_blank_values=True, errors="surrogateescape")
        ),
        "headers": _grouped(own),
        **_body(base64.b64decode(sent.body), dict(headers).get("content-type", "")),
    }
    return {
        name: values.encode(part) for name, part in parts.items() if part != {} or name == "json"
    }


def _segment(escaped: str) -> str:
    """The clients escape different characters of a path. Only these two change its meaning."""
    with suppress(UnicodeDecodeError):
        return unquote(escaped, errors="strict").replace("%", "%25").replace("/", "%2F")
    return escaped


def _grouped(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """The order of the names does not count, and that of one name's values does."""
    groups = defaultdict(list)
    for name, value in pairs:
        groups[name].append(value)
    return {name: items[0] if len(items) == 1 else items for name, items in groups.items()}


def _body(data: bytes, content_type: str) -> dict[str, Any]:
    """Under a key that says its kind, which is why the usual content types are not compared."""
    kind = content_type.partition(";")[0].strip().lower()
    if not data:
        return {}
    with suppress(ValueError, RecursionError):
        if kind.endswith("json"):
            return {"json": json.loads(data)}
        if kind == _FORM and re.fullmatch(rb"[^=&\s{]+=[^&]*(&[^=&]+=[^&]*)*", data):
            return {
                "form": _grouped(parse_qsl(data.decode(), keep_blank_values=True, errors="strict"))
            }
    if kind == "multipart/form-data":
        message = BytesParser(policy=policy.HTTP).parsebytes(
            f"Content-Type: {content_type}\n\n".encode() + data
        )
        if parts := [_part(part) for part in message.iter_parts()]:
            return {"parts": _grouped(parts)}
    return {"body": _as_text(data)}


def _part(part: Any) -> tuple[str, Any]:
    content, file = _as_text(part.get_payload(decode=True) or b""), part.get_filename()
    name = str(part.get_param("name", header="content-disposition"))
    details = {"file": file} if file else {}
    # The clients guess a part's type from its file name, or give none.
    if part.get_content_type() not in (guess_type(file or "")[0], *_PLAIN_TYPES):
        details["type"] = part.get_content_type()
    return name, {**details, "content": content} if details else content


def _as_text(data: bytes) -> str | bytes:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def request_line(sent: wire.Outgoing, values: Encoding) -> str:
    """`METHOD URL`, without a password that the URL may have."""
    return values.text(
        f"{sent.method.upper()} {re.sub(r'(?<=://)[^/?#]*@', '', sent.url, count=1)}"
    )


def body_of(parts: dict[str, Any]) -> Any:
    return next((parts[key] for key in ("json", "form", "parts", "body") if key in parts), None)


def kept(received: wire.Incoming) -> Answer:
    content = _as_text(base64.b64decode(received.body))
    headers = [
        (n.lower(), v) for n, v in received.headers if n.lower() not in (*_OF_THE_TRANSPORT, "date")
    ]
    if isinstance(content, str):
        return Answer(received.status, _grouped(headers), content)
    return Answer(received.status, _grouped(headers), received.body, is_base64=True)


def on_the_wire(answer: Answer) -> tuple[int, list[tuple[str, str]], bytes]:
    headers = [
        (name, value)
        for name, values in answer.headers.items()
        for value in (values if isinstance(values, list) else [values])
        if name.lower() not in _OF_THE_TRANSPORT
    ]
    return (
        answer.status,
        headers,
        base64.b64decode(answer.body) if answer.is_base64 else answer.body.encode(),
    )
