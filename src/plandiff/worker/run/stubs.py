"""Play back what a stubbed function does, in place of running its body."""

import copy
import os
import sys
from collections import Counter
from collections.abc import Mapping
from typing import Any

from .. import wire
from ..placeholders import REDACTION_MARK_START
from ..sdk.adapter import sdk
from ..tracing import stubbing
from ..tracing.tracer import Call
from .faults import new_exception


class Stubs:
    """A Stubs object holds a case's stub entries by function, and counts the uses of each."""

    def __init__(self, entries: Mapping[str, list[wire.StubCall]]) -> None:
        self._entries = entries
        self._uses: Counter[int] = Counter()

    def entry_for(self, call: Call) -> wire.StubCall | None:
        """Return the entry that matches a call's arguments, or None if its function has no stub.

        Entries that match are used in turn, and the last one then repeats. If none matches, the
        result is an entry that raises LookupError.
        """
        if call.name not in self._entries:
            return None
        arguments = stubbing.arguments_by_name(call)
        matching = [
            entry
            for entry in self._entries[call.name]
            if _arguments_match(entry.get("arguments", {}), arguments)
        ]
        if not matching:
            message = f"the stub of {call.name} has no entry for these arguments"
            return {"raises": {"type": "LookupError", "message": message}}
        unused = (entry for entry in matching if not self._uses[id(entry)])
        entry = next(unused, matching[-1])
        self._uses[id(entry)] += 1
        return entry


def return_value(entry: wire.StubCall, call: Call) -> Any:
    """Return the value that a stub entry gives: its evaluated `expression`, or its `returns`."""
    if expression := entry.get("expression"):
        return stubbing.evaluate(expression, sdk().body_of(call.function))
    # The value is copied, since the caller may change what it gets.
    return copy.deepcopy(entry.get("returns"))


def play_side_effects(entry: wire.StubCall, call: Call) -> None:
    """Print, write files and set arguments as a stub entry says, then raise its error, if any."""
    sys.stdout.write(entry.get("prints", ""))
    for path, text in entry.get("files", {}).items():
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        with open(path, "w", encoding="utf-8", newline="") as file:
            file.write(text)
    for name, value in entry.get("wrote", {}).items():
        call.write(name, copy.deepcopy(value))
    if raised := entry.get("raises"):
        raise new_exception(raised["type"], raised.get("message", ""))


def _arguments_match(recorded: Mapping[str, Any], arguments: Mapping[str, Any]) -> bool:
    """Check whether a call's arguments match those that a stub entry has recorded.

    Only the arguments that both have are compared, since an SDK may leave out one at its default.
    """
    for name, expected in recorded.items():
        actual = arguments.get(name.lower(), expected)
        # A secret has been taken out of the case, and the code may still have the real one.
        if (
            expected != actual
            and str(expected) != str(actual)
            and REDACTION_MARK_START not in str(expected)
        ):
            return False
    return True
