"""Taking secrets out of everything that is about to be written."""

import html
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import quote

from plandiff.errors import UsageError

MARK = "[redacted]"

# AUTH_ENABLED=false must not take every "false" out of a case.
_SHORTEST_SECRET = 6
_PASSWORD_INSIDE = re.compile(r"://[^/\s@:]*:([^/\s@]+)@|(?i:password|accountkey)=([^;\s]+)")
_API_KEY = re.compile(r"\bsk-[\w-]{20,}")


def compile_patterns(texts: Iterable[str]) -> list[re.Pattern[str]]:
    try:
        return [re.compile(text) for text in texts]
    except re.error as error:
        raise UsageError(f"--redact {error.pattern!r} is no regular expression: {error}") from error


class Redactor:
    def __init__(self, secrets: Sequence[str], patterns: Sequence[re.Pattern[str]]) -> None:
        passwords = [a or b for secret in secrets for a, b in _PASSWORD_INSIDE.findall(secret)]
        spellings = {
            spelling
            for secret in map(str.strip, [*secrets, *passwords])
            if len(secret) >= _SHORTEST_SECRET
            for spelling in _spellings(secret)
        }
        self._patterns = [*(re.compile(re.escape(s)) for s in spellings), _API_KEY, *patterns]

    def text(self, text: str) -> str:
        # Found first and replaced after, so that one match cannot hide another that overlaps it.
        spans = sorted(m.span() for p in self._patterns for m in p.finditer(text) if m[0])
        pieces, done = [], 0
        for start, end in spans:
            if start >= done:
                pieces += [text[done:start], MARK]
            done = max(done, end)
        return "".join(pieces) + text[done:]

    def data(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.text(key): self.data(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self.data, value))
        if type(value) in (str, int, float) and (text := self.text(str(value))) != str(value):
            return text
        return value


def _spellings(secret: str) -> list[str]:
    """As it stands in plain text, XML, JSON and a URL."""
    in_url = quote(secret, safe="", errors="replace")
    in_xml = html.escape(secret), html.escape(secret, quote=False)
    return [secret, *in_xml, json.dumps(secret)[1:-1], in_url]
