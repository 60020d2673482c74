"""Normalise HTTP requests for comparison, and convert responses to and from their recorded form.

The two sides may use different HTTP clients, so whatever a client adds or spells in its own way is
removed from a request before it is compared.
"""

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
from plandiff.worker.ownership import SUCCESSORS
from plandiff.worker.tracing.values import Encoding

_PLAIN_TYPES = ("text/plain", "application/octet-stream")
_DEFAULT_PORTS = {"http": 80, "https": 443}
# These headers describe the connection or the bytes on it, and not the message's content.
_TRANSPORT_HEADERS = frozenset({"connection", "keep-alive", "content-length", "transfer-encoding"})
# The headers that clients and the SDK add by themselves, each with a pattern for its usual value.
_AUTOMATIC_HEADERS = {
    "accept": r"\*/\*",
    "accept-encoding": r"((gzip|deflate|br|zstd|identity)(, *|$))+",
    "content-type": rf"(?i)({bodies.FORM}|application/(json|octet-stream)|text/plain"
    r"|multipart/form-data)(; *(charset=utf-8|boundary=[^;]*))?",
    "user-agent": r"(?i)(\s*(python(-\w+)?|aiohttp|semantic-kernel[\w-]*)(/\S*)?)+",
    **{f"{name}-version": ".*" for name in ("semantic-kernel", *SUCCESSORS)},
    "traceparent": ".*",
}
# The headers in which an OpenAI client describes itself, and those that the worker adds.
_MODEL_CLIENT_HEADERS = re.compile(
    r"x-stainless-.*|x-openai-client-user-agent|user-agent|accept|idempotency-key|x-plandiff-.*"
)
# An OpenAI client sends this text as its key when it has a token instead.
_NO_KEY = "<missing API key>"


class Response(NamedTuple):
    """A Response is an answer that is ready to send, with its body as encoded pieces."""

    status: int
    reason: str
    headers: list[tuple[str, str]]
    pieces: list[bytes]


def normalize_request(outgoing: wire.OutgoingRequest, encoding: Encoding) -> dict[str, Any]:
    """Return a request in the normalised form that is compared between the sides.

    The keys are `method`, `url`, `query`, `headers`, a model client's `credentials`, and one for
    the body. An empty mapping is left out, unless it is a JSON body.
    """
    query = parse_qsl(
        urlsplit(outgoing.url).query, keep_blank_values=True, errors="surrogateescape"
    )
    parts = {
        "method": outgoing.method.upper(),
        "url": normalize_url(outgoing.url),
        "query": _group_by_name(query),
        **app_headers(
            outgoing.url, outgoing.headers, is_from_model_client=outgoing.is_from_model_client
        ),
        **_compared_body(outgoing),
    }
    return {
        name: encoding.encode(part) for name, part in parts.items() if part != {} or name == "json"
    }


def normalize_url(url: str) -> str:
    """Return a URL without its query, spelled the same way whichever client has sent it."""
    address = urlsplit(url)
    host = f"[{address.hostname}]" if ":" in (address.hostname or "") else address.hostname
    port = "" if address.port in (None, _DEFAULT_PORTS.get(address.scheme)) else f":{address.port}"
    path = "/".join(map(_normalize_segment, address.path.split("/"))) or "/"
    return f"{address.scheme}://{host}{port}{path}"


