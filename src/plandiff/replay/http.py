"""A request as it is compared, whichever client sent it, and an answer as it is kept."""

import base64
import codecs
import json
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from http.client import responses
from mimetypes import guess_type
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from plandiff import bodies
from plandiff.cases.case import Answer
from plandiff.redaction.redactor import Redactor
from plandiff.worker import wire
from plandiff.worker.tracing.values import Encoding

_FORM = bodies.FORM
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


# What an OpenAI client says of itself, and what the worker adds for the host.
_MODEL_CLIENTS = re.compile(
    r"x-stainless-.*|x-openai-client-user-agent|user-agent|accept|idempotency-key|x-plandiff-.*"
)
# An OpenAI client sends this where it has a token in place of a key.
_NO_KEY = "<missing API key>"


class Response(NamedTuple):
    """An answer as it goes on the wire."""

    status: int
    reason: str
    headers: list[tuple[str, str]]
    pieces: list[bytes]


def compared(sent: wire.Outgoing, values: Encoding) -> dict[str, Any]:
    query = parse_qsl(urlsplit(sent.url).query, keep_blank_values=True, errors="surrogateescape")
    parts = {
        "method": sent.method.upper(),
        "url": plain_url(sent.url),
        "query": _grouped(query),
        **own_headers(sent.url, sent.headers, is_from_model_client=sent.is_from_model_client),
        **_body(sent),
    }
    return {
        name: values.encode(part) for name, part in parts.items() if part != {} or name == "json"
    }


def plain_url(url: str) -> str:
    """Return a URL without its query, and spelt the same way whichever client has sent it."""
    address = urlsplit(url)
    host = f"[{address.hostname}]" if ":" in (address.hostname or "") else address.hostname
    port = "" if address.port in (None, _PORTS.get(address.scheme)) else f":{address.port}"
    path = "/".join(map(_segment, address.path.split("/"))) or "/"
    return f"{address.scheme}://{host}{port}{path}"


def own_headers(
    url: str, sent: Iterable[tuple[str, str]], *, is_from_model_client: bool
) -> dict[str, Any]:
    """Return the `headers` that the app chose to send, and a model client's `credentials`."""
    host = re.escape(urlsplit(plain_url(url)).netloc)
    unasked = _UNASKED | {"host": rf"(?i){host}(:{_PORTS.get(urlsplit(url).scheme)})?"}
    headers, credentials = [], set()
    for name, value in ((name.lower(), value) for name, value in sent):
        if name in _OF_THE_TRANSPORT or re.fullmatch(unasked.get(name, "(?!)"), value):
            continue
        if is_from_model_client and name in ("authorization", "api-key"):
            # Releases of the client put the same key in one header, the other or both.
            credentials.add(value.removeprefix("Bearer").strip())
        elif not (is_from_model_client and _MODEL_CLIENTS.fullmatch(name)):
            headers.append((name, value))
    own: dict[str, Any] = {"headers": _grouped(headers)}
    if is_from_model_client:
        own["credentials"] = sorted(credentials - {_NO_KEY})
    return own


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


def decoded_body(sent: wire.Outgoing) -> bodies.Decoded:
    content_type, compression = (
        _header(sent.headers, f"content-{n}") for n in ("type", "encoding")
    )
    return bodies.decode(base64.b64decode(sent.body), content_type, compression)


def _header(headers: Iterable[tuple[str, str]], wanted: str) -> str:
    return next((value for name, value in headers if name.lower() == wanted), "")


