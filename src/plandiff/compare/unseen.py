"""This module lists a run's blind spots: what plandiff knows that it did not compare.

The worker notes some blind spots as it traces, and the others are worked out here from the traces.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from plandiff.cases.case import Run
from plandiff.cases.model_settings import TOOL_KEYS
from plandiff.cases.project import SIDES
from plandiff.compare.alignment import Pair
from plandiff.compare.differences import pair_inner_calls, pair_steps
from plandiff.compare.result import Unseen
from plandiff.trace import BlindSpot, Call, Trace, canonical

_MOST_OF_A_KIND = 10


def find_unseen(run: Run, old: Trace, modern: Trace) -> list[Unseen]:
    """Return the blind spots of each side, without repeats and with a limit on each kind.

    Pass the traces with the `compare` rules applied, so that an ignored value is no blind spot.
    """
    is_synchronised = _has_blind_spot(old, "order") or _has_blind_spot(modern, "order")
    # If no code synchronises tasks and both sides ran their calls in turn, order was compared.
    is_concurrent = is_synchronised or not all(map(_is_sequential, (old, modern)))
    pairs = pair_steps(old, modern) if is_concurrent else []
    order_spots = list(_unchecked_order(old.steps, modern.steps, pairs, is_synchronised))
    unseen = []
    for side, trace in zip(SIDES, (old, modern), strict=True):
        spots = [spot for spot in trace.blind_spots if spot.detail]
        if _has_blind_spot(trace, "value"):
            spots += _opaque_values(trace)
        spots += _lost_to_early_stop(run, trace, old.status == modern.status == "timeout")
        spots += _tools_not_called(trace)
        if side == "modern":
            spots += _untested_model_choice(trace)
            spots += _planner_left_out(run, old, modern)
            spots += _requests_in_another_order(old, modern)
            spots += order_spots
        else:
            spots += _unread_writes(run, trace)
        unseen += [Unseen(side=side, kind=kind, detail=detail) for kind, detail in _capped(spots)]
    return unseen


def _has_blind_spot(trace: Trace, kind: str) -> bool:
    """Check whether the worker noted a blind spot of this kind, even as a hint with no detail."""
    return any(spot.kind == kind for spot in trace.blind_spots)


def _capped(spots: Sequence[BlindSpot]) -> Iterator[tuple[str, str]]:
    """Yield each distinct kind and detail, by kind, with a count of those past the limit."""
    for kind in dict.fromkeys(spot.kind for spot in spots):
        details = list(dict.fromkeys(spot.detail for spot in spots if spot.kind == kind))
        yield from ((kind, detail) for detail in details[:_MOST_OF_A_KIND])
        if more := len(details[_MOST_OF_A_KIND:]):
            yield kind, f"and {more:,} more of this kind"


def _lost_to_early_stop(run: Run, trace: Trace, are_both_stopped: bool) -> Iterator[BlindSpot]:
    """Yield a blind spot if both sides timed out, and one if this side's state died with it."""
    if are_both_stopped:
        detail = (
            f"was stopped by `{trace.limit_reached}`; what it would have done next is not compared"
        )
        yield BlindSpot(kind="stopped", detail=detail)
    if trace.was_cut_short and (run.memory or run.old.observe or run.modern.observe):
        yield BlindSpot(kind="state", detail="died before its memory and `observe` could be read")


def _tools_not_called(trace: Trace) -> Iterator[BlindSpot]:
    """Yield a blind spot if the side offered the model tools, and no tool was ever called."""
    offering = [r for r in trace.all_requests() if any(map(r.settings.get, TOOL_KEYS))]
    if offering and not any(request.called_a_tool for request in offering):
        detail = "offered the model tools, and none was called; script `calls` in `model.replies`"
        yield BlindSpot(kind="tools", detail=detail)


def _untested_model_choice(trace: Trace) -> Iterator[BlindSpot]:
    """Yield a blind spot if the side planned by requests that are shown but not compared."""
    if trace.planning:
        detail = "asked the model otherwise than the planner, so a real one may choose other calls"
        if any(request.is_planned and request.called_a_tool for request in trace.planning):
            detail += "; measure that with --endpoint URL --samples N"
        yield BlindSpot(kind="choice", detail=detail)


def _planner_left_out(run: Run, old: Trace, modern: Trace) -> Iterator[BlindSpot]:
    """Yield a blind spot if a program asked a planner on the old side, and no longer does."""
    has_planned = any(request.is_planned for request in old.planning)
    if run.kind.builds_own_kernel and has_planned and modern.steps and not modern.planning:
        detail = (
            "runs a fixed flow in the planner's place, so it cannot follow another goal or plan"
        )
        yield BlindSpot(kind="choice", detail=detail)


