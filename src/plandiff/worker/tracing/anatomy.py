"""Taking one object apart, into all that a program could tell it from another by.

The rule is the copy protocol: what `copy` and `pickle` would save is the object. A view stands in
for it only where it saves accidents, such as a set's order or the fields of a library's release.
"""

import collections
import contextlib
import copyreg
import datetime
import decimal
import enum
import fractions
import inspect
import pathlib
import sqlite3
import uuid
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

_TOLD_BY_TEXT = (
    *(decimal.Decimal, fractions.Fraction, complex, range),
    *(uuid.UUID, datetime.timedelta, pathlib.PurePath),
)
# What a class knows of its objects, and their own state does not say.
_DECLARED = ("_fields", "default_factory", "fold", "fill_value")
# How a piece of content travelled, and what its text and role say already.
_NOT_THE_CONTENT = frozenset({"inner_content", "ai_model_id", "role", "content", "text"})


class Entries(list[tuple[Any, Any]]):
    """Keys and their values, in an order that does not count."""


class Members(list[Any]):
    """Items in an order that does not count."""


class Parts(NamedTuple):
    # What the object holds: the part that a reader wants to see, and that a rule's path names.
    contents: Any
    # Whatever else it has, by name.
    traits: Mapping[str, Any] = {}
    # Given where the class's name changes from one release of its library to the next.
    name: str = ""
    is_opaque: bool = False


def take_apart(value: Any) -> Parts:
    try:
        parts = next(view(value) for applies, view in _VIEWS if applies(value))
        declared = {name: getattr(value, name) for name in _DECLARED if hasattr(type(value), name)}
        return parts._replace(traits={**parts.traits, **_given(declared)})
    except Exception:
        return opaque(value)


def opaque(value: Any) -> Parts:
    """For what cannot be read without using it up, such as a generator or a connection."""
    shown, attributes = "unprintable", {}
    with contextlib.suppress(Exception):
        shown = repr(value).replace(f" at {id(value):#x}", "")
    with contextlib.suppress(Exception):
        attributes = attributes_of(value)
    return Parts([shown, attributes] if attributes else shown, is_opaque=True)


def is_content(value: Any) -> bool:
    return descends_from(value, "KernelContent")


def counts_as_text(value: Any) -> bool:
    """Whether it is only the SDK's wrapping of a result, or of a model's reply in words."""
    if is_content(value):
        return value.inner_content is not None and "items" not in _content(value).traits
    wrappers = "FunctionResult", "SKContext", "KernelContext"
    return _is_from(value, "semantic_kernel") and descends_from(value, *wrappers)


def descends_from(value: Any, *names: str) -> bool:
    return any(kind.__name__ in names for kind in type(value).__mro__)


def _is_from(value: Any, package: str) -> bool:
    return type(value).__module__.partition(".")[0] == package


def _given(traits: Mapping[str, Any]) -> dict[str, Any]:
    return {name: trait for name, trait in traits.items() if trait}


def attributes_of(value: Any) -> dict[str, Any]:
    slots = copyreg._slotnames(type(value))  # type: ignore[attr-defined]
    filled = {name: getattr(value, name) for name in slots if hasattr(value, name)}
    return {**filled, **getattr(value, "__dict__", {})}


def _copied(value: Any) -> Parts:
    reduce = copyreg.dispatch_table.get(type(value))
    recipe: Any = reduce(value) if reduce else value.__reduce_ex__(4)
    if isinstance(recipe, str):
        return Parts(recipe)
    make, given, *rest = recipe
    state, items, pairs = (*rest, None, None, None)[:3]
    arguments = [argument for argument in given if argument is not type(value)]
    parts = [part for part in (arguments, state, list(items or ()), list(pairs or ())) if part]
    # A class may leave out of its copies what a program can still read.
    halves = list(state) if isinstance(state, tuple) else [state]
    saved = {name for half in halves if isinstance(half, dict) for name in half}
    traits = {k: v for k, v in getattr(value, "__dict__", {}).items() if k not in saved}
    if make is not type(value) and getattr(make, "__module__", "") != "copyreg":
        traits["__reduce__"] = getattr(make, "__name__", "")
    return Parts(parts[0] if len(parts) == 1 else parts, traits)


def _is_record(value: Any) -> bool:
    """A dataclass that extends a built-in type, such as str, holds more than its attributes."""
    built_in = [kind for kind in type(value).__mro__ if kind.__module__ == "builtins"]
    return _has("__dataclass_fields__")(value) and built_in == [object]


def _record(value: Any) -> Parts:
    return Parts(Entries(attributes_of(value).items()))


def _model(value: Any) -> Parts:
    fields = {**vars(value), **(value.__pydantic_extra__ or {})}
    unset = sorted(type(value).model_fields.keys() - value.model_fields_set)
    private = value.__pydantic_private__ or {}
    return Parts(Entries((fields | private).items()), _given({"model_fields_unset": unset}))


def _mapping(value: Any) -> Parts:
    entries = list(zip(value.keys(), value, strict=True) if _is_row(value) else value.items())
    # One that is no dict keeps its entries in an attribute, and they are not to count twice.
    traits = {
        name: held
        for name, held in attributes_of(value).items()
        if isinstance(value, dict) or not _holds(held, entries)
    }
    if isinstance(value, collections.OrderedDict) or _is_row(value):
        traits["keys()"] = [key for key, _ in entries]
    return Parts(Entries(entries), _given(traits) if _is_from(value, "semantic_kernel") else traits)


