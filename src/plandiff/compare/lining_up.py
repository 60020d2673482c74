"""Putting two traces in the same terms, where the old and the modern style differ by design."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from plandiff.cases.model_settings import tools_of
from plandiff.compare.alignment import Pair
from plandiff.compare.differences import pair_inner_calls, pair_steps
from plandiff.trace import Call, Request, Trace, same
from plandiff.worker.wire import CONTEXT_FAILURE, ContextUse, Failure

# Python names the file of the module that lacks a name, which is a place in our cache.
_MODULES_FILE = re.compile(r"(?<=') \(.*\)$")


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


def with_tool_rounds_set_aside(old: Trace, modern: Trace) -> Trace:
    """Return the modern trace with the tool rounds that replace a planner moved to `planning`.

    A prompt function that did nothing but hold such rounds is replaced by the calls inside it.
    """
    is_stepwise = any(r.kind != "embeddings" and not r.is_planned for r in old.planning)
    has_own_rounds = any(r.is_planned and not r.is_a_planners for r in old.all_requests())
    if modern.planning or has_own_rounds:
        return modern

    def is_a_round(request: Request) -> bool:
        return request.is_planned or (is_stepwise and _offers_or_reports(request))

    planning = list(filter(is_a_round, modern.requests))
    requests = [request for request in modern.requests if not is_a_round(request)]
    known, steps = {call.function for call in old.walk()}, []
    for step in modern.steps:
        holds_rounds = step.requests and all(map(is_a_round, step.requests))
        if holds_rounds and step.function not in known and not (step.http or step.error):
            planning += step.requests
            steps += step.calls
        else:
            steps.append(step)
    return modern.model_copy(update={"planning": planning, "requests": requests, "steps": steps})


def _offers_or_reports(request: Request) -> bool:
    # At its cap, the SDK asks once more without the tools.
    messages = request.messages if isinstance(request.messages, list) else []
    has_results = any(isinstance(m, dict) and m.get("role") == "tool" for m in messages)
    return has_results or bool(tools_of(request.settings))


def with_failed_imports_marked(
    olds: Sequence[Trace], moderns: Sequence[Trace]
) -> tuple[list[Trace], list[Trace]]:
    """Mark a program that ended on an import as not loaded, unless both sides ended alike."""
    olds, moderns = [*map(_without_module_path, olds)], [*map(_without_module_path, moderns)]
    if str(olds[0].error) == str(moderns[0].error):
        return olds, moderns

    def marked(trace: Trace) -> Trace:
        if trace.ended_on_an_import and trace.error:
            return trace.model_copy(update={"loaded": False})
        return trace

    return [*map(marked, olds)], [*map(marked, moderns)]


def _without_module_path(trace: Trace) -> Trace:
    if not (trace.ended_on_an_import and trace.error):
        return trace
    error = replace(trace.error, message=_MODULES_FILE.sub("", trace.error.message))
    return trace.model_copy(update={"error": error})
