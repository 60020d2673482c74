"""Decode and encode the bodies of HTTP messages: compression, character sets, multipart forms."""

import codecs
import contextlib
import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from email import policy
from email.message import EmailMessage
from email.parser import BytesParser
from typing import Any

FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
# This maps each value of Content-Encoding to the name of cramjam's codec for it.
_CODECS = {"gzip": "gzip", "x-gzip": "gzip", "deflate": "zlib", "br": "brotli", "zstd": "zstd"}
_GZIP_MAGIC = b"\x1f\x8b\x08"
_BOUNDARY = "plandiff-boundary-5d41402abc4b"


@dataclass(frozen=True)
class Decoded:
    """A Decoded holds a decompressed body, and the compression and charset needed to restore it."""

    data: bytes
    compression: str
    # The body as text, or None if the body is binary.
    text: str | None
    charset: str


@dataclass(frozen=True)
class Part:
    """A Part is one field or uploaded file of a multipart form."""

    name: str
    data: bytes
    file: str | None = None
    content_type: str | None = None


def media_type(content_type: str) -> str:
    """Return the media type of a Content-Type header, in lower case and without parameters."""
    return content_type.partition(";")[0].strip().lower()


def charset_of(content_type: str) -> str:
    """Return the charset that a Content-Type header declares, or "utf-8" if it has none."""
    header = policy.HTTP.header_factory("content-type", content_type)
    return str(header.params.get("charset", "utf-8")).lower()


def decode(data: bytes, content_type: str = "", content_encoding: str = "") -> Decoded:
    """Decompress a body, and read it as text in the character set that `content_type` declares.

    Data that cannot be decompressed is kept as it came. The result's `text` is None if the data
    cannot be decoded or contains a NUL.
    """
    compression = content_encoding.strip().lower()
    if compression not in _CODECS:
        # A compressed file is served without a Content-Encoding.
        compression = "gzip" if data.startswith(_GZIP_MAGIC) else ""
    if compression:
        import cramjam

        try:
            data = bytes(_codec(compression).decompress(data))
        except cramjam.DecompressionError:
            compression = ""
    charsets = [charset_of(content_type)]
    # Latin-1 is HTTP's own default for text, and gives every byte back as it was.
    if any(word in media_type(content_type) for word in ("text/", "xml", "multipart/")):
        charsets.append("latin-1")
    for charset in charsets:
        with contextlib.suppress(ValueError, LookupError):
            if "\0" not in (text := data.decode(codecs.lookup(charset).name)):
                return Decoded(data, compression, text, charset)
    return Decoded(data, compression, None, "")


def compress(data: bytes, compression: str) -> bytes:
    """Return `data` compressed with a Content-Encoding, or as is for an unknown or empty one."""
    compression = compression.strip().lower()
    return bytes(_codec(compression).compress(data)) if compression in _CODECS else data


def _codec(compression: str) -> Any:
    """Return cramjam's codec for a Content-Encoding."""
    import cramjam

    return getattr(cramjam, _CODECS[compression])


def read_parts(data: bytes, content_type: str) -> list[Part]:
    """Return the fields of a multipart form, or an empty list for any other type of body."""
    if media_type(content_type) != MULTIPART:
        return []
    head = f"Content-Type: {content_type}\n\n".encode()
    message = BytesParser(EmailMessage, policy=policy.HTTP).parsebytes(head + data)
    parts = []
    for part in message.iter_parts():
        name = str(part.get_param("name", header="content-disposition"))
        content: Any = part.get_payload(decode=True) or b""
        declared_type = str(part["content-type"]) if "content-type" in part else None
        parts.append(Part(name, content, part.get_filename(), declared_type))
    return parts


def write_parts(parts: Iterable[Part]) -> tuple[bytes, str]:
    """Return the body of a multipart form, and its content type."""

    def quote(text: str) -> str:
        """Put `text` in double quotes, with its quotes and line breaks percent-encoded."""
        return '"' + text.translate({0x22: "%22", 0x0D: "%0D", 0x0A: "%0A"}) + '"'

    body = b""
    for part in parts:
        head = f"--{_BOUNDARY}\r\nContent-Disposition: form-data; name={quote(part.name)}"
        if part.file is not None:
            head += f"; filename={quote(part.file)}"
        if part.content_type:
            head += f"\r\nContent-Type: {part.content_type}"
        body += f"{head}\r\n\r\n".encode() + part.data + b"\r\n"
    return body + f"--{_BOUNDARY}--\r\n".encode(), f"{MULTIPART}; boundary={_BOUNDARY}"


def response_text(status: int, body: Decoded) -> str:
    """Return the line that stands for one of a server's responses in `expect.result`.

    The line holds the status and the body. JSON is made compact, and a binary body is given as its
    size and digest.
    """
    digest = hashlib.sha256(body.data).hexdigest()[:16]
    text = f"[{len(body.data):,} bytes, sha256 {digest}]" if body.text is None else body.text
    # A server in debug mode, as a captured one often is, indents its JSON.
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(data := json.loads(text), dict | list):
            text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    return f"{status} {text}".rstrip() + "\n"