def _body(sent: wire.Outgoing) -> dict[str, Any]:
    """Return the body under a key for its kind, which is why a plain content type is left out."""
    body, content_type = decoded_body(sent), _header(sent.headers, "content-type")
    kind = bodies.media_type(content_type)
    if not body.data:
        return {}
    with suppress(ValueError, RecursionError):
        if kind.endswith("json"):
            return {"json": json.loads(body.text or body.data)}
        if kind == _FORM and re.fullmatch(rb"[^=&\s{]+=[^&]*(&[^=&]+=[^&]*)*", body.data):
            fields = parse_qsl(body.data.decode(), keep_blank_values=True, errors="strict")
            return {"form": _grouped(fields)}
    if parts := bodies.read_parts(body.data, content_type):
        return {"parts": _grouped(map(_part, parts))}
    # Text that is not in the character set it claims is a fault, and must differ from sound text.
    is_sound = body.text is not None and body.charset == bodies.charset_of(content_type)
    return {"body": body.text if is_sound else _as_text(body.data)}


def _part(part: bodies.Part) -> tuple[str, Any]:
    content, kind = _as_text(part.data), bodies.media_type(part.content_type or "text/plain")
    details = {"file": part.file} if part.file else {}
    # The clients guess a part's type from its file name, or give none.
    if kind not in (guess_type(part.file or "")[0], *_PLAIN_TYPES):
        details["type"] = kind
    return part.name, {**details, "content": content} if details else content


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


def kept(sent: wire.Outgoing, received: wire.Incoming) -> Answer:
    """Return a real answer in the form of a recording, as text wherever that is possible."""
    pieces = [base64.b64decode(piece) for piece in received.pieces]
    encoding = _header(received.headers, "content-encoding")
    body = bodies.decode(b"".join(pieces), _header(received.headers, "content-type"), encoding)
    # The answer to HEAD gives the length of a body that it does not have.
    left_out = _OF_THE_TRANSPORT - ({"content-length"} if sent.method.upper() == "HEAD" else set())
    headers = [(name.lower(), value) for name, value in received.headers]
    is_whole = body.compression or _header(headers, "content-length") or len(pieces) < 2
    content: str | list[str]
    if body.text is None:
        encoded = [base64.b64encode(piece).decode() for piece in pieces]
        content = base64.b64encode(body.data).decode() if is_whole else encoded
    else:
        content = (
            body.text if is_whole else [*filter(None, codecs.iterdecode(pieces, body.charset))]
        )
    return Answer(
        received.status,
        _grouped((name, value) for name, value in headers if name not in left_out),
        content,
        is_base64=body.text is None,
        charset=body.charset or Answer.charset,
        # aiohttp has taken the compression off already.
        compression=body.compression or (encoding if body.text else ""),
        is_negotiated=bool(encoding) and encoding in _header(sent.headers, "accept-encoding"),
        reason="" if received.reason == responses.get(received.status) else received.reason,
    )


def text_of(answer: Answer) -> str:
    return "" if answer.is_base64 else "".join(answer.body)


def redacted(answer: Answer, redactor: Redactor) -> Answer:
    """Take an answer's secrets out. It loses its pieces if a secret lies across two of them."""
    headers = redactor.learn(text_of(answer)).redact(answer.headers)
    if answer.is_base64:
        return replace(answer, headers=headers)
    whole, pieces = redactor.redact(text_of(answer)), redactor.redact(answer.body)
    return replace(answer, headers=headers, body=pieces if "".join(pieces) == whole else whole)


def on_the_wire(answer: Answer, method: str, accepted: str) -> Response:
    """Return the answer as it came. `accepted` is the request's Accept-Encoding."""
    left_out = set(_OF_THE_TRANSPORT) - ({"content-length"} if method == "HEAD" else set())
    texts = [answer.body] if isinstance(answer.body, str) else answer.body
    if answer.is_base64:
        pieces = [base64.b64decode(text) for text in texts]
    else:
        pieces = list(codecs.iterencode(texts, answer.charset, errors="replace"))
    if answer.is_negotiated and answer.compression and answer.compression not in accepted:
        left_out.add("content-encoding")
    elif answer.compression:
        pieces = [bodies.compress(b"".join(pieces), answer.compression)]
    headers = [
        (name, value)
        for name, values in answer.headers.items()
        for value in (values if isinstance(values, list) else [values])
        if name.lower() not in left_out
    ]
    return Response(answer.status, answer.reason, headers, pieces)
