"""This module holds the rules for stubs that capture and runs must share.

A stub stands in for a function's body. Capture records the stub, and a run plays it back.
"""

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

# The `repr` of the standard library's values uses these names.
_STANDARD_NAMES = {
    "datetime": datetime,
    "zoneinfo": zoneinfo,
    "Decimal": decimal.Decimal,
    "UUID": uuid.UUID,
    "OrderedDict": collections.OrderedDict,
    "PosixPath": pathlib.Path,
}


def arguments_by_name(call: Call) -> dict[str, Any]:
    """Return a call's arguments as plain data, by their names in lower case.

    A context's `input` is also listed under the function's own name for it, which is the name that
    the ported function has for that argument.
    """
    arguments = {
        str(name).lower(): _to_plain_data(value) for name, value in dict.items(call.arguments)
    }
    if call.context and call.context.text_name and "input" in arguments:
        arguments[call.context.text_name.lower()] = arguments["input"]
    return arguments


def evaluate(expression: str, body: Any) -> Any:
    """Evaluate a value's `repr`, with the global names of the module that defines `body`."""
    module_names = getattr(inspect.unwrap(body), "__globals__", {})
    return eval(expression, module_names | _STANDARD_NAMES)


def _to_plain_data(value: Any) -> Any:
    """Return a value as JSON data if it has only JSON's own types, and otherwise as its text."""
    encoded = values.Encoding(values.current.aliases).encode(value)
    has_other_types = "'$type'" in repr(encoded)
    return values.text(str(value)) if has_other_types else encoded
