"""Changing every text in a result, a run or plain data, whatever fields they come to have."""

import dataclasses
from collections.abc import Callable
from functools import cache
from typing import Any, Literal, get_origin

from pydantic import BaseModel

from plandiff.redaction.forms import IN_QUERY, QUERY_KEYS
from plandiff.worker.secrets import suspicion

# Gets a text or a number, and the name that it goes by if that may be a secret's.
Change = Callable[[Any, str], Any]

# The attribute in which pydantic's SecretStr and SecretBytes keep their content.
WRAPPED = "_secret_value"

# Code acts on these, so a password such as "result" must not change them.
_VOCABULARY = frozenset(
    {"case", "target", "field", "cause", "function", "functions", "type", "kind", "rule"}
    | {"sdk", "python"}
)
_NAMED = frozenset({"old", "modern", "default"})
_SHORT_WORD = 10


def rewrite(value: Any, change: Change, name: str = "") -> Any:
    """A copy with the changes, or the very same object if there are none."""
    kind: type = type(value)
    if isinstance(value, str) or kind is int or kind is float:
        return change(value, name)
    if isinstance(value, dict):
        return _entries(value, change, name)
    if kind is list or kind is tuple or kind is set:
        items = [rewrite(item, change, name) for item in value]
        return value if all(a is b for a, b in zip(items, value, strict=True)) else kind(items)
    changed = {}
    for field in _fields(kind):
        item = getattr(value, field)
        if item and not isinstance(item, int | float):
            new = rewrite(item, change, _name_of(value, field) if field in _NAMED else "")
            if new is not item:
                changed[field] = new
    if not changed:
        return value
    if isinstance(value, BaseModel):
        return value.model_copy(update=changed)
    return dataclasses.replace(value, **changed)


def _name_of(owner: Any, field: str) -> str:
    """A parameter's default goes by the parameter's name, and a difference's sides by its path."""
    name = ""
    for key in [getattr(owner, "name", "")] if field == "default" else getattr(owner, "path", ()):
        name = _below(name, str(key))
    return name


def _entries(entries: dict[Any, Any], change: Change, name: str) -> dict[Any, Any]:
    copy, is_changed, is_encoded = {}, False, "$type" in entries
    for key, item in entries.items():
        new_key = key
        if is_encoded:
            inner = name if key == "value" else ""
        elif key == "value" and isinstance(entries.get("name"), str):
            inner = _below(name, entries["name"])
        else:
            inner = _below(name, str(key))
        # A short word is a name, even if someone has it for a password too.
        if isinstance(key, str) and not (len(key) <= _SHORT_WORD and key.isalpha()):
            new_key = change(key, "")
        if key == "$type":
            new = item
        elif key == "start" and "sha256" in entries and isinstance(item, str):
            # A digest's start may end in the middle of a secret.
            new = change(item + "…", inner).removesuffix("…")
            new = item if new == item else new
        else:
            new = rewrite(item, change, inner)
        while new_key is not key and (new_key in copy or new_key in entries):
            new_key += "'"
        copy[new_key] = new
        is_changed = is_changed or new is not item or new_key is not key
    return copy if is_changed else entries


def _below(name: str, key: str) -> str:
    """What is under `credentials` goes by that name, unless its own says more."""
    if key == "query" and not name:
        return IN_QUERY
    if name == IN_QUERY:
        return IN_QUERY + key if key.lower() in QUERY_KEYS else _below("", key)
    if key == WRAPPED or name.endswith(WRAPPED):
        return name.removesuffix(WRAPPED) + WRAPPED
    level = suspicion(key)
    if level == "ordinary":
        return ""
    above = suspicion(name) if name else "none"
    if level == "none":
        return "" if above == "possible" else name
    return name if above == "certain" and level != "certain" else key


@cache
def _fields(kind: type) -> tuple[str, ...]:
    if issubclass(kind, BaseModel):
        fields = {
            k: field.annotation for k, field in kind.model_fields.items() if not field.exclude
        }
    elif dataclasses.is_dataclass(kind):
        fields = {field.name: field.type for field in dataclasses.fields(kind)}  # type: ignore[misc]
    else:
        return ()
    return tuple(k for k in fields if k not in _VOCABULARY and get_origin(fields[k]) is not Literal)
