"""What a run did not see. Where plandiff knows that it is blind, the run says so."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from plandiff.cases.case import Run
from plandiff.cases.model_settings import TOOLS
from plandiff.cases.project import SIDES
from plandiff.compare.alignment import Pair
from plandiff.compare.differences import pair_inner_calls, pair_steps
from plandiff.compare.result import Unseen
from plandiff.trace import BlindSpot, Call, Trace, canonical

_MOST_OF_A_KIND = 10


def find_unseen(run: Run, old: Trace, modern: Trace) -> list[Unseen]:
    """The traces are those that were compared, so that what a rule ignores is no blind spot."""
    is_synchronised = _hints_at(old, "order") or _hints_at(modern, "order")
    # Without it, only what one side orders and the other does not can be worth a word.
    is_concurrent = is_synchronised or not all(map(_is_sequential, (old, modern)))
    steps = pair_steps(old, modern) if is_concurrent else []
    order = [*_unchecked_order(old.steps, modern.steps, steps, is_synchronised)]
    unseen = []
    for side, trace in zip(SIDES, (old, modern), strict=True):
        spots = [spot for spot in trace.blind_spots if spot.detail]
        spots += _opaque_values(trace) if _hints_at(trace, "value") else ()
        spots += _after_the_stop(run, trace, old.status == modern.status == "timeout")
        spots += _tools_not_called(trace)
        spots += _the_models_choice(trace) if side == "modern" else _unread_writes(run, trace)
        spots += _requests_in_another_order(old, modern) if side == "modern" else ()
        spots += order if side == "modern" else ()
        unseen += [Unseen(side=side, kind=kind, detail=detail) for kind, detail in _capped(spots)]
    return unseen


def _hints_at(trace: Trace, kind: str) -> bool:
    return any(spot.kind == kind for spot in trace.blind_spots)


def _capped(spots: Sequence[BlindSpot]) -> Iterator[tuple[str, str]]:
    for kind in dict.fromkeys(spot.kind for spot in spots):
        details = list(dict.fromkeys(spot.detail for spot in spots if spot.kind == kind))
        yield from ((kind, detail) for detail in details[:_MOST_OF_A_KIND])
        if more := len(details[_MOST_OF_A_KIND:]):
            yield kind, f"and {more:,} more of this kind"


def _after_the_stop(run: Run, trace: Trace, are_both_stopped: bool) -> Iterator[BlindSpot]:
    if are_both_stopped:
        detail = f"was stopped by `{trace.limit_met}`; what it would have done next is not compared"
        yield BlindSpot(kind="stopped", detail=detail)
    if trace.was_cut_short and (run.memory or run.old.observe or run.modern.observe):
        yield BlindSpot(kind="state", detail="died before its memory and `observe` could be read")


def _tools_not_called(trace: Trace) -> Iterator[BlindSpot]:
    offering = [r for r in trace.all_requests() if any(map(r.settings.get, TOOLS))]
    if offering and not any(request.called_a_tool for request in offering):
        detail = "offered the model tools, and none was called; script `calls` in `model.replies`"
        yield BlindSpot(kind="tools", detail=detail)


def _the_models_choice(trace: Trace) -> Iterator[BlindSpot]:
    if trace.planning:
        detail = "asked the model otherwise than the planner, so a real one may choose other calls"
        if any(request.is_planned and request.called_a_tool for request in trace.planning):
            detail += "; measure that with --endpoint URL --samples N"
        yield BlindSpot(kind="choice", detail=detail)


def _unread_writes(run: Run, trace: Trace) -> Iterator[BlindSpot]:
    """A plan keeps a body's context to itself, but a driver can look into it."""
    calls = list(trace.walk()) if run.old.flow else []
    for index, call in enumerate(calls):
        for name in call.wrote:
            if not any(name in map(str.lower, c.received or ()) for c in calls[index + 1 :]):
                detail = (
                    f"{call.function} wrote `{name}` into its context, and no later call read it"
                )
                yield BlindSpot(kind="context", detail=detail)


def _requests_in_another_order(old: Trace, modern: Trace) -> Iterator[BlindSpot]:
    """Of those that were let off as concurrent."""
    was, now = ([canonical(s.request) for s in t.all_http()] for t in (old, modern))
    is_concurrent = any(sent.is_concurrent for t in (old, modern) for sent in t.all_http())
    if was != now and sorted(was) == sorted(now) and is_concurrent:
        yield BlindSpot(
            kind="order", detail="sent its requests in another order, from several tasks"
        )


def _opaque_values(trace: Trace) -> Iterator[BlindSpot]:
    holders: list[tuple[str, Any]] = [
        (call.function, [call.received, call.value, call.error and call.error.traits])
        for call in trace.walk()
    ]
    holders += [("the result", [trace.returned, trace.error and trace.error.traits])]
    holders += [(f"`{name}`", effect) for name, effect in (trace.effects or {}).items()]
    for place, value in holders:
        for name in _opaque_types(value):
            what = "part of a large value" if name == "digest" else f"a `{name}`"
            yield BlindSpot(kind="value", detail=f"{what} in {place} could not be looked into")


def _opaque_types(encoded: Any) -> Iterator[str]:
    if isinstance(encoded, dict):
        if "$type" in encoded and encoded.get("$opaque") is True:
            yield encoded["$type"]
        encoded = list(encoded.values())
    for inner in encoded if isinstance(encoded, list) else ():
        yield from _opaque_types(inner)


def _is_sequential(trace: Trace) -> bool:
    levels = [trace.steps, *(call.calls for call in trace.walk())]
    return all(_follows(b, a) for calls in levels for a, b in pairwise(calls))


def _follows(later: Call, earlier: Call) -> bool:
    return any(call.number in later.after for call in earlier.walk())


def _unchecked_order(
    olds: Sequence[Call], moderns: Sequence[Call], pairs: Sequence[Pair], is_synchronised: bool
) -> Iterator[BlindSpot]:
    """Calls that changed places and were let off as concurrent, though their order may be meant."""
    matched = sorted((i, j) for i, j in pairs if i is not None and j is not None)
    for (i, j), (k, m) in pairwise(matched):
        was_ordered, is_ordered = _follows(olds[k], olds[i]), _follows(moderns[j], moderns[m])
        reason = ""
        if was_ordered and not _follows(moderns[m], moderns[j]):
            reason = "may overlap or change places, where the old side runs them in turn"
        elif m < j and (is_ordered or is_synchronised):
            reason = "ran in the other order, and the code may be what orders them"
        if reason:
            detail = f"{olds[i].function} and {olds[k].function} {reason}"
            yield BlindSpot(kind="order", detail=detail)
    for i, j in matched:
        inner = pair_inner_calls(olds[i], moderns[j])
        yield from _unchecked_order(olds[i].calls, moderns[j].calls, inner, is_synchronised)
