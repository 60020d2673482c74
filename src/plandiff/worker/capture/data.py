"""Decide which of the program's values a case can hold."""

import copy
import math
from collections.abc import Mapping
from typing import Any

from . import log

_MAX_DEPTH = 20


def split_plain(values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """Return copies of the values that YAML gives back unchanged, and the type names of the rest.

    All the values are also reported to the host, which looks for secrets in them.
    """
    plain = {name: copy.deepcopy(value) for name, value in values.items() if _is_plain(value)}
    log.report_values(dict(values))
    other_types = {
        name: type(value).__name__ for name, value in values.items() if name not in plain
    }
    return plain, other_types


def _is_plain(value: Any, depth: int = 0) -> bool:
    """Check whether a value would come back unchanged from being written as YAML."""
    # Exact types are compared, since an enum that is also a str would come back as something else.
    value_type = type(value)
    if depth > _MAX_DEPTH:
        return False
    if value_type is dict:
        return all(type(key) is str and _is_plain(item, depth + 1) for key, item in value.items())
    if value_type is list:
        return all(_is_plain(item, depth + 1) for item in value)
    if value_type is float:
        return math.isfinite(value)
    return value_type in (str, int, bool, type(None))
