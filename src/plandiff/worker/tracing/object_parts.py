"""This module takes one object apart, into all that a program could tell it from another by.

The general rule is the copy protocol: an object is whatever `copy` and `pickle` would save of it.
A type has a rule of its own only where that protocol saves accidents, such as the order of a set or
the fields that one release of a library happens to have. `values` encodes the parts.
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

# The contents of an object of these types are its `str()`.
_TYPES_COMPARED_AS_TEXT = (
    decimal.Decimal,
    fractions.Fraction,
    complex,
    range,
    uuid.UUID,
    datetime.timedelta,
    pathlib.PurePath,
)
# A class may define these attributes, which tell its objects apart but are not in their own state.
_CLASS_DEFINED_TRAITS = ("_fields", "default_factory", "fold", "fill_value")
# These fields of the SDK's content objects are no traits. They say how the content travelled, or
# they repeat its text and its role.
_IGNORED_CONTENT_FIELDS = frozenset({"inner_content", "ai_model_id", "role", "content", "text"})
# The SDK wraps what a function returns in an object of one of these classes.
_RESULT_WRAPPERS = ("FunctionResult", "SKContext", "KernelContext")


class Entries(list[tuple[Any, Any]]):
    """Entries is a list of keys with their values, whose order does not count."""


class Members(list[Any]):
    """Members is a list of items whose order does not count."""


class Parts(NamedTuple):
    """Parts holds what one object is made of. The parts themselves are not yet encoded."""

    # What the object holds. A reader wants to see this part, and a rule's path refers to it.
    contents: Any
    # Whatever else the object has, by name.
    traits: Mapping[str, Any] = {}
    # The name to use for the object's class, where the real name differs between releases.
    type_name: str = ""
    # Whether the object could not be fully inspected, so that equal parts prove nothing.
    is_opaque: bool = False


def take_apart(value: Any) -> Parts:
    """Return an object's parts, by the first rule that applies. If that fails, they are opaque."""
    try:
        parts = next(split(value) for applies, split in _RULES if applies(value))
        class_defined = {
            name: getattr(value, name)
            for name in _CLASS_DEFINED_TRAITS
            if hasattr(type(value), name)
        }
        return parts._replace(traits={**parts.traits, **_drop_empty(class_defined)})
    except Exception:
        return _opaque_parts(value)


def _opaque_parts(value: Any) -> Parts:
    """Return the `repr` and the attributes of an object that cannot be inspected any further.

    A generator or a connection, for example, cannot be read without being used up.
    """
    text, attributes = "unprintable", {}
    with contextlib.suppress(Exception):
        text = repr(value).replace(f" at {id(value):#x}", "")
    with contextlib.suppress(Exception):
        attributes = attributes_of(value)
    contents = [text, attributes] if attributes else text
    return Parts(contents, is_opaque=True)


def is_content(value: Any) -> bool:
    """Check whether a value is one of the SDK's content objects, such as a chat message."""
    return descends_from(value, "KernelContent")


def counts_as_text(value: Any) -> bool:
    """Check whether a value is only the SDK's wrapper for a result, or for a model's text reply."""
    if is_content(value):
        return value.inner_content is not None and "items" not in _content_parts(value).traits
    return _is_sdk_object(value) and descends_from(value, *_RESULT_WRAPPERS)


def descends_from(value: Any, *class_names: str) -> bool:
    """Check whether a value's class, or any of its base classes, has one of these names."""
    return any(base.__name__ in class_names for base in type(value).__mro__)


def _is_sdk_object(value: Any) -> bool:
    """Check whether the SDK defines a value's class."""
    return type(value).__module__.partition(".")[0] == "semantic_kernel"


def _drop_empty(traits: Mapping[str, Any]) -> dict[str, Any]:
    """Return the traits without those whose value is falsy."""
    return {name: trait for name, trait in traits.items() if trait}


def attributes_of(value: Any) -> dict[str, Any]:
    """Return an object's own attributes by name, from both its slots and its `__dict__`."""
    slot_names = copyreg._slotnames(type(value))  # type: ignore[attr-defined]
    slots = {name: getattr(value, name) for name in slot_names if hasattr(value, name)}
    return {**slots, **getattr(value, "__dict__", {})}


def _copy_protocol_parts(value: Any) -> Parts:
    """Return what `copy` and `pickle` would save of an object, and any attributes that they skip.

    This raises for an object that cannot be copied.
    """
    reducer = copyreg.dispatch_table.get(type(value))
    reduced: Any = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return Parts(reduced)
    factory, factory_arguments, *optional = reduced
    state, list_items, dict_items = (*optional, None, None, None)[:3]
    arguments = [argument for argument in factory_arguments if argument is not type(value)]
    all_parts = (arguments, state, list(list_items or ()), list(dict_items or ()))
    contents = [part for part in all_parts if part]

    # The state of an object with slots is a pair of its `__dict__` and its slots.
    state_parts = list(state) if isinstance(state, tuple) else [state]
    saved_names = {name for part in state_parts if isinstance(part, dict) for name in part}
    # A class may leave attributes out of its copies that a program can still read.
    traits = {
        name: attribute
        for name, attribute in getattr(value, "__dict__", {}).items()
        if name not in saved_names
    }
    if factory is not type(value) and getattr(factory, "__module__", "") != "copyreg":
        traits["__reduce__"] = getattr(factory, "__name__", "")
    return Parts(contents[0] if len(contents) == 1 else contents, traits)


