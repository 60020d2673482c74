"""The content of HTTP messages: compression, character sets and multipart forms."""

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
# cramjam's name for each value of Content-Encoding.
_CODECS = {"gzip": "gzip", "x-gzip": "gzip", "deflate": "zlib", "br": "brotli", "zstd": "zstd"}
_GZIP_MAGIC = b"\x1f\x8b\x08"
_BOUNDARY = "plandiff-boundary-5d41402abc4b"


@dataclass(frozen=True)
class Decoded:
    """A body with its compression taken off, and what it takes to put that back."""

    data: bytes
    compression: str
    # None if the body is not text.
    text: str | None
    charset: str


@dataclass(frozen=True)
class Part:
    """One field of a multipart form."""

    name: str
    data: bytes
    file: str | None = None
    content_type: str | None = None


def media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def charset_of(content_type: str) -> str:
    header = policy.HTTP.header_factory("content-type", content_type)
    return str(header.params.get("charset", "utf-8")).lower()


def decode(data: bytes, content_type: str = "", content_encoding: str = "") -> Decoded:
    """Undo a body's compression, and read it as text in the character set that it declares."""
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
    # Latin-1 is HTTP's own default for text, and gives every byte back as it was.
    is_textual = any(word in media_type(content_type) for word in ("text/", "xml", "multipart/"))
    for charset in [charset_of(content_type), *(["latin-1"] if is_textual else [])]:
        with contextlib.suppress(ValueError, LookupError):
            if "\0" not in (text := data.decode(codecs.lookup(charset).name)):
                return Decoded(data, compression, text, charset)
    return Decoded(data, compression, None, "")


def compress(data: bytes, compression: str) -> bytes:
    """Apply a Content-Encoding. One that is unknown or empty leaves the data as it is."""
    compression = compression.strip().lower()
    return bytes(_codec(compression).compress(data)) if compression in _CODECS else data


def _codec(compression: str) -> Any:
    import cramjam

    return getattr(cramjam, _CODECS[compression])


def read_parts(data: bytes, content_type: str) -> list[Part]:
    """Return the fields of a multipart form, or nothing if the body is not one."""
    if media_type(content_type) != MULTIPART:
        return []
    head = f"Content-Type: {content_type}\n\n".encode()
    message = BytesParser(EmailMessage, policy=policy.HTTP).parsebytes(head + data)
    parts = []
    for part in message.iter_parts():
        name = str(part.get_param("name", header="content-disposition"))
        content: Any = part.get_payload(decode=True) or b""
        declared = str(part["content-type"]) if "content-type" in part else None
        parts.append(Part(name, content, part.get_filename(), declared))
    return parts


def write_parts(parts: Iterable[Part]) -> tuple[bytes, str]:
    """Return the body of a multipart form, and its content type."""

    def quoted(text: str) -> str:
        return '"' + text.translate({0x22: "%22", 0x0D: "%0D", 0x0A: "%0A"}) + '"'

    body = b""
    for part in parts:
        head = f"--{_BOUNDARY}\r\nContent-Disposition: form-data; name={quoted(part.name)}"
        if part.file is not None:
            head += f"; filename={quoted(part.file)}"
        if part.content_type:
            head += f"\r\nContent-Type: {part.content_type}"
        body += f"{head}\r\n\r\n".encode() + part.data + b"\r\n"
    return body + f"--{_BOUNDARY}--\r\n".encode(), f"{MULTIPART}; boundary={_BOUNDARY}"


def response_text(status: int, body: Decoded) -> str:
    """Return the line that stands for one of a server's responses in `expect.result`."""
    digest = hashlib.sha256(body.data).hexdigest()[:16]
    text = f"[{len(body.data):,} bytes, sha256 {digest}]" if body.text is None else body.text
    # A server in debug mode, as a captured one often is, indents its JSON.
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(data := json.loads(text), dict | list):
            text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    return f"{status} {text}".rstrip() + "\n"
