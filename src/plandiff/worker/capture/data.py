"""Which of the program's values a case can hold."""

import copy
import math
from collections.abc import Mapping
from typing import Any

from . import log

_DEEPEST = 20


def split_plain(values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """A copy of the values that YAML gives back unchanged, and the type of each of the rest."""
    plain = {name: copy.deepcopy(value) for name, value in values.items() if _is_plain(value)}
    log.show_values(dict(values))
    return plain, {k: type(value).__name__ for k, value in values.items() if k not in plain}


def _is_plain(value: Any, depth: int = 0) -> bool:
    # By exact type: an enum that is also a str would come back as something else.
    kind = type(value)
    if depth > _DEEPEST:
        return False
    if kind is dict:
        return all(type(k) is str and _is_plain(v, depth + 1) for k, v in value.items())
    if kind is list:
        return all(_is_plain(item, depth + 1) for item in value)
    return math.isfinite(value) if kind is float else kind in (str, int, bool, type(None))