def _is_plain_dataclass(value: Any) -> bool:
    """Check whether a value is of a dataclass that holds nothing but its attributes.

    A dataclass that extends a built-in type, such as str, holds more than its attributes.
    """
    built_in_bases = [base for base in type(value).__mro__ if base.__module__ == "builtins"]
    return hasattr(type(value), "__dataclass_fields__") and built_in_bases == [object]


def _dataclass_parts(value: Any) -> Parts:
    """Return a dataclass object's attributes as its contents."""
    return Parts(Entries(attributes_of(value).items()))


def _pydantic_model_parts(value: Any) -> Parts:
    """Return a pydantic model's fields, extra and private ones too, and which were left unset."""
    fields = {**vars(value), **(value.__pydantic_extra__ or {})}
    unset = sorted(type(value).model_fields.keys() - value.model_fields_set)
    private = value.__pydantic_private__ or {}
    return Parts(Entries((fields | private).items()), _drop_empty({"model_fields_unset": unset}))


def _mapping_parts(value: Any) -> Parts:
    """Return the entries of a mapping or a SQLite row, with its other attributes as traits.

    The order of the keys counts only for an OrderedDict and for a row.
    """
    is_row = isinstance(value, sqlite3.Row)
    entries = list(zip(value.keys(), value, strict=True) if is_row else value.items())
    # A mapping that is no dict keeps its entries in an attribute, and they must not count twice.
    traits = {
        name: attribute
        for name, attribute in attributes_of(value).items()
        if isinstance(value, dict) or not _stores_entries(attribute, entries)
    }
    if isinstance(value, collections.OrderedDict) or is_row:
        traits["keys()"] = [key for key, _ in entries]
    if _is_sdk_object(value):
        traits = _drop_empty(traits)
    return Parts(Entries(entries), traits)


def _stores_entries(attribute: Any, entries: list[tuple[Any, Any]]) -> bool:
    """Check whether an attribute is the inner mapping in which an object keeps these entries."""
    if not (isinstance(attribute, Mapping) and len(attribute) == len(entries)):
        return False
    for stored, (_, item) in zip(attribute.values(), entries, strict=True):
        # A case-insensitive mapping keeps each value in a pair with its key.
        is_paired = type(stored) is tuple and len(stored) == 2 and stored[1] is item
        if not (stored is item or is_paired):
            return False
    return True


def _datetime_parts(value: Any) -> Parts:
    """Return a date or a time in ISO format, with its time zone's name as a trait if it has one."""
    zone = getattr(value, "tzinfo", None)
    zone_name = str(zone) if zone else ""
    return _parts_with_attributes(value, value.isoformat(), _drop_empty({"tzinfo": zone_name}))


def _parts_with_attributes(value: Any, contents: Any, traits: Mapping[str, Any]) -> Parts:
    """Return these contents and traits, with the object's `__dict__` as further traits."""
    return Parts(contents, {**getattr(value, "__dict__", {}), **traits})


def _bytes_parts(value: Any) -> Parts:
    """Return binary data as the text inside a bytes literal, with a memoryview's layout."""
    layout = {"format": value.format, "shape": value.shape} if type(value) is memoryview else {}
    escaped = repr(bytes(value))[2:-1]
    return _parts_with_attributes(value, escaped, layout)


def _is_code(value: Any) -> bool:
    """Check whether a value is a function, a method, a class or a module."""
    return inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value)


def _code_parts(value: Any) -> Parts:
    """Return the name of a function, a class or a module, and the object of a bound method."""
    name = getattr(value, "__qualname__", value.__name__)
    owner = getattr(value, "__self__", None)
    traits = {} if owner is None or inspect.ismodule(owner) else {"__self__": owner}
    # A name says nothing of a lambda's body, or of what a local function or class has captured.
    is_lambda_or_local = "<" in name
    return Parts(name, traits, is_opaque=is_lambda_or_local)


def _array_parts(value: Any) -> Parts:
    """Return the items of a numpy array or scalar, with its dtype, and its shape if it is empty."""
    items = value.tolist()
    traits: dict[str, Any] = {"dtype": str(value.dtype)}
    if 0 in value.shape:
        traits["shape"] = value.shape
    # Python has no type for a long double, so `tolist` returns such a scalar unchanged.
    contents = str(items) if type(items) is type(value) else items
    return Parts(contents, traits, type_name=type(value).__name__.removesuffix("_"))


