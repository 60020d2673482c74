"""Find known secrets in a text, however they are escaped, in time that is linear in the text.

A spelling is one way of writing a secret: as it is, or escaped for JSON, a repr, HTML or a URL.
"""

import html
import json
import re
from bisect import bisect_left
from collections.abc import Iterator
from urllib.parse import quote, quote_plus

# A secret that is shorter than this is never searched for. It is also the length of the prefix
# by which spellings are indexed.
MIN_SECRET_LENGTH = 4
# A secret that is shorter than this counts only as a whole word, or it would be found inside
# ordinary words.
_MIN_LENGTH_INSIDE_WORD = 6
# With more prefixes than this, it is quicker to look up every position of a text than to search
# the text for each prefix.
_MAX_PREFIXES_TO_SEARCH = 100
_ELLIPSIS = re.compile(r"…|\.\.\.")
_MAX_TRUNCATED_LENGTH = 256


class SpellingIndex:
    """A SpellingIndex holds every spelling of the known secrets, and finds them in texts."""

    def __init__(self) -> None:
        # Each spelling's secret and the name of its escaping, which is "" for the secret itself.
        self.known: dict[str, tuple[str, str]] = {}
        self._lengths_by_prefix: dict[str, frozenset[int]] = {}
        self._sorted_spellings: list[str] = []

    def copy(self) -> "SpellingIndex":
        """Return a copy to which secrets can be added without changing this index."""
        other = SpellingIndex()
        other.known = dict(self.known)
        other._lengths_by_prefix = dict(self._lengths_by_prefix)
        return other

    def add(self, secret: str) -> None:
        """Add every spelling of `secret`. A spelling that is already known keeps its meaning."""
        for escaping, spelling in _spellings_of(secret):
            if spelling not in self.known:
                self.known[spelling] = (secret, escaping)
                prefix = spelling[:MIN_SECRET_LENGTH]
                lengths = self._lengths_by_prefix.get(prefix, frozenset())
                self._lengths_by_prefix[prefix] = lengths | {len(spelling)}

    def find(self, text: str) -> Iterator[tuple[int, int, str]]:
        """Yield (start, end, spelling) for each known spelling in `text`, in no particular order.

        The longest spelling at a position wins. A spelling that a message has cut short with an
        ellipsis counts too: its span ends at the ellipsis, and the whole spelling is yielded.
        """
        for start in self._prefix_positions(text):
            prefix = text[start : start + MIN_SECRET_LENGTH]
            for length in sorted(self._lengths_by_prefix[prefix], reverse=True):
                end = start + length
                if end <= len(text) and text[start:end] in self.known:
                    neighbours = text[max(start - 1, 0) : start] + text[end : end + 1]
                    if length >= _MIN_LENGTH_INSIDE_WORD or not any(map(str.isalnum, neighbours)):
                        yield start, end, text[start:end]
                        break
            else:
                ellipsis = _ELLIPSIS.search(
                    text, start + _MIN_LENGTH_INSIDE_WORD, start + _MAX_TRUNCATED_LENGTH
                )
                if ellipsis and (spelling := self._complete(text[start : ellipsis.start()])):
                    yield start, ellipsis.start(), spelling

    def _prefix_positions(self, text: str) -> Iterator[int]:
        """Yield each position in `text` at which the prefix of a known spelling starts."""
        if len(self._lengths_by_prefix) > _MAX_PREFIXES_TO_SEARCH:
            for position in range(len(text)):
                if text[position : position + MIN_SECRET_LENGTH] in self._lengths_by_prefix:
                    yield position
            return
        for prefix in self._lengths_by_prefix:
            position = -1
            while (position := text.find(prefix, position + 1)) >= 0:
                yield position

    def _complete(self, beginning: str) -> str | None:
        """Return a known spelling that starts with `beginning`, or None if there is none."""
        if len(self._sorted_spellings) != len(self.known):
            self._sorted_spellings = sorted(self.known)
        spellings = self._sorted_spellings
        index = bisect_left(spellings, beginning)
        if index < len(spellings) and spellings[index].startswith(beginning):
            return spellings[index]
        return None


def _spellings_of(secret: str) -> Iterator[tuple[str, str]]:
    """Yield (name of the escaping, spelling) for each way that `secret` may be written."""
    yield "", secret
    needs_no_escaping = secret.isascii() and secret.replace("-", "").replace("_", "").isalnum()
    if not needs_no_escaping:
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
