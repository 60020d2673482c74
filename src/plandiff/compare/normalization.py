"""This module normalizes two traces where the old and the modern style differ by design.

It does three jobs, and changes no trace in place. It restates calls that used an SKContext (the
text variables of the earliest SDKs) in terms of parameters. It sets aside the rounds of tool calls
that take a planner's place. And it marks a program that failed on an import as not loaded.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from plandiff.cases.model_settings import tools_of
from plandiff.compare.alignment import Pair
from plandiff.compare.differences import pair_inner_calls, pair_steps
from plandiff.trace import Call, Request, Trace, same
from plandiff.worker.wire import CONTEXT_FAILURE, ContextUse, Failure

# An ImportError ends with the path of the module that lacks the name, which is in our cache.
_MODULE_PATH_SUFFIX = re.compile(r"(?<=') \(.*\)$")


def normalize_styles(old: Trace, modern: Trace) -> tuple[Trace, Trace]:
    """Return copies of the traces in which the old calls read like modern calls.

    The traces are returned as they are, unless an old step used a context or gave an object to a
    prompt, or the modern side is on a successor.
    """
    used_a_context = any(step.context for step in old.steps)
    if not (used_a_context or modern.successor or any(c.received_texts for c in old.walk())):
        return old, modern
    old_functions = {call.function for call in old.walk()}
    if used_a_context and any("-" not in name for name in old_functions):
        modern = modern.model_copy(
            update={"steps": _with_old_prompt_names(modern.steps, old_functions)}
        )
    old_steps, modern_steps = _normalize_calls(old.steps, modern.steps, pair_steps(old, modern))
    update = {"steps": old_steps, "error": _propagated_error(old.error, old.steps, old_steps)}
    return old.model_copy(update=update), modern.model_copy(update={"steps": modern_steps})


def _with_old_prompt_names(calls: Sequence[Call], old_functions: set[str]) -> list[Call]:
    """Return copies of modern calls in which each prompt has the name that the old side used.

    An old prompt could lack a plugin or a name. The modern SDK needs both, and any will do.
    """

    def old_name(call: Call) -> str:
        """Return the old side's name for a prompt, or else the call's own name."""
        if call.requests:
            for name in (call.function, call.function.partition("-")[2], "prompt"):
                if name in old_functions:
                    return name
        return call.function

    return [
        call.model_copy(
            update={
                "function": old_name(call),
                "calls": _with_old_prompt_names(call.calls, old_functions),
            }
        )
        for call in calls
    ]


def _normalize_calls(
    old: Sequence[Call], modern: Sequence[Call], pairs: list[Pair]
) -> tuple[list[Call], list[Call]]:
    """Return both lists with each pair of calls normalized. An unpaired call stays as it is."""
    old_calls, modern_calls = list(old), list(modern)
    for i, j in pairs:
        if i is not None and j is not None:
            old_calls[i], modern_calls[j] = _normalize_call(old[i], modern[j])
    return old_calls, modern_calls


def _normalize_call(old: Call, modern: Call) -> tuple[Call, Call]:
    """Return copies of two paired calls, with arguments, errors and values in the same terms."""
    old_copy, modern_copy = old.model_copy(), modern.model_copy()
    old_copy.calls, modern_copy.calls = _normalize_calls(
        old.calls, modern.calls, pair_inner_calls(old, modern)
    )
    old_copy.error = _propagated_error(old.error, old.calls, old_copy.calls)
    if modern.is_turn:
        # A turn has only its requests to show for a prompt's arguments and its value.
        modern_copy.received, modern_copy.value = old.received, old.value
        return old_copy, modern_copy
    if old.received and modern.received:
        # A prompt shows an object as its text, so a port may as well pass that text.
        texts = old.received_texts.items()
        as_passed = {name: text for name, text in texts if modern.received.get(name) == text}
        old_copy.received = old.received | as_passed
    if old.context is None:
        return old_copy, modern_copy
    if old.received is not None and modern.received is not None:
        old_copy.received, modern_copy.received = _comparable_arguments(old, modern, old.context)
    if old.error and modern.error:
        if old.error.type == CONTEXT_FAILURE:
            # The modern SDK has no way to fail without an exception, so any type will do.
            old_copy.error = replace(old.error, type=modern.error.type)
        elif modern.received is None and _both_lack_same_argument(old, old.context, modern.error):
            old_copy.error, old_copy.received = modern.error, None
    elif old.value is None and not old.error and same(old.text, modern.value):
        # A ported function may return the input that the old body left in its context.
        old_copy.value = modern.value
    return old_copy, modern_copy


def _propagated_error(
    error: Failure | None, calls: Sequence[Call], normalized: Sequence[Call]
) -> Any:
    """Return a caller's error, normalized like that of its last call if it only passes that on.

    `calls` are the caller's calls as they were traced, and `normalized` are their copies.
    """
    inner = calls[-1].error if calls else None
    if not (error and inner and (str(error) == str(inner) or error.sdk_wording)):
        return error
    is_changed = inner.type == CONTEXT_FAILURE or normalized[-1].error is not inner
    return normalized[-1].error if is_changed else error


def _both_lack_same_argument(old: Call, context: ContextUse, modern_error: Failure) -> bool:
    """Check whether the old call also lacked the parameter that the modern SDK said is required.

    Nothing validates a context, so an injected fault may strike before the old body finds out.
    """
    missing = re.search(r"parameter (\w+) is required", modern_error.message.lower())
    if not (missing and old.error):
        return False
    if old.error.injected and not context.has_run:
        return missing[1] not in old.given
    return str(old.error) == f"KeyError: '{missing[1]}'" and missing[1] in context.missed


def _comparable_arguments(
    old: Call, modern: Call, context: ContextUse
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the old and the modern arguments to compare, both under the modern names.

    An argument that the old body never asked for cannot have mattered to it, and is left out.
    """
    modern_received = dict(modern.received or {})
    read_from_arguments = modern_received.pop("arguments", {})
    modern_received |= read_from_arguments
    # A context holds its names in lower case, and calls the text parameter "input".
    modern_names = {name.lower(): name for name in modern_received}
    if context.text_name in modern_received and "input" not in modern_names:
        modern_names["input"] = modern_names.pop(context.text_name.lower())
    # A body that did not run might have read anything. A stubbed body never runs, so all that it
    # declares is compared.
    declared: set[str] = set()
    if old.stubbed:
        declared.update(context.declared)
        if context.text_name:
            declared.add("input")

    old_arguments = {}
    for name, value in (old.received or {}).items():
        if context.has_run or name in modern_names or name in declared:
            modern_name = modern_names.get(name, name)
            old_arguments[modern_name] = _as_typed_value(value, modern_received.get(modern_name))

    passed = {*modern.given, *read_from_arguments}
    modern_arguments = {}
    for name, value in modern_received.items():
        old_may_have_needed_it = name.lower() in context.missed or not context.has_run
        if name in old_arguments or (name in passed and old_may_have_needed_it):
            modern_arguments[name] = value
    return old_arguments, modern_arguments


