"""Any Python value as JSON, such that two values that differ never look the same.

JSON's own types stand as they are. Any other becomes `{"$type": ..., "value": ...}`, with `$traits`
if it has more than its contents, `$keyed` if those are entries that a JSON object cannot hold as
they are, and `$opaque` if it could not be looked into. Each object is visited once.
"""

import hashlib
import json
import math
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from . import anatomy

# Past these a value is compared by digest, which keeps traces small and shallow.
VALUE_CHARACTERS = 256 * 1024
VALUE_DEPTH = 32

_SHOWN_CHARACTERS = 200
# Shared parts can make a small graph stand for a text that is too long to write out even once.
_MOST_CHARACTERS = 2**24
# An object may make a new one each time that it is taken apart.
_DEEPEST = 100_000
_SURROGATE = re.compile("[\ud800-\udfff]")
# Python's own wordings alone: any other address may be the user's data. A prompt escapes `<`.
_DEFAULT_REPR = re.compile(
    r"(<|&lt;)(?:[\w.<>]{1,200}\.)?(\w+ object(?: [\w.<>]{1,200})?|function [\w.<>]{1,200})"
    r" at 0x[0-9a-fA-F]{9,16}(?=>|&gt;)"
)
_SCALARS = (str, int, float, bool, type(None))


class Encoding:
    """Writes each alias in place of its text, and tells `on_opaque` of each opaque object."""

    def __init__(self, aliases: Mapping[str, str]) -> None:
        self.aliases = aliases
        self.on_opaque: Callable[[], None] = lambda: None

    def text(self, value: str) -> str:
        """A string that stays a string: if it is huge or not Unicode, it ends in its digest."""
        value = steady(value, self.aliases)
        if len(value) <= VALUE_CHARACTERS and not _SURROGATE.search(value):
            return value
        start = value[:_SHOWN_CHARACTERS].encode(errors="backslashreplace").decode()
        return f"{start}... [{len(value):,} characters, sha256 {_sha256(value)}]"

    def encode(self, value: Any) -> Any:
        if value is None:
            return None
        if type(value) is str and len(value) <= VALUE_CHARACTERS and value.isascii():
            return steady(value, self.aliases)
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(max(limit, 10 * _DEEPEST))
        try:
            return _Walk(self).whole(value)
        finally:
            sys.setrecursionlimit(limit)


# That of the run which this process is.
current = Encoding({})
text, encode = current.text, current.encode


def steady(text: str, aliases: Mapping[str, str]) -> str:
    """Without what differs from one process to the next, whatever the code does."""
    for hidden, alias in aliases.items():
        text = text.replace(hidden, alias)
    return _DEFAULT_REPR.sub(r"\1\2", text) if " at 0x" in text else text


def typed(name: str, value: Any) -> dict[str, Any]:
    return {"$type": name, "value": value}


def _canonical(encoded: Any) -> str:
    return json.dumps(encoded, sort_keys=True, ensure_ascii=False)


def _sha256(value: str) -> str:
    return hashlib.sha256(value.encode(errors="surrogatepass")).hexdigest()


class _Done(NamedTuple):
    # Held so that no other object gets its id.
    original: Any
    encoded: Any
    characters: int


