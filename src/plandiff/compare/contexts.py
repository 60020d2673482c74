"""Lining up a body that took a context with its port, which has typed parameters."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from plandiff.compare.alignment import Pair
from plandiff.compare.differences import pair_inner_calls, pair_steps
from plandiff.trace import Call, Trace, same
from plandiff.worker.wire import CONTEXT_FAILURE, ContextUse, Failure


def line_up(old: Trace, modern: Trace) -> tuple[Trace, Trace]:
    """Copies, in which what the two styles merely put differently is put alike."""
    if not any(step.context for step in old.steps):
        return old, modern
    known = {call.function for call in old.walk()}
    if any("-" not in name for name in known):
        modern = modern.model_copy(update={"steps": _unnamed(modern.steps, known)})
    olds, moderns = _calls(old.steps, modern.steps, pair_steps(old, modern))
    update = {"steps": olds, "error": _handed_up(old.error, old.steps, olds)}
    return old.model_copy(update=update), modern.model_copy(update={"steps": moderns})


def _unnamed(calls: Sequence[Call], known: set[str]) -> list[Call]:
    """A prompt that had no plugin or no name has to be given them, and any will do."""

    def name_of(call: Call) -> str:
        choices = call.function, call.function.partition("-")[2], "prompt"
        return next((n for n in choices if n in known and call.requests), call.function)

    return [
        call.model_copy(update={"function": name_of(call), "calls": _unnamed(call.calls, known)})
        for call in calls
    ]


def _calls(
    old: Sequence[Call], modern: Sequence[Call], pairs: list[Pair]
) -> tuple[list[Call], list[Call]]:
    olds, moderns = list(old), list(modern)
    for i, j in pairs:
        if i is not None and j is not None:
            olds[i], moderns[j] = _call(old[i], modern[j])
    return olds, moderns


def _call(old: Call, modern: Call) -> tuple[Call, Call]:
    was, now = old.model_copy(), modern.model_copy()
    was.calls, now.calls = _calls(old.calls, modern.calls, pair_inner_calls(old, modern))
    was.error = _handed_up(old.error, old.calls, was.calls)
    if old.context is None:
        return was, now
    if old.received is not None and modern.received is not None:
        was.received, now.received = _received(old, modern, old.context)
    if old.error and modern.error:
        if old.error.type == CONTEXT_FAILURE:
            # The modern SDK has no way to fail without an exception, so any type will do.
            was.error = replace(old.error, type=modern.error.type)
        elif modern.received is None and _both_lack_one(old, old.context, modern.error):
            was.error, was.received = modern.error, None
    # A port may return the input which the old body left in its context.
    elif old.value is None and not old.error and same(old.text, modern.value):
        was.value = modern.value
    return was, now


def _handed_up(error: Failure | None, calls: Sequence[Call], lined: Sequence[Call]) -> Any:
    """An error that only passes on that of the last call goes by what became of that."""
    inner = calls[-1].error if calls else None
    if not (error and inner and (str(error) == str(inner) or error.sdk_wording)):
        return error
    is_changed = inner.type == CONTEXT_FAILURE or lined[-1].error is not inner
    return lined[-1].error if is_changed else error


def _both_lack_one(old: Call, use: ContextUse, modern: Failure) -> bool:
    """A context is never checked, so a fault may strike before the body finds out."""
    lacked = re.search(r"parameter (\w+) is required", modern.message.lower())
    if not (lacked and old.error):
        return False
    if old.error.injected and not use.has_run:
        return lacked[1] not in old.given
    return str(old.error) == f"KeyError: '{lacked[1]}'" and lacked[1] in use.missed


def _received(old: Call, modern: Call, use: ContextUse) -> tuple[dict[str, Any], dict[str, Any]]:
    """What the old body never asked for cannot have mattered to it, and is left out."""
    read, taken = old.received or {}, dict(modern.received or {})
    asked = taken.pop("arguments", {})
    taken |= asked
    spelt = {name.lower(): name for name in taken}
    if use.text_name in taken and "input" not in spelt:
        spelt["input"] = spelt.pop(use.text_name.lower())
    # A body that did not run might have read anything. Only a stub's is never seen to.
    declared = {*use.declared, *["input"] * bool(use.text_name)} if old.stubbed else ()
    was = {
        spelt.get(name, name): _parsed(value, taken.get(spelt.get(name, name)))
        for name, value in read.items()
        if use.has_run or name in spelt or name in declared
    }
    passed = {*modern.given, *asked}
    now = {
        name: value
        for name, value in taken.items()
        if name in was or (name in passed and (name.lower() in use.missed or not use.has_run))
    }
    return was, now


def _parsed(text: Any, typed: Any) -> Any:
    """The typed value, if that is all that the text says. A context holds only text."""
    if not isinstance(text, str) or not isinstance(typed, int | float):
        return text
    if isinstance(typed, bool):
        return typed if text.lower() == str(typed).lower() else text
    try:
        return typed if type(typed)(text) == typed else text
    except ValueError:
        return text