def _as_typed_value(text: Any, typed: Any) -> Any:
    """Return `typed` if `text` only spells out that number or boolean, and `text` otherwise.

    A context holds only text, so "3" on the old side is as good as 3 on the modern side.
    """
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

    A round is one request to the model in a loop of tool calls. A prompt function that did nothing
    but hold such rounds is replaced by the calls inside it. The trace is returned as it is if it
    has `planning` already, or if the old side made such rounds too.
    """
    is_stepwise = any(r.kind != "embeddings" and not r.is_planned for r in old.planning)
    old_has_rounds = any(r.is_planned and not r.is_a_planners for r in old.all_requests())
    if modern.planning or old_has_rounds:
        return modern

    def is_a_round(request: Request) -> bool:
        """Check whether the request belongs to the tool loop that replaces the planner."""
        return request.is_planned or (is_stepwise and _involves_tools(request))

    planning = list(filter(is_a_round, modern.requests))
    requests = [request for request in modern.requests if not is_a_round(request)]
    old_functions = {call.function for call in old.walk()}
    steps = []
    for step in modern.steps:
        holds_rounds = step.requests and all(map(is_a_round, step.requests))
        if holds_rounds and step.function not in old_functions and not (step.http or step.error):
            planning += step.requests
            steps += step.calls
        else:
            steps.append(step)
    return modern.model_copy(update={"planning": planning, "requests": requests, "steps": steps})


def _involves_tools(request: Request) -> bool:
    """Check whether a request offers the model tools, or sends it the results of tools."""
    # At its limit on rounds, the SDK asks once more without tools, so results have to count too.
    messages = request.messages if isinstance(request.messages, list) else []
    has_results = any(isinstance(m, dict) and m.get("role") == "tool" for m in messages)
    return has_results or bool(tools_of(request.settings))


def with_failed_imports_marked(
    old_traces: Sequence[Trace], modern_traces: Sequence[Trace]
) -> tuple[list[Trace], list[Trace]]:
    """Return each side's traces, with those that ended on a failed import marked as not loaded.

    Nothing is marked if the first traces of both sides have the same error. Either way, the
    module's path is taken out of each such error's message.
    """
    old_traces, modern_traces = (
        [*map(_without_module_path, old_traces)],
        [*map(_without_module_path, modern_traces)],
    )
    if str(old_traces[0].error) == str(modern_traces[0].error):
        return old_traces, modern_traces

    def marked(trace: Trace) -> Trace:
        """Return the trace, as not loaded if it ended on a failed import."""
        if trace.ended_on_an_import and trace.error:
            return trace.model_copy(update={"loaded": False})
        return trace

    return [*map(marked, old_traces)], [*map(marked, modern_traces)]


def _without_module_path(trace: Trace) -> Trace:
    """Return the trace without the module's path in its error, if it ended on a failed import."""
    if not (trace.ended_on_an_import and trace.error):
        return trace
    error = replace(trace.error, message=_MODULE_PATH_SUFFIX.sub("", trace.error.message))
    return trace.model_copy(update={"error": error})
