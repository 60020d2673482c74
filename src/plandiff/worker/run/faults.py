"""The errors that a case injects, and the calls at which each is due."""

import builtins
import pkgutil
from collections import Counter

from .. import wire
from ..tracing.failures import INJECTED_MARK


class Faults:
    def __init__(self, faults: list[wire.Fault]) -> None:
        self._faults = faults
        self._calls_seen: Counter[int] = Counter()
        for fault in faults:
            _exception_class(fault["error"])

    def due(self, function: str, *, is_nested: bool) -> list[wire.Fault]:
        """Count a call, and give the faults that it is to meet."""
        # Some releases find a plan's function in any case.
        due, names = [], (function.lower(), function.lower().partition("-")[2])
        for fault in self._faults:
            is_named = fault["function"].lower() in names
            if is_named and not (is_nested and fault["top_level_only"]):
                self._calls_seen[fault["index"]] += 1
                since_first = self._calls_seen[fault["index"]] - fault["first"]
                if since_first >= 0 and (fault["times"] is None or since_first < fault["times"]):
                    due.append(fault)
        return due


def new_exception(name: str, message: str) -> BaseException:
    """Build an exception that is marked as the case's own doing."""
    kind = _exception_class(name)
    try:
        error = kind(message)
    except TypeError:
        # Its constructor wants more than a message, as those of HTTP errors do.
        error = kind.__new__(kind, message)
    error.__dict__[INJECTED_MARK] = True
    return error


def _exception_class(name: str) -> type[BaseException]:
    found = pkgutil.resolve_name(name) if ":" in name or "." in name else getattr(builtins, name)
    if not (isinstance(found, type) and issubclass(found, BaseException)):
        raise TypeError(f"a fault can raise only an exception, and {name} is none")
    return found
