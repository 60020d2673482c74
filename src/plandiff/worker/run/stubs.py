"""What a stubbed function does in place of running its body."""

import copy
import os
import sys
from collections import Counter
from collections.abc import Mapping
from typing import Any

from .. import wire
from ..placeholders import MARK_START
from ..sdk.adapter import sdk
from ..tracing import stubbing
from ..tracing.tracer import Call
from .faults import new_exception


class Stubs:
    def __init__(self, entries: Mapping[str, list[wire.StubCall]]) -> None:
        self._entries = entries
        self._uses: Counter[int] = Counter()

    def entry_for(self, call: Call) -> wire.StubCall | None:
        """Return the entry for a call's arguments. Those for the same arguments take turns."""
        if call.name not in self._entries:
            return None
        given = stubbing.arguments_by_name(call)
        fitting = [e for e in self._entries[call.name] if _fits(e.get("arguments", {}), given)]
        if not fitting:
            message = f"the stub of {call.name} has no entry for these arguments"
            return {"raises": {"type": "LookupError", "message": message}}
        entry = next((entry for entry in fitting if not self._uses[id(entry)]), fitting[-1])
        self._uses[id(entry)] += 1
        return entry


def value_of(entry: wire.StubCall, call: Call) -> Any:
    if expression := entry.get("expression"):
        return stubbing.evaluate(expression, sdk().body_of(call.function))
    # A copy, since the caller may change what it gets.
    return copy.deepcopy(entry.get("returns"))


def act(entry: wire.StubCall, call: Call) -> None:
    """Do all that the function did besides returning."""
    sys.stdout.write(entry.get("prints", ""))
    for path, text in entry.get("files", {}).items():
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        with open(path, "w", encoding="utf-8", newline="") as file:
            file.write(text)
    for name, value in entry.get("wrote", {}).items():
        call.write(name, copy.deepcopy(value))
    if raised := entry.get("raises"):
        raise new_exception(raised["type"], raised.get("message", ""))


def _fits(recorded: Mapping[str, Any], given: Mapping[str, Any]) -> bool:
    """Compare the arguments that both have. An SDK may leave out one that is at its default."""
    for name, was in recorded.items():
        now = given.get(name.lower(), was)
        # A secret has been taken out of the case, and the code may still have the real one.
        if was != now and str(was) != str(now) and MARK_START not in str(was):
            return False
    return True