def _table_parts(value: Any) -> Parts:
    """Return a pandas DataFrame or Series as CSV, with whatever CSV loses as traits.

    Those traits are the labels, the dtypes, the `attrs`, and the cells that may be of any type.
    """
    frame = value.to_frame() if value.ndim == 1 else value
    columns = [frame.index, *(column for _, column in frame.items())]
    traits = {
        "columns": list(frame.columns),
        "dtypes": [repr(column.dtype) for column in columns],
        "cells": [list(column) for column in columns if column.dtype.kind == "O"],
        "attrs": frame.attrs,
    }
    return Parts(value.to_csv(), _drop_empty(traits))


def _is_pydantic_url(value: Any) -> bool:
    """Check whether a value is a URL of pydantic's, by its methods and not by its class.

    pydantic 2.10 put classes of its own, such as `HttpUrl`, in place of pydantic-core's `Url`.
    """
    return _class_has("unicode_string", "query_params")(value)


def _content_parts(value: Any) -> Parts:
    """Return the role and the text of an SDK content object, with its other fields as traits."""
    role = getattr(value, "role", None)
    traits = {
        name: field
        for name, field in _non_default_fields(value).items()
        if name not in _IGNORED_CONTENT_FIELDS
    }
    if value.inner_content is not None:
        # A connector made this content, and each release notes other metadata about a reply.
        traits.pop("metadata", None)
    # Early releases have no items, and hold the text in the message itself. So a lone text item
    # must not count.
    items = list(traits.get("items", ()))
    if len(items) == 1 and descends_from(items[0], "TextContent"):
        del traits["items"]
    return Parts({"role": str(getattr(role, "value", role)), "text": str(value)}, traits)


def _sdk_object_parts(value: Any) -> Parts:
    """Return the Parts of an SDK object that is not content, less what differs between releases.

    A chat history is reduced to its messages, a FunctionResult to its value, and a kernel, a
    function or a service to its name, if it has one. Any other pydantic model keeps the fields that
    are not at their defaults. The remaining objects follow the copy protocol.
    """
    if hasattr(value, "messages"):
        return Parts(list(value.messages))
    if descends_from(value, "FunctionResult"):
        return Parts(value.value)
    # A kernel, a function or a service differs between the sides by design. Only its name counts.
    if hasattr(value, "plugins") or hasattr(value, "invoke") or hasattr(value, "ai_model_id"):
        names = ("fully_qualified_name", "ai_model_id")
        return Parts(None, _drop_empty({name: getattr(value, name, None) for name in names}))
    if _is_pydantic_model(value):
        return Parts(Entries(_non_default_fields(value).items()))
    return _copy_protocol_parts(value)


def _non_default_fields(model: Any) -> dict[str, Any]:
    """Return the fields of a pydantic model that differ from their defaults.

    The SDK's classes gain fields with each release, so a field at its default must not count.
    """
    defaults = vars(type(model).model_construct())

    def is_default(name: str, field: Any) -> Any:
        return name in defaults and type(field) is type(defaults[name]) and field == defaults[name]

    return {name: field for name, field in model if not is_default(name, field)}


def _is_pydantic_model(value: Any) -> bool:
    return hasattr(type(value), "__pydantic_fields_set__")


def _instance_of(*types: type) -> Callable[[Any], bool]:
    """Return a check for whether a value is an instance of one of these types."""
    return lambda value: isinstance(value, types)


def _class_has(*names: str) -> Callable[[Any], bool]:
    """Return a check for whether a value's class has all of these attributes."""
    return lambda value: all(hasattr(type(value), name) for name in names)


# Each rule is a check and a function that returns the parts. The first rule whose check passes is
# used, so the order matters.
_RULES: tuple[tuple[Callable[[Any], bool], Callable[[Any], Parts]], ...] = (
    (_instance_of(enum.Enum), lambda member: Parts(member.name, {"value": member.value})),
    (_instance_of(tuple, list), lambda items: Parts(list(items), attributes_of(items))),
    (_instance_of(set, frozenset), lambda items: Parts(Members(items), attributes_of(items))),
    (_instance_of(Mapping, sqlite3.Row), _mapping_parts),
    (_instance_of(bytes, bytearray, memoryview), _bytes_parts),
    (_instance_of(datetime.date, datetime.time), _datetime_parts),
    (
        _instance_of(*_TYPES_COMPARED_AS_TEXT),
        lambda value: _parts_with_attributes(value, str(value), {}),
    ),
    (_is_code, _code_parts),
    (is_content, _content_parts),
    (_is_sdk_object, _sdk_object_parts),
    (_is_pydantic_url, lambda url: Parts([str(url)], type_name="Url")),
    (_is_pydantic_model, _pydantic_model_parts),
    (_is_plain_dataclass, _dataclass_parts),
    (_class_has("to_csv", "dtypes"), _table_parts),
    (_class_has("tolist", "dtype", "shape"), _array_parts),
    (lambda _: True, _copy_protocol_parts),
)
