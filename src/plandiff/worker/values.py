"""Any Python value as JSON, such that two values that differ never look the same.

JSON's own types stand as they are. Any other becomes `{"$type": ..., "value": ...}`.
"""

import dataclasses
import datetime
import decimal
import enum
import fractions
import hashlib
import inspect
import json
import math
import os
import re
import sys
import uuid
from collections.abc import Mapping
from typing import Any

# Past these a value is compared by digest, which keeps traces small and shallow.
VALUE_CHARACTERS = 256 * 1024
VALUE_DEPTH = 32

_SHOWN_CHARACTERS = 200
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_SURROGATE = re.compile("[\ud800-\udfff]")
_TOLD_BY_TEXT = (decimal.Decimal, fractions.Fraction, uuid.UUID, complex, range, datetime.timedelta)

_aliases: dict[str, str] = {}


def hide(aliases: Mapping[str, str]) -> None:
    """From now on, write each alias in place of its text."""
    _aliases.update(aliases)


def text(value: str) -> str:
    """A string that stays a string: if it is huge or not valid Unicode, it ends in its digest."""
    value = _aliased(value)
    if len(value) <= VALUE_CHARACTERS and not _SURROGATE.search(value):
        return value
    start = value[:_SHOWN_CHARACTERS].encode(errors="backslashreplace").decode()
    return f"{start}... [{len(value):,} characters, sha256 {_sha256(value)}]"


def encode(value: Any) -> Any:
    if value is None:
        return None
    if type(value) is str and len(value) <= VALUE_CHARACTERS and value.isascii():
        return _aliased(value)
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, 1_000_000))
    try:
        encoded = _Encoder().encode(value)
    finally:
        sys.setrecursionlimit(limit)
    return _digest(encoded) if len(_canonical(encoded)) > VALUE_CHARACTERS else encoded


def is_content(value: Any) -> bool:
    return any(kind.__name__ == "KernelContent" for kind in type(value).__mro__)


def _aliased(value: str) -> str:
    for hidden, alias in _aliases.items():
        value = value.replace(hidden, alias)
    return value


def _canonical(encoded: Any) -> str:
    return json.dumps(encoded, sort_keys=True, ensure_ascii=False)


def _sha256(value: str) -> str:
    return hashlib.sha256(value.encode(errors="surrogatepass")).hexdigest()


def _digest(encoded: Any) -> Any:
    whole = _canonical(encoded)
    summary = {"sha256": _sha256(whole), "characters": len(whole)}
    return _typed("digest", summary | {"start": whole[:_SHOWN_CHARACTERS]})


def _typed(name: str, value: Any) -> dict[str, Any]:
    return {"$type": name, "value": value}


class _Encoder:
    def __init__(self) -> None:
        # The containers being encoded, by identity, and how deep each one is.
        self._open: dict[int, int] = {}

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind is bool:
            return value
        if kind is str:
            return _typed("str", ascii(value)) if _SURROGATE.search(value) else _aliased(value)
        if kind is int:
            # Python refuses to write very long integers in decimal.
            return value if value.bit_length() < 4096 else _typed("int", hex(value))
        if kind is float:
            return value if math.isfinite(value) else _typed("float", repr(value))
        depth = len(self._open)
        if id(value) in self._open:
            return _typed("cycle", depth - self._open[id(value)])
        self._open[id(value)] = depth
        try:
            encoded = self._container(value)
        finally:
            del self._open[id(value)]
        return _digest(encoded) if depth and depth % VALUE_DEPTH == 0 else encoded

    def _container(self, value: Any) -> Any:
        kind = type(value)
        if kind is list:
            return [self.encode(item) for item in value]
        if kind is dict:
            entries = self._entries(value)
            plain = isinstance(entries, dict) and "$type" not in entries
            return entries if plain else _typed("dict", entries)
        try:
            return _typed(kind.__name__, self._contents(value))
        except Exception:
            return _typed(kind.__name__, self._last_resort(value))

    def _entries(self, mapping: Mapping[Any, Any]) -> Any:
        pairs = [[self.encode(key), self.encode(item)] for key, item in mapping.items()]
        keys = [key for key, _ in pairs]
        if all(type(key) is str for key in keys) and len(set(keys)) == len(keys):
            return dict(pairs)
        return sorted(pairs, key=_canonical)

    def _contents(self, value: Any) -> Any:
        if isinstance(value, enum.Enum):
            return value.name
        if isinstance(value, (bytes, bytearray, memoryview)):
            return _aliased(repr(bytes(value))[2:-1])
        if isinstance(value, (datetime.date, datetime.time)):
            return value.isoformat()
        if isinstance(value, (*_TOLD_BY_TEXT, os.PathLike)):
            return text(str(value))
        if isinstance(value, (set, frozenset)):
            return sorted([self.encode(item) for item in value], key=_canonical)
        if isinstance(value, (tuple, list)):
            return [self.encode(item) for item in value]
        if isinstance(value, Mapping):
            return self._entries(value)
        if inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value):
            return getattr(value, "__qualname__", value.__name__)
        if type(value).__module__.startswith("semantic_kernel."):
            return self._sdk_object(value)
        return self._state(value)

    def _sdk_object(self, value: Any) -> Any:
        """The SDK's classes gain fields with each release, so only what they say counts."""
        if is_content(value):
            role = getattr(value, "role", None)
            return {"role": str(getattr(role, "value", role)), "text": self.encode(str(value))}
        if hasattr(value, "messages"):
            return self.encode(list(value.messages))
        if type(value).__name__ == "FunctionResult":
            return self.encode(value.value)
        if hasattr(value, "plugins") or hasattr(value, "invoke") or hasattr(value, "ai_model_id"):
            return None
        return self._state(value)

    def _state(self, value: Any) -> Any:
        if hasattr(type(value), "model_fields"):
            return self._entries(dict(value) | (value.__pydantic_private__ or {}))
        if dataclasses.is_dataclass(value):
            names = [field.name for field in dataclasses.fields(value)]
            return self._entries({n: getattr(value, n) for n in names} | _attributes(value))
        package = type(value).__module__.partition(".")[0]
        if package == "numpy":
            return self.encode(value.tolist())
        if package == "pandas" and hasattr(value, "to_csv"):
            return self.encode(value.to_csv())
        # What pickle would save: all of the state, where `repr` may show only some.
        reduced = value.__reduce_ex__(4)
        if isinstance(reduced, str):
            return reduced
        state, items, pairs = (*reduced[2:], None, None, None)[:3]
        arguments = [argument for argument in reduced[1] if argument is not type(value)]
        parts = [part for part in (arguments, state, list(items or ()), list(pairs or ())) if part]
        return self.encode(parts[0] if len(parts) == 1 else parts)

    def _last_resort(self, value: Any) -> Any:
        """For what cannot be read without using it up, such as a generator or a connection."""
        try:
            shown = text(_ADDRESS.sub("", repr(value)))
        except Exception:
            shown = "unprintable"
        attributes = _attributes(value)
        return [shown, self._entries(attributes)] if attributes else shown


def _attributes(value: Any) -> dict[str, Any]:
    return dict(getattr(value, "__dict__", {}))