class _Walk:
    """An object that is part of no cycle is written out wherever it stands, so that sharing it is
    no difference from copying it. One that is, is written once, and referred to after that.

    The recursion goes through no built-in such as `map`, which would use up the C stack.
    """

    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding
        # The objects being encoded, by identity, and how deep each one is.
        self._open: dict[int, int] = {}
        self._done: dict[int, _Done] = {}
        self._fingerprints: dict[int, tuple[Any, str]] = {}
        # Those that are done and hold a link, each with its number among them.
        self._linked: dict[int, int] = {}
        self._links = 0
        self._characters = 0
        self._is_opaque = False

    def whole(self, value: Any) -> Any:
        encoded = self._encode(value)
        if self._characters > _MOST_CHARACTERS:
            return self._digest(self._fingerprint(encoded), self._characters, "")
        if len(self._done) > VALUE_DEPTH:
            encoded = self._pruned(encoded, VALUE_DEPTH)
        if len(whole := _canonical(encoded)) > VALUE_CHARACTERS:
            return self._digest(_sha256(whole), len(whole), whole)
        return encoded

    def _digest(self, sha256: str, characters: int, whole: str) -> Any:
        # JSON has no place for a number as large as a graph's may be.
        characters = min(characters, sys.maxsize)
        summary = {"sha256": sha256, "characters": characters, "start": whole[:_SHOWN_CHARACTERS]}
        return typed("digest", summary) | ({"$opaque": True} if self._is_opaque else {})

    def _encode(self, value: Any) -> Any:
        kind, key = type(value), id(value)
        self._characters += 2
        if kind in _SCALARS and not (kind is str and len(value) > _SHOWN_CHARACTERS):
            return self._scalar(value)
        if key in self._open or key in self._linked:
            self._links += 1
            if key in self._open:
                return typed("cycle", len(self._open) - self._open[key])
            return typed("seen", self._linked[key])
        if done := self._done.get(key):
            self._characters += done.characters
            return done.encoded
        links, characters = self._links, self._characters
        self._open[key] = len(self._open)
        encoded = self._scalar(value) if kind is str else self._object(value)
        del self._open[key]
        self._done[key] = _Done(value, encoded, self._characters - characters)
        if self._links > links:
            self._linked[key] = len(self._linked) + 1
        return encoded

    def _scalar(self, value: Any) -> Any:
        kind = type(value)
        if kind is str:
            self._characters += len(value)
            value = steady(value, self._encoding.aliases)
            return typed("str", ascii(value)) if _SURROGATE.search(value) else value
        # Python refuses to write very long integers in decimal.
        if kind is int and value.bit_length() >= 4096:
            return typed("int", hex(value))
        return typed("float", repr(value)) if kind is float and not math.isfinite(value) else value

    def _object(self, value: Any) -> Any:
        kind = type(value)
        if kind is list:
            return [self._encode(item) for item in value]
        if kind is dict:
            entries = self._entries(value.items())
            return {"$type": "dict", **entries} if "$keyed" in entries else entries["value"]
        is_endless = len(self._open) > _DEEPEST
        parts = anatomy.Parts(None, is_opaque=True) if is_endless else anatomy.take_apart(value)
        encoded = {"$type": parts.name or kind.__name__, **self._contents(parts.contents)}
        if parts.traits:
            encoded["$traits"] = self._encode(dict(parts.traits))
        if parts.is_opaque:
            self._is_opaque = encoded["$opaque"] = True
            self._encoding.on_opaque()
        return encoded

    def _contents(self, contents: Any) -> dict[str, Any]:
        if type(contents) is anatomy.Entries:
            return self._entries(contents)
        if type(contents) is anatomy.Members:
            return {"value": self._unordered(contents, _glimpse, self._encode)}
        # The object's own list is no second level of it.
        encode = self._object if type(contents) is list else self._encode
        return {"value": encode(contents)}

    def _entries(self, entries: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
        entries = list(entries)
        names = [self._scalar(key) for key, _ in entries if type(key) is str]
        if len({name for name in names if type(name) is str}) == len(entries):
            named = dict(zip(names, (item for _, item in entries), strict=True))
            # Sorted, since the order of the visits numbers the links.
            for name in sorted(named):
                named[name] = self._encode(named[name])
            return {"value": named} | ({"$keyed": True} if "$type" in named else {})
        pairs = self._unordered(entries, lambda pair: _glimpse(pair[0]), self._pair)
        return {"value": pairs, "$keyed": True}

    def _pair(self, pair: tuple[Any, Any]) -> list[Any]:
        return [self._encode(pair[0]), self._encode(pair[1])]

    def _unordered(
        self, items: list[Any], order: Callable[[Any], str], encode: Callable[[Any], Any]
    ) -> list[Any]:
        links = self._links
        encoded = [encode(item) for item in sorted(items, key=order)]
        # Where there are links, their numbers say something only in the order of the visits.
        if self._links == links:
            encoded.sort(key=lambda item: _canonical(self._pruned(item, 2)))
        return encoded

    def _pruned(self, encoded: Any, levels: int) -> Any:
        """With a fingerprint in place of whatever lies more than `levels` deep."""
        if not isinstance(encoded, (list, dict)):
            return encoded
        if levels <= 0:
            return self._digest(self._fingerprint(encoded), 0, "")
        if isinstance(encoded, list):
            return [self._pruned(item, levels - 1) for item in encoded]
        if "$type" not in encoded:
            return {key: self._pruned(item, levels - 1) for key, item in encoded.items()}
        # An object and its contents are one level, unless those are another object.
        wraps = isinstance(encoded["value"], dict) and "$type" in encoded["value"]
        if wraps and "$keyed" in encoded:
            inner = {key: self._pruned(item, levels - 1) for key, item in encoded["value"].items()}
            return encoded | {"value": inner}
        return {key: self._pruned(part, levels - wraps) for key, part in encoded.items()}

    def _fingerprint(self, encoded: Any) -> str:
        if id(encoded) not in self._fingerprints:
            shallow = encoded
            if isinstance(encoded, list):
                shallow = [self._fingerprint(item) for item in encoded]
            elif isinstance(encoded, dict):
                shallow = {key: self._fingerprint(item) for key, item in encoded.items()}
            self._fingerprints[id(encoded)] = encoded, _sha256(_canonical(shallow))
        return self._fingerprints[id(encoded)][1]


def _glimpse(value: Any) -> str:
    """Enough of an object to visit a set's members in the same order in any process."""
    if type(value) in _SCALARS:
        return hex(value) if type(value) is int else repr(value)
    parts = anatomy.take_apart(value).contents
    pairs = (
        parts.items() if type(parts) is dict else parts if type(parts) is anatomy.Entries else ()
    )
    plain = [repr(pair) for pair in pairs if all(type(half) in (str, int, float) for half in pair)]
    return f"{type(value).__name__}{sorted(plain)}"