def app_headers(
    url: str, sent_headers: Iterable[tuple[str, str]], *, is_from_model_client: bool
) -> dict[str, Any]:
    """Return the `headers` that the app chose to send, and a model client's `credentials`."""
    host = re.escape(urlsplit(normalize_url(url)).netloc)
    automatic = _AUTOMATIC_HEADERS | {
        "host": rf"(?i){host}(:{_DEFAULT_PORTS.get(urlsplit(url).scheme)})?"
    }
    headers, credentials = [], set()
    for sent_name, value in sent_headers:
        name = sent_name.lower()
        is_automatic = name in automatic and re.fullmatch(automatic[name], value)
        if name in _TRANSPORT_HEADERS or is_automatic:
            continue
        if is_from_model_client and name in ("authorization", "api-key"):
            # Releases of the client put the same key in one header, the other or both.
            credentials.add(value.removeprefix("Bearer").strip())
        elif not (is_from_model_client and _MODEL_CLIENT_HEADERS.fullmatch(name)):
            headers.append((name, value))
    parts: dict[str, Any] = {"headers": _group_by_name(headers)}
    if is_from_model_client:
        parts["credentials"] = sorted(credentials - {_NO_KEY})
    return parts


def _normalize_segment(escaped: str) -> str:
    """Unescape one segment of a URL's path, except for `%` and `/`.

    Clients escape different characters, and only those two change a path's meaning. A segment that
    is not UTF-8 is returned as it is.
    """
    with suppress(UnicodeDecodeError):
        return unquote(escaped, errors="strict").replace("%", "%25").replace("/", "%2F")
    return escaped


