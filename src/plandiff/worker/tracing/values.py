"""This module encodes any Python value as JSON, so that two values that differ never look the same.

JSON's own types stay as they are. Any other value becomes `{"$type": ..., "value": ...}`, where
`value` holds the object's contents. Such a dict may have these keys too:

- `$traits` holds whatever the object has besides its contents.
- `$keyed` marks the contents as a mapping's entries that a JSON object cannot hold as they are.
- `$opaque` marks an object that could not be inspected.

Each object is visited only once.
"""

import hashlib
import json
import math
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from . import object_parts

# A value that is longer or deeper than these limits is compared by digest, which keeps traces small
# and shallow.
VALUE_CHARACTERS = 256 * 1024
VALUE_DEPTH = 32

# A digest comes with this many characters from the start of the value.
_PREVIEW_CHARACTERS = 200
# A value longer than this is never written out as JSON, even for its digest. Shared parts can make
# a small graph of objects stand for a text that is too long for that.
_MAX_SERIALISED_CHARACTERS = 2**24
# An object deeper than this counts as opaque. An object may make a new object each time that it is
# taken apart, and so have no end.
_MAX_NESTING = 100_000
_SURROGATE = re.compile("[\ud800-\udfff]")
# This matches the memory address in Python's own default reprs only, because any other address may
# be the user's data. In a prompt, the angle brackets are escaped.
_DEFAULT_REPR = re.compile(
    r"(<|&lt;)(?:[\w.<>]{1,200}\.)?(\w+ object(?: [\w.<>]{1,200})?|function [\w.<>]{1,200})"
    r" at 0x[0-9a-fA-F]{9,16}(?=>|&gt;)"
)
# This module compares types exactly, and not with `isinstance`, because an object of a subclass
# must not look like an object of its base class.
_SCALARS = (str, int, float, bool, type(None))


class Encoding:
    """An Encoding turns one run's values into the JSON data that its trace holds."""

    def __init__(
        self, aliases: Mapping[str, str], long_texts: dict[str, str] | None = None
    ) -> None:
        # This maps each text that differs between runs by design to the alias that replaces it.
        self.aliases = aliases
        # If this is given, each text that a digest stands for is kept in it, by that digest.
        self._long_texts = long_texts
        # This is called for each object that cannot be inspected.
        self.on_opaque: Callable[[], None] = lambda: None

    def text(self, value: str) -> str:
        """Return a string with its aliases in place, for a field that has to stay a string.

        A string that is huge or not valid Unicode is cut to its start, its length and its digest.
        """
        value = stabilise_text(value, self.aliases)
        if len(value) <= VALUE_CHARACTERS and not _SURROGATE.search(value):
            return value
        start = value[:_PREVIEW_CHARACTERS].encode(errors="backslashreplace").decode()
        return f"{start}... [{len(value):,} characters, sha256 {self.digest(value, value)}]"

    def digest(self, hashed: str, readable: str) -> str:
        """Return the SHA-256 of `hashed`, and keep `readable` under it if long texts are kept."""
        digest = _sha256(hashed)
        if self._long_texts is not None:
            self._long_texts[digest] = readable
        return digest

    def encode(self, value: Any) -> Any:
        """Return any value as JSON data, with a digest in place of what is too long or too deep."""
        if value is None:
            return None
        if type(value) is str and len(value) <= VALUE_CHARACTERS and value.isascii():
            return stabilise_text(value, self.aliases)
        usual_limit = sys.getrecursionlimit()
        sys.setrecursionlimit(max(usual_limit, 10 * _MAX_NESTING))
        try:
            return _GraphEncoder(self).encode_root(value)
        finally:
            sys.setrecursionlimit(usual_limit)


# This is the encoding for the run that this process carries out. The run sets its aliases.
current = Encoding({})
text, encode = current.text, current.encode


def stabilise_text(text: str, aliases: Mapping[str, str]) -> str:
    """Return a text without the parts that differ between processes, whatever the code does.

    Each key of `aliases` is replaced by its alias, and a default repr loses its memory address and
    the dotted prefix of its class's name.
    """
    for original, alias in aliases.items():
        text = text.replace(original, alias)
    return _DEFAULT_REPR.sub(r"\1\2", text) if " at 0x" in text else text


def typed_value(type_name: str, value: Any) -> dict[str, Any]:
    """Return the encoded form of an object with this type's name and these encoded contents."""
    return {"$type": type_name, "value": value}


def _canonical_json(encoded: Any) -> str:
    """Return encoded data as JSON with sorted keys, so that equal data gives equal text."""
    return json.dumps(encoded, sort_keys=True, ensure_ascii=False)


def _sha256(value: str) -> str:
    """Return a string's SHA-256 in hex, even if the string is not valid Unicode."""
    return hashlib.sha256(value.encode(errors="surrogatepass")).hexdigest()


