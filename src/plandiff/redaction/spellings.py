"""Finding known secrets in a text, however they are escaped, in time that is linear in the text."""

import html
import json
import re
from bisect import bisect_left
from collections.abc import Iterator
from urllib.parse import quote, quote_plus

# A shorter secret is looked for only as a whole word, or it would be found inside ordinary ones.
_SHORTEST_INSIDE = 6
SHORTEST = 4
# Past this, it is quicker to look up each place of a text than to search for each head.
_FEW = 100
_CUT = re.compile(r"…|\.\.\.")
_LONGEST_CUT = 256


class Spellings:
    def __init__(self) -> None:
        # Each spelling's secret, and the way that it is escaped.
        self.known: dict[str, tuple[str, str]] = {}
        self._lengths: dict[str, frozenset[int]] = {}
        self._sorted: list[str] = []

    def copy(self) -> "Spellings":
        other = Spellings()
        other.known, other._lengths = dict(self.known), dict(self._lengths)
        return other

    def add(self, secret: str) -> None:
        for way, spelling in _spellings(secret):
            if spelling not in self.known:
                self.known[spelling], head = (secret, way), spelling[:SHORTEST]
                self._lengths[head] = self._lengths.get(head, frozenset()) | {len(spelling)}

    def find(self, text: str) -> Iterator[tuple[int, int, str]]:
        """Where each spelling starts and ends. One that a message has cut short counts too."""
        for start in self._starts(text):
            for length in sorted(self._lengths[text[start : start + SHORTEST]], reverse=True):
                end = start + length
                if end <= len(text) and text[start:end] in self.known:
                    neighbours = text[max(start - 1, 0) : start] + text[end : end + 1]
                    if length >= _SHORTEST_INSIDE or not any(map(str.isalnum, neighbours)):
                        yield start, end, text[start:end]
                        break
            else:
                cut = _CUT.search(text, start + _SHORTEST_INSIDE, start + _LONGEST_CUT)
                if cut and (whole := self._completed(text[start : cut.start()])):
                    yield start, cut.start(), whole

    def _starts(self, text: str) -> Iterator[int]:
        if len(self._lengths) > _FEW:
            yield from (i for i in range(len(text)) if text[i : i + SHORTEST] in self._lengths)
            return
        for head in self._lengths:
            at = -1
            while (at := text.find(head, at + 1)) >= 0:
                yield at

    def _completed(self, start: str) -> str | None:
        if len(self._sorted) != len(self.known):
            self._sorted = sorted(self.known)
        at = bisect_left(self._sorted, start)
        return next((s for s in self._sorted[at : at + 1] if s.startswith(start)), None)


def _spellings(secret: str) -> Iterator[tuple[str, str]]:
    yield "", secret
    if not (secret.isascii() and secret.replace("-", "").replace("_", "").isalnum()):
        in_json = json.dumps(secret)[1:-1]
        yield "JSON", in_json
        yield "JSON", json.dumps(secret, ensure_ascii=False)[1:-1]
        yield "JSON_TWICE", json.dumps(in_json)[1:-1]
        yield "REPR", repr(secret)[1:-1]
        yield "BYTES", repr(secret.encode(errors="replace"))[2:-1]
        yield "HTML", html.escape(secret)
        yield "XML", html.escape(secret, quote=False)
        yield "URL", quote(secret, safe="", errors="replace")
        yield "PATH", quote(secret, errors="replace")
        yield "FORM", quote_plus(secret, errors="replace")
