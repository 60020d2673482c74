"""Rewrite every text in a result, a run or plain data.

Fields are found by introspection, so a field that is added later is covered too. On the way down,
the walk tracks the name that each value is under, because a name such as `password` is often all
that shows a value to be a secret.
"""

import dataclasses
from collections.abc import Callable
from functools import cache
from typing import Any, Literal, get_origin

from pydantic import BaseModel

from plandiff.redaction.detection import QUERY_KEYS, QUERY_PREFIX
from plandiff.worker.secrets import suspicion_level

# A Change takes a text or a number, and the name that the value is under if that name may be a
# secret's (or else ""). It returns the replacement, or the same object to leave the value alone.
Change = Callable[[Any, str], Any]

# This is the attribute in which pydantic's SecretStr and SecretBytes keep their content.
SECRET_VALUE_ATTRIBUTE = "_secret_value"

# plandiff acts on the values of these fields, so a password such as "result" must not change them.
_PROTECTED_FIELDS = frozenset(
    {"case", "target", "field", "cause", "function", "functions", "type", "kind", "rule"}
    | {"sdk", "python"}
)
_FIELDS_NAMED_BY_OWNER = frozenset({"old", "modern", "default"})
_MAX_PLAIN_KEY_LENGTH = 10


def rewrite(value: Any, change: Change, name: str = "") -> Any:
    """Apply `change` to the texts and numbers in `value`, at any depth, and return the result.

    `value` is never modified. The result is a copy, or `value` itself if nothing has changed.
    `name` is the name that `value` is under. In a model or a dataclass, only the fields that
    `_rewritable_fields` lists are visited, and of those not the empty ones or the plain numbers.
    """
    # Types are compared exactly here, so that a bool or a NamedTuple is left alone.
    value_type: type = type(value)
    if isinstance(value, str) or value_type is int or value_type is float:
        return change(value, name)
    if isinstance(value, dict):
        return _rewrite_dict(value, change, name)
    if value_type is list or value_type is tuple or value_type is set:
        items = [rewrite(item, change, name) for item in value]
        is_unchanged = all(new is old for new, old in zip(items, value, strict=True))
        return value if is_unchanged else value_type(items)
    changed = {}
    for field in _rewritable_fields(value_type):
        item = getattr(value, field)
        if item and not isinstance(item, int | float):
            item_name = _name_of_field(value, field) if field in _FIELDS_NAMED_BY_OWNER else ""
            new_item = rewrite(item, change, item_name)
            if new_item is not item:
                changed[field] = new_item
    if not changed:
        return value
    if isinstance(value, BaseModel):
        return value.model_copy(update=changed)
    return dataclasses.replace(value, **changed)


def _name_of_field(owner: Any, field: str) -> str:
    """Return the name that the value of `owner`'s field `default`, `old` or `modern` is under.

    A parameter's default is under the parameter's name. A difference's sides are under its path.
    """
    keys = [getattr(owner, "name", "")] if field == "default" else getattr(owner, "path", ())
    name = ""
    for key in keys:
        name = _name_below(name, str(key))
    return name


def _rewrite_dict(entries: dict[Any, Any], change: Change, name: str) -> dict[Any, Any]:
    """Return a copy of `entries` with its keys and values rewritten, or `entries` if none changed.

    Keys that are short words are left alone, and so is the `$type` of a value that the tracer has
    encoded. In a dict such as {"name": "token", "value": ...}, the value is under the given name.
    """
    rewritten = {}
    is_changed = False
    is_encoded = "$type" in entries
    for key, item in entries.items():
        if is_encoded:
            item_name = name if key == "value" else ""
        elif key == "value" and isinstance(entries.get("name"), str):
            item_name = _name_below(name, entries["name"])
        else:
            item_name = _name_below(name, str(key))
        new_key = key
        # A key that is a short word is a name, even if someone also uses that word as a password.
        if isinstance(key, str) and not (len(key) <= _MAX_PLAIN_KEY_LENGTH and key.isalpha()):
            new_key = change(key, "")
        if key == "$type":
            new_item = item
        elif key == "start" and "sha256" in entries and isinstance(item, str):
            # A long value is stored as its digest and its start, which may end in the middle of a
            # secret. The ellipsis lets the redactor recognise a secret that is cut short.
            new_item = change(item + "…", item_name).removesuffix("…")
            if new_item == item:
                new_item = item
        else:
            new_item = rewrite(item, change, item_name)
        # A changed key must not overwrite another entry.
        while new_key is not key and (new_key in rewritten or new_key in entries):
            new_key += "'"
        rewritten[new_key] = new_item
        if new_item is not item or new_key is not key:
            is_changed = True
    return rewritten if is_changed else entries


def _name_below(parent_name: str, key: str) -> str:
    """Return the name that the value of `key` is under, in a dict that is under `parent_name`.

    A key that suggests a secret is the name, unless only the parent's name is certain to be a
    secret's. A neutral key inherits the parent's name, such as `credentials`, unless that name is
    only possibly a secret's. An ordinary key, such as `region`, gives "". The keys of a URL's query
    get QUERY_PREFIX, and anything inside a SecretStr gets SECRET_VALUE_ATTRIBUTE as a suffix.
    """
    if key == "query" and not parent_name:
        return QUERY_PREFIX
    if parent_name == QUERY_PREFIX:
        return QUERY_PREFIX + key if key.lower() in QUERY_KEYS else _name_below("", key)
    if key == SECRET_VALUE_ATTRIBUTE or parent_name.endswith(SECRET_VALUE_ATTRIBUTE):
        return parent_name.removesuffix(SECRET_VALUE_ATTRIBUTE) + SECRET_VALUE_ATTRIBUTE
    key_suspicion = suspicion_level(key)
    if key_suspicion == "ordinary":
        return ""
    parent_suspicion = suspicion_level(parent_name) if parent_name else "none"
    if key_suspicion == "none":
        return "" if parent_suspicion == "possible" else parent_name
    return parent_name if parent_suspicion == "certain" and key_suspicion != "certain" else key


@cache
def _rewritable_fields(cls: type) -> tuple[str, ...]:
    """Return the fields of a pydantic model or a dataclass that `rewrite` may change.

    Protected fields, Literal fields and fields that are excluded from reports are left out. Any
    other class has no such fields.
    """
    if issubclass(cls, BaseModel):
        types = {
            name: field.annotation for name, field in cls.model_fields.items() if not field.exclude
        }
    elif dataclasses.is_dataclass(cls):
        types = {field.name: field.type for field in dataclasses.fields(cls)}  # type: ignore[misc]
    else:
        return ()
    return tuple(
        name
        for name, annotation in types.items()
        if name not in _PROTECTED_FIELDS and get_origin(annotation) is not Literal
    )