def _group_by_name(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Map each name to its value, or to the list of its values if it is repeated.

    So the order of the names does not count in a comparison, and the order of one name's values
    does.
    """
    groups = defaultdict(list)
    for name, value in pairs:
        groups[name].append(value)
    return {name: items[0] if len(items) == 1 else items for name, items in groups.items()}


def decoded_body(outgoing: wire.OutgoingRequest) -> bodies.Decoded:
    """Return a request's body, decompressed and decoded as its headers say."""
    content_type = _header(outgoing.headers, "content-type")
    compression = _header(outgoing.headers, "content-encoding")
    return bodies.decode(base64.b64decode(outgoing.body), content_type, compression)


def _header(headers: Iterable[tuple[str, str]], lowercase_name: str) -> str:
    """Return the first value of a header, or "" if it is absent."""
    return next((value for name, value in headers if name.lower() == lowercase_name), "")


def _compared_body(outgoing: wire.OutgoingRequest) -> dict[str, Any]:
    """Return a request's body under `json`, `form`, `parts` or `body`, or {} if it has none.

    The key tells the body's kind, which is why an ordinary content type is not compared as a
    header.
    """
    body, content_type = decoded_body(outgoing), _header(outgoing.headers, "content-type")
    media_type = bodies.media_type(content_type)
    if not body.data:
        return {}
    with suppress(ValueError, RecursionError):
        if media_type.endswith("json"):
            return {"json": json.loads(body.text or body.data)}
        if media_type == bodies.FORM and re.fullmatch(
            rb"[^=&\s{]+=[^&]*(&[^=&]+=[^&]*)*", body.data
        ):
            fields = parse_qsl(body.data.decode(), keep_blank_values=True, errors="strict")
            return {"form": _group_by_name(fields)}
    if parts := bodies.read_parts(body.data, content_type):
        return {"parts": _group_by_name(map(_compared_part, parts))}
    # Text that is not in the character set it claims is a fault, and must differ from valid text.
    has_declared_charset = body.text is not None and body.charset == bodies.charset_of(content_type)
    return {"body": body.text if has_declared_charset else _as_text(body.data)}


def _compared_part(part: bodies.Part) -> tuple[str, Any]:
    """Return a multipart part's name and content, with its file name and any unusual type."""
    content, media_type = _as_text(part.data), bodies.media_type(part.content_type or "text/plain")
    details = {"file": part.file} if part.file else {}
    # The clients guess a part's type from its file name, or give none.
    if media_type not in (guess_type(part.file or "")[0], *_PLAIN_TYPES):
        details["type"] = media_type
    if details:
        return part.name, {**details, "content": content}
    return part.name, content


def _as_text(data: bytes) -> str | bytes:
    """Decode bytes as UTF-8, or return them unchanged if they are not UTF-8."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def request_line(outgoing: wire.OutgoingRequest, encoding: Encoding) -> str:
    """Return `METHOD URL`, without any user name and password that the URL has."""
    url = re.sub(r"(?<=://)[^/?#]*@", "", outgoing.url, count=1)
    return encoding.text(f"{outgoing.method.upper()} {url}")


def body_of(parts: dict[str, Any]) -> Any:
    """Return the body among the parts that `normalize_request` gives, or None if there is none."""
    return next((parts[key] for key in ("json", "form", "parts", "body") if key in parts), None)


def recorded_answer(outgoing: wire.OutgoingRequest, received: wire.IncomingResponse) -> Answer:
    """Convert a real response to the form that a recording keeps, as text wherever possible.

    The body of an uncompressed stream is kept as the list of its pieces.
    """
    pieces = [base64.b64decode(piece) for piece in received.pieces]
    encoding = _header(received.headers, "content-encoding")
    body = bodies.decode(b"".join(pieces), _header(received.headers, "content-type"), encoding)
    left_out = _transport_headers(outgoing.method.upper())
    headers = [(name.lower(), value) for name, value in received.headers]
    is_one_piece = body.compression or _header(headers, "content-length") or len(pieces) < 2
    content: str | list[str]
    if body.text is None and is_one_piece:
        content = base64.b64encode(body.data).decode()
    elif body.text is None:
        content = [base64.b64encode(piece).decode() for piece in pieces]
    elif is_one_piece:
        content = body.text
    else:
        content = [text for text in codecs.iterdecode(pieces, body.charset) if text]
    compression = body.compression
    if not compression:
        # aiohttp decompresses a body before it is seen, so only the header names the compression.
        compression = encoding if body.text else ""
    return Answer(
        received.status,
        _group_by_name((name, value) for name, value in headers if name not in left_out),
        content,
        is_base64=body.text is None,
        charset=body.charset or Answer.charset,
        compression=compression,
        is_negotiated=bool(encoding) and encoding in _header(outgoing.headers, "accept-encoding"),
        reason="" if received.reason == responses.get(received.status) else received.reason,
    )


def _transport_headers(method: str) -> set[str]:
    """Return the names of the response headers that are neither recorded nor replayed."""
    names = set(_TRANSPORT_HEADERS)
    if method == "HEAD":
        # The answer to HEAD gives the length of a body that it does not have.
        names.remove("content-length")
    return names


def text_of(answer: Answer) -> str:
    """Return an answer's whole body as text, or "" if the body is binary."""
    return "" if answer.is_base64 else "".join(answer.body)


def redact_answer(answer: Answer, redactor: Redactor) -> Answer:
    """Return an answer with its secrets redacted. Its pieces are joined if a secret spans two."""
    headers = redactor.learn(text_of(answer)).redact(answer.headers)
    if answer.is_base64:
        return replace(answer, headers=headers)
    whole, pieces = redactor.redact(text_of(answer)), redactor.redact(answer.body)
    return replace(answer, headers=headers, body=pieces if "".join(pieces) == whole else whole)


def encode_response(answer: Answer, method: str, accept_encoding: str) -> Response:
    """Encode a recorded or scripted answer for sending, in its character set and compression.

    A compression that was negotiated is applied only if the request's `accept_encoding` offers it.
    """
    left_out = _transport_headers(method)
    texts = [answer.body] if isinstance(answer.body, str) else answer.body
    if answer.is_base64:
        pieces = [base64.b64decode(text) for text in texts]
    else:
        pieces = list(codecs.iterencode(texts, answer.charset, errors="replace"))
    if answer.is_negotiated and answer.compression and answer.compression not in accept_encoding:
        left_out.add("content-encoding")
    elif answer.compression:
        pieces = [bodies.compress(b"".join(pieces), answer.compression)]
    headers = []
    for name, entry in answer.headers.items():
        values = entry if isinstance(entry, list) else [entry]
        headers += [(name, value) for value in values if name.lower() not in left_out]
    return Response(answer.status, answer.reason, headers, pieces)