def _holds(store: Any, entries: list[tuple[Any, Any]]) -> bool:
    """A store may keep each value in a pair with its key, as a case-blind mapping does."""
    if not (isinstance(store, Mapping) and len(store) == len(entries)):
        return False
    return all(
        kept is item or (type(kept) is tuple and len(kept) == 2 and kept[1] is item)
        for kept, (_, item) in zip(store.values(), entries, strict=True)
    )


def _is_row(value: Any) -> bool:
    return isinstance(value, sqlite3.Row)


def _moment(value: Any) -> Parts:
    zone = getattr(value, "tzinfo", None)
    return _with_attributes(value, value.isoformat(), **_given({"tzinfo": zone and str(zone)}))


def _with_attributes(value: Any, contents: Any, **traits: Any) -> Parts:
    return Parts(contents, {**getattr(value, "__dict__", {}), **traits})


def _binary(value: Any) -> Parts:
    layout = {"format": value.format, "shape": value.shape} if type(value) is memoryview else {}
    return _with_attributes(value, repr(bytes(value))[2:-1], **layout)


def _code(value: Any) -> Parts:
    name = getattr(value, "__qualname__", value.__name__)
    owner = getattr(value, "__self__", None)
    # A name says nothing of a lambda, or of what was at hand where a function or class was made.
    is_nameless = "<" in name
    traits = {} if owner is None or inspect.ismodule(owner) else {"__self__": owner}
    return Parts(name, traits, is_opaque=is_nameless)


def _array(value: Any) -> Parts:
    items = value.tolist()
    traits = {"dtype": str(value.dtype)} | ({"shape": value.shape} if 0 in value.shape else {})
    # Python has no type for a long double, so numpy hands it back as it is.
    contents = str(items) if type(items) is type(value) else items
    return Parts(contents, traits, type(value).__name__.removesuffix("_"))


def _table(value: Any) -> Parts:
    """CSV, and what CSV loses: types, labels, and the cells that may be of any type."""
    frame = value.to_frame() if value.ndim == 1 else value
    columns = [frame.index, *(column for _, column in frame.items())]
    traits = {
        "columns": list(frame.columns),
        "dtypes": [repr(column.dtype) for column in columns],
        "cells": [list(column) for column in columns if column.dtype.kind == "O"],
        "attrs": frame.attrs,
    }
    return Parts(value.to_csv(), _given(traits))


def _is_url(value: Any) -> bool:
    """pydantic 2.10 put classes of its own, such as `HttpUrl`, in place of its core's."""
    return _has("unicode_string", "query_params")(value)


def _content(value: Any) -> Parts:
    role = getattr(value, "role", None)
    traits = {k: v for k, v in _set_fields(value).items() if k not in _NOT_THE_CONTENT}
    if value.inner_content is not None:
        # A connector made it, and each release of that notes other things about the reply.
        traits.pop("metadata", None)
    # Early releases have no items, and hold a message's text themselves.
    if [descends_from(item, "TextContent") for item in traits.get("items", ())] == [True]:
        del traits["items"]
    return Parts({"role": str(getattr(role, "value", role)), "text": str(value)}, traits)


def _sdk_object(value: Any) -> Parts:
    if hasattr(value, "messages"):
        return Parts(list(value.messages))
    if descends_from(value, "FunctionResult"):
        return Parts(value.value)
    # The machinery of a run, which differs between the sides by design.
    if hasattr(value, "plugins") or hasattr(value, "invoke") or hasattr(value, "ai_model_id"):
        names = ("fully_qualified_name", "ai_model_id")
        return Parts(None, _given({name: getattr(value, name, None) for name in names}))
    return Parts(Entries(_set_fields(value).items())) if _is_model(value) else _copied(value)


def _set_fields(value: Any) -> dict[str, Any]:
    """The SDK's classes gain fields with each release, so one left at its default is not there."""
    blank = vars(type(value).model_construct())
    return {
        name: held
        for name, held in value
        if not (name in blank and type(held) is type(blank[name]) and held == blank[name])
    }


def _is_model(value: Any) -> bool:
    return hasattr(type(value), "__pydantic_fields_set__")


def _is_a(*kinds: type) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, kinds)


def _has(*names: str) -> Callable[[Any], bool]:
    return lambda value: all(hasattr(type(value), name) for name in names)


# The first that applies.
_VIEWS: tuple[tuple[Callable[[Any], bool], Callable[[Any], Parts]], ...] = (
    (_is_a(enum.Enum), lambda v: Parts(v.name, {"value": v.value})),
    (_is_a(tuple, list), lambda v: Parts(list(v), attributes_of(v))),
    (_is_a(set, frozenset), lambda v: Parts(Members(v), attributes_of(v))),
    (_is_a(Mapping, sqlite3.Row), _mapping),
    (_is_a(bytes, bytearray, memoryview), _binary),
    (_is_a(datetime.date, datetime.time), _moment),
    (_is_a(*_TOLD_BY_TEXT), lambda v: _with_attributes(v, str(v))),
    (lambda v: inspect.isroutine(v) or inspect.isclass(v) or inspect.ismodule(v), _code),
    (is_content, _content),
    (lambda v: _is_from(v, "semantic_kernel"), _sdk_object),
    (_is_url, lambda v: Parts([str(v)], name="Url")),
    (_is_model, _model),
    (_is_record, _record),
    (_has("to_csv", "dtypes"), _table),
    (_has("tolist", "dtype", "shape"), _array),
    (lambda v: True, _copied),
)
