"""A text file as it was saved, so that a change keeps its encoding, line ends and indentation."""

import codecs
import json
import re
from functools import cached_property
from pathlib import Path
from typing import Any

_MARKED = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class Saved:
    """Raises UnicodeDecodeError."""

    def __init__(self, path: Path, content: bytes, encoding: str = "") -> None:
        marked = (name for mark, name in _MARKED.items() if content.startswith(mark))
        self.path, self.content, self.encoding = path, content, encoding or next(marked, "utf-8")
        self.exact = content.decode(self.encoding)

    @cached_property
    def text(self) -> str:
        return self.exact.replace("\r\n", "\n")

    def with_text(self, text: str) -> bytes:
        if text == self.text:
            return self.content
        return (text.replace("\n", "\r\n") if "\r\n" in self.exact else text).encode(self.encoding)

    def with_json(self, data: Any) -> bytes:
        if data == json.loads(self.text):
            return self.content
        indent = re.match(r"\s*[{[]\n([ \t]+)", self.text)
        is_escaped = self.text.isascii() and "\\u" in self.text
        text = json.dumps(data, indent=indent[1] if indent else None, ensure_ascii=is_escaped)
        return self.with_text(text + self.text[len(self.text.rstrip()) :])
