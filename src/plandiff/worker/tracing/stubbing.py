"""What capture, which records a stub, and a run, which plays it, have to agree on."""

import collections
import datetime
import decimal
import inspect
import pathlib
import uuid
import zoneinfo
from typing import Any

from . import values
from .tracer import Call

# The names that the `repr` of the standard library's values uses.
_STANDARD_NAMES = {
    "datetime": datetime,
    "zoneinfo": zoneinfo,
    "Decimal": decimal.Decimal,
    "UUID": uuid.UUID,
    "OrderedDict": collections.OrderedDict,
    "PosixPath": pathlib.Path,
}


def arguments_by_name(call: Call) -> dict[str, Any]:
    """Return a call's arguments as plain data, under the lower-case names that its port has."""
    given = {str(name).lower(): _plain(value) for name, value in dict.items(call.arguments)}
    if call.context and call.context.text_name and "input" in given:
        given[call.context.text_name.lower()] = given["input"]
    return given


def evaluate(expression: str, body: Any) -> Any:
    """Build a value from its `repr`, with the names of the module that a function's body is in."""
    return eval(expression, getattr(inspect.unwrap(body), "__globals__", {}) | _STANDARD_NAMES)


def _plain(value: Any) -> Any:
    encoded = values.Encoding(values.current.aliases).encode(value)
    return values.text(str(value)) if "'$type'" in repr(encoded) else encoded
