"""Decide which calls meet the faults that a case injects, and build the faults' exceptions."""

import builtins
import pkgutil
from collections import Counter

from .. import wire
from ..tracing.failures import INJECTED_MARK


class Faults:
    """A Faults object counts a run's calls, to tell when each of the case's faults is due."""

    def __init__(self, faults: list[wire.Fault]) -> None:
        self._faults = faults
        self._calls_seen: Counter[int] = Counter()
        # A fault that names no exception class should fail now, while the run is loading.
        for fault in faults:
            _exception_class(fault["error"])

    def count_call(self, function: str, *, is_nested: bool) -> list[wire.Fault]:
        """Count a call of `function`, and return the faults that are due at this call."""
        # Some releases look up a plan's function without regard to letter case.
        full_name = function.lower()
        name_without_plugin = full_name.partition("-")[2]
        due = []
        for fault in self._faults:
            if fault["function"].lower() not in (full_name, name_without_plugin):
                continue
            if is_nested and fault["top_level_only"]:
                continue
            self._calls_seen[fault["index"]] += 1
            since_first = self._calls_seen[fault["index"]] - fault["first"]
            if since_first >= 0 and (fault["times"] is None or since_first < fault["times"]):
                due.append(fault)
        return due


def new_exception(name: str, message: str) -> BaseException:
    """Return an instance of the exception class called `name`, marked as injected by the case."""
    error_class = _exception_class(name)
    try:
        error = error_class(message)
    except TypeError:
        # The class's constructor needs more than a message, as those of HTTP errors do.
        error = error_class.__new__(error_class, message)
    error.__dict__[INJECTED_MARK] = True
    return error


def _exception_class(name: str) -> type[BaseException]:
    """Return the class that a built-in or qualified name stands for.

    Raise TypeError if the name stands for something other than an exception class.
    """
    found = pkgutil.resolve_name(name) if ":" in name or "." in name else getattr(builtins, name)
    if not (isinstance(found, type) and issubclass(found, BaseException)):
        raise TypeError(
            f"a fault can raise only an exception, and {name} is not an exception class. "
            "Name one such as TimeoutError, or your own as module:Class"
        )
    return found