class _EncodedObject(NamedTuple):
    """An _EncodedObject remembers the result for an object, in case the object comes up again."""

    # The object itself, which is held so that no other object gets its id.
    original: Any
    encoded: Any
    # An estimate of the length of the object's JSON.
    characters: int


class _GraphEncoder:
    """A _GraphEncoder encodes one value, with all the objects that the value refers to.

    An object that leads to no cycle is written out wherever it occurs, so that sharing it is no
    difference from copying it. Any other object is written once, and is a link after that. A link
    is of the type "cycle" if it leads to an enclosing object, and of the type "seen" otherwise.

    The recursion goes through no built-in such as `map`, which would use up the C stack.
    """

    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding
        # This holds the depth of each object that is being encoded, by the object's id.
        self._in_progress: dict[int, int] = {}
        self._finished: dict[int, _EncodedObject] = {}
        # This holds each piece of encoded data with its fingerprint, by the data's id.
        self._fingerprints: dict[int, tuple[Any, str]] = {}
        # This numbers the finished objects that hold a link, by their ids. A "seen" link gives the
        # number of its object.
        self._link_numbers: dict[int, int] = {}
        self._link_count = 0
        # This estimates the length of the JSON so far.
        self._characters = 0
        self._has_opaque_part = False

    def encode_root(self, value: Any) -> Any:
        """Return the encoded value, with a digest in place of what is too long or too deep."""
        encoded = self._encode(value)
        if self._characters > _MAX_SERIALISED_CHARACTERS:
            return self._make_digest(self._fingerprint(encoded), self._characters, "")
        # A value with fewer objects than this cannot be too deep.
        if len(self._finished) > VALUE_DEPTH:
            encoded = self._prune(encoded, VALUE_DEPTH)
        serialised = _canonical_json(encoded)
        if len(serialised) > VALUE_CHARACTERS:
            readable = encoded if isinstance(encoded, str) else serialised
            digest = self._encoding.digest(serialised, readable)
            return self._make_digest(digest, len(serialised), serialised)
        return encoded

    def _make_digest(self, sha256: str, characters: int, serialised: str) -> Any:
        """Return the object of the type "digest" that stands in for data that is left out."""
        summary = {
            "sha256": sha256,
            # The length of a graph with shared parts may be too large a number for JSON.
            "characters": min(characters, sys.maxsize),
            "start": serialised[:_PREVIEW_CHARACTERS],
        }
        digest = typed_value("digest", summary)
        if self._has_opaque_part:
            digest["$opaque"] = True
        return digest

    def _encode(self, value: Any) -> Any:
        """Return any value encoded. An object that was met before gives a link or its result."""
        value_type, identity = type(value), id(value)
        self._characters += 2
        # A long string is remembered like an object, since it may be shared many times.
        is_long_string = value_type is str and len(value) > _PREVIEW_CHARACTERS
        if value_type in _SCALARS and not is_long_string:
            return self._encode_scalar(value)
        if identity in self._in_progress:
            self._link_count += 1
            levels_up = len(self._in_progress) - self._in_progress[identity]
            return typed_value("cycle", levels_up)
        if identity in self._link_numbers:
            self._link_count += 1
            return typed_value("seen", self._link_numbers[identity])
        if finished := self._finished.get(identity):
            self._characters += finished.characters
            return finished.encoded

        links_before, characters_before = self._link_count, self._characters
        self._in_progress[identity] = len(self._in_progress)
        encoded = self._encode_scalar(value) if is_long_string else self._encode_object(value)
        del self._in_progress[identity]
        characters = self._characters - characters_before
        self._finished[identity] = _EncodedObject(value, encoded, characters)
        if self._link_count > links_before:
            self._link_numbers[identity] = len(self._link_numbers) + 1
        return encoded

    def _encode_scalar(self, value: Any) -> Any:
        """Return a string, a number, a bool or None encoded. Most stay as they are."""
        value_type = type(value)
        if value_type is str:
            self._characters += len(value)
            value = stabilise_text(value, self._encoding.aliases)
            return typed_value("str", ascii(value)) if _SURROGATE.search(value) else value
        # Python refuses to write very long integers in decimal.
        if value_type is int and value.bit_length() >= 4096:
            return typed_value("int", hex(value))
        if value_type is float and not math.isfinite(value):
            return typed_value("float", repr(value))
        return value

    def _encode_object(self, value: Any) -> Any:
        """Return a list, a dict or any other object encoded, and report the object if opaque."""
        value_type = type(value)
        if value_type is list:
            return [self._encode(item) for item in value]
        if value_type is dict:
            entries = self._encode_entries(value.items())
            return {"$type": "dict", **entries} if "$keyed" in entries else entries["value"]
        if len(self._in_progress) > _MAX_NESTING:
            parts = object_parts.Parts(None, is_opaque=True)
        else:
            parts = object_parts.take_apart(value)
        type_name = parts.type_name or value_type.__name__
        encoded = {"$type": type_name, **self._encode_contents(parts.contents)}
        if parts.traits:
            encoded["$traits"] = self._encode(dict(parts.traits))
        if parts.is_opaque:
            encoded["$opaque"] = True
            self._has_opaque_part = True
            self._encoding.on_opaque()
        return encoded

    def _encode_contents(self, contents: Any) -> dict[str, Any]:
        """Return the key "value" for an object's contents, and the key "$keyed" if it is needed."""
        if type(contents) is object_parts.Entries:
            return self._encode_entries(contents)
        if type(contents) is object_parts.Members:
            return {"value": self._encode_unordered(contents, _visiting_key, self._encode)}
        if type(contents) is list:
            # The list of an object's contents does not count as another level of nesting.
            return {"value": self._encode_object(contents)}
        return {"value": self._encode(contents)}

    def _encode_entries(self, entries: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
        """Return the key "value" for a mapping's entries, and the key "$keyed" if it is needed.

        The entries become a JSON object if their keys encode as distinct strings, and otherwise a
        list of pairs. "$keyed" marks such a list, and also an object that has a key "$type".
        """
        entries = list(entries)
        names = [self._encode_scalar(key) for key, _ in entries if type(key) is str]
        distinct_names = {name for name in names if type(name) is str}
        if len(distinct_names) != len(entries):
            pairs = self._encode_unordered(
                entries, lambda pair: _visiting_key(pair[0]), self._encode_pair
            )
            return {"value": pairs, "$keyed": True}
        by_name = dict(zip(names, (item for _, item in entries), strict=True))
        # The entries are visited in sorted order, because the order of visits numbers the links.
        for name in sorted(by_name):
            by_name[name] = self._encode(by_name[name])
        if "$type" in by_name:
            return {"value": by_name, "$keyed": True}
        return {"value": by_name}

    def _encode_pair(self, pair: tuple[Any, Any]) -> list[Any]:
        """Return a mapping's entry as a list of its encoded key and its encoded value."""
        key, value = pair
        return [self._encode(key), self._encode(value)]

    def _encode_unordered(
        self,
        items: list[Any],
        visiting_key: Callable[[Any], str],
        encode_item: Callable[[Any], Any],
    ) -> list[Any]:
        """Return the encoded items of an unordered collection, sorted alike in every process."""
        links_before = self._link_count
        encoded = [encode_item(item) for item in sorted(items, key=visiting_key)]
        # The numbers of links make sense only in the order of the visits, so links keep that order.
        if self._link_count == links_before:
            encoded.sort(key=lambda item: _canonical_json(self._prune(item, 2)))
        return encoded

    def _prune(self, encoded: Any, levels: int) -> Any:
        """Return encoded data with a digest in place of whatever lies more than `levels` deep."""
        if not isinstance(encoded, (list, dict)):
            return encoded
        if levels <= 0:
            return self._make_digest(self._fingerprint(encoded), 0, "")
        if isinstance(encoded, list):
            return [self._prune(item, levels - 1) for item in encoded]
        if "$type" not in encoded:
            return {key: self._prune(item, levels - 1) for key, item in encoded.items()}
        contents = encoded["value"]
        looks_like_object = isinstance(contents, dict) and "$type" in contents
        if looks_like_object and "$keyed" in encoded:
            # The contents are a mapping's entries, and one of its keys happens to be "$type".
            entries = {key: self._prune(item, levels - 1) for key, item in contents.items()}
            return encoded | {"value": entries}
        # An object and its contents are one level, unless the contents are another object.
        inner_levels = levels - 1 if looks_like_object else levels
        return {key: self._prune(part, inner_levels) for key, part in encoded.items()}

    def _fingerprint(self, encoded: Any) -> str:
        """Return a hash of encoded data, built from the hashes of its parts.

        Each shared part is hashed only once, so this works for data that is too long to write out.
        """
        if id(encoded) not in self._fingerprints:
            shallow = encoded
            if isinstance(encoded, list):
                shallow = [self._fingerprint(item) for item in encoded]
            elif isinstance(encoded, dict):
                shallow = {key: self._fingerprint(item) for key, item in encoded.items()}
            self._fingerprints[id(encoded)] = encoded, _sha256(_canonical_json(shallow))
        _, fingerprint = self._fingerprints[id(encoded)]
        return fingerprint


def _visiting_key(value: Any) -> str:
    """Return a sort key by which a set's members are visited in the same order in any process.

    An object's key has only its class's name, and those of its entries that are strings or numbers.
    """
    if type(value) in _SCALARS:
        return hex(value) if type(value) is int else repr(value)
    contents = object_parts.take_apart(value).contents
    entries: Iterable[tuple[Any, Any]] = ()
    if type(contents) is dict:
        entries = contents.items()
    elif type(contents) is object_parts.Entries:
        entries = contents
    simple_entries = [
        repr(entry) for entry in entries if all(type(part) in (str, int, float) for part in entry)
    ]
    return f"{type(value).__name__}{sorted(simple_entries)}"
