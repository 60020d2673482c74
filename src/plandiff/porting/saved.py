"""Change a text file's content while keeping its encoding, line ends and indentation."""

import codecs
import json
import re
from functools import cached_property
from pathlib import Path
from typing import Any

_ENCODING_BY_BOM = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class SavedFile:
    """A SavedFile holds a text file's bytes, and encodes new text in the same way."""

    def __init__(self, path: Path, content: bytes, encoding: str = "") -> None:
        """Decode `content`, or raise UnicodeDecodeError.

        Without an `encoding`, a byte order mark decides, and the default is UTF-8.
        """
        bom_encodings = (name for bom, name in _ENCODING_BY_BOM.items() if content.startswith(bom))
        self.path = path
        self.content = content
        self.encoding = encoding or next(bom_encodings, "utf-8")
        # This is the decoded text, with the line ends that the file has.
        self.raw_text = content.decode(self.encoding)

    @cached_property
    def text(self) -> str:
        """Return the file's text, with each CRLF turned into LF."""
        return self.raw_text.replace("\r\n", "\n")

    def with_text(self, text: str) -> bytes:
        """Return `text` in the file's encoding and line ends, or the old bytes if unchanged."""
        if text == self.text:
            return self.content
        if "\r\n" in self.raw_text:
            text = text.replace("\n", "\r\n")
        return text.encode(self.encoding)

    def with_json(self, data: Any) -> bytes:
        """Return `data` as JSON, or the old bytes if the file holds equal data already.

        The file's indentation, its use of escapes and its trailing whitespace are kept.
        """
        if data == json.loads(self.text):
            return self.content
        first_indent = re.match(r"\s*[{[]\n([ \t]+)", self.text)
        indent = first_indent[1] if first_indent else None
        uses_escapes = self.text.isascii() and "\\u" in self.text
        text = json.dumps(data, indent=indent, ensure_ascii=uses_escapes)
        trailing_whitespace = self.text[len(self.text.rstrip()) :]
        return self.with_text(text + trailing_whitespace)