def _unread_writes(run: Run, trace: Trace) -> Iterator[BlindSpot]:
    """Yield a blind spot for each variable that a call wrote to its context and no later call read.

    This applies only if the old side runs a flow, which can look into a context. A plan keeps the
    context to itself.
    """
    if not run.old.flow:
        return
    calls = list(trace.walk())
    for index, call in enumerate(calls):
        for name in call.wrote:
            later_calls = calls[index + 1 :]
            if not any(name in map(str.lower, later.received or ()) for later in later_calls):
                detail = (
                    f"{call.function} wrote `{name}` into its context, and no later call read it"
                )
                yield BlindSpot(kind="context", detail=detail)


def _requests_in_another_order(old: Trace, modern: Trace) -> Iterator[BlindSpot]:
    """Yield a blind spot if the sides sent concurrent HTTP requests in a different order."""
    old_requests = [canonical(sent.request) for sent in old.all_http()]
    modern_requests = [canonical(sent.request) for sent in modern.all_http()]
    is_reordered = old_requests != modern_requests and sorted(old_requests) == sorted(
        modern_requests
    )
    if is_reordered and any(sent.is_concurrent for sent in (*old.all_http(), *modern.all_http())):
        yield BlindSpot(
            kind="order", detail="sent its requests in another order, from several tasks"
        )


def _opaque_values(trace: Trace) -> Iterator[BlindSpot]:
    """Yield a blind spot for each value in the trace whose contents could not be encoded."""
    places: list[tuple[str, Any]] = [
        (call.function, [call.received, call.value, call.error.traits if call.error else None])
        for call in trace.walk()
    ]
    places.append(("the result", [trace.returned, trace.error.traits if trace.error else None]))
    places += [(f"`{name}`", effect) for name, effect in (trace.effects or {}).items()]
    for place, value in places:
        for name in _opaque_types(value):
            what = "part of a large value" if name == "digest" else f"a `{name}`"
            yield BlindSpot(kind="value", detail=f"{what} in {place} could not be looked into")


def _opaque_types(encoded: Any) -> Iterator[str]:
    """Yield the type name of each opaque object in an encoded value, at any depth."""
    if isinstance(encoded, dict):
        if "$type" in encoded and encoded.get("$opaque") is True:
            yield encoded["$type"]
        encoded = list(encoded.values())
    if isinstance(encoded, list):
        for inner in encoded:
            yield from _opaque_types(inner)


def _is_sequential(trace: Trace) -> bool:
    """Check whether every call waited for the sibling before it, at every level of nesting."""
    levels = [trace.steps, *(call.calls for call in trace.walk())]
    return all(
        _waited_for(later, earlier) for calls in levels for earlier, later in pairwise(calls)
    )


def _waited_for(later: Call, earlier: Call) -> bool:
    """Check whether `later` waited for `earlier`, or for a call nested in `earlier`."""
    return any(call.number in later.after for call in earlier.walk())


def _unchecked_order(
    old: Sequence[Call], modern: Sequence[Call], pairs: Sequence[Pair], is_synchronised: bool
) -> Iterator[BlindSpot]:
    """Yield a blind spot for each two neighbouring calls whose order may matter but was let pass.

    The alignment allows concurrent calls in any order, though the code may rely on one.
    `is_synchronised` says that the worker saw the code order its tasks by means that it cannot
    follow. Nested calls are examined too.
    """
    matched = sorted((i, j) for i, j in pairs if i is not None and j is not None)
    # "First" and "second" go by the order on the old side.
    for (old_first, modern_first), (old_second, modern_second) in pairwise(matched):
        old_ran_in_turn = _waited_for(old[old_second], old[old_first])
        modern_ran_in_turn = _waited_for(modern[modern_second], modern[modern_first])
        modern_ran_in_reverse = _waited_for(modern[modern_first], modern[modern_second])
        if old_ran_in_turn and not modern_ran_in_turn:
            reason = "may overlap or change places, where the old side runs them in turn"
        elif modern_second < modern_first and (modern_ran_in_reverse or is_synchronised):
            reason = "ran in the other order, and the code may be what orders them"
        else:
            continue
        detail = f"{old[old_first].function} and {old[old_second].function} {reason}"
        yield BlindSpot(kind="order", detail=detail)
    for old_index, modern_index in matched:
        old_call, modern_call = old[old_index], modern[modern_index]
        inner = pair_inner_calls(old_call, modern_call)
        yield from _unchecked_order(old_call.calls, modern_call.calls, inner, is_synchronised)
