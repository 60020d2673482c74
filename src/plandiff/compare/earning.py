"""A pass has to be earned: two sides that are broken alike have not passed."""

from collections.abc import Iterator

from plandiff.cases.case import Run
from plandiff.compare.differences import pair_inner_calls, pair_steps
from plandiff.trace import Call, Trace


def failed_steps(trace: Trace) -> list[int]:
    return [n for n, step in enumerate(trace.steps, 1) if any(call.error for call in step.walk())]


def stop_advice(trace: Trace) -> str:
    """Never an `expect`, which would pass the run whatever follows the stop."""
    return f"Raise `{trace.limit_met}`, or stub what does not end, so that the rest is compared"


def why_unearned(run: Run, old: Trace, modern: Trace, *, agree: bool) -> str | None:
    """What keeps a run from passing though no difference does, unless the case expects it."""
    expect = run.expect
    opening = "the sides agree, but" if agree else "apart from what is accepted,"
    reasons = []
    needed: dict[str, object] = {}
    if "completed" not in (old.status, modern.status) and expect.status is None:
        is_alike = old.status == modern.status
        ending = f"both ended as {old.status}" if is_alike else "neither side completed"
        reasons.append(ending + (f" ({old.error})" if old.error else ""))
        needed["status"] = old.status
    # A program may well fetch something, and never get as far as its kernel.
    is_idle = not any(
        t.steps or t.requests or (t.http and not run.is_program) for t in (old, modern)
    )
    if old.status == "completed" and is_idle and expect.steps is None:
        reasons.append("neither made a call" if run.is_program else "neither ran a step")
        needed["steps"] = 0
    if expect.failed_steps is None and (call := next(_shared_failures(old, modern), None)):
        reasons.append(f"{call.function} failed on both ({call.error})")
        needed["failed_steps"] = failed_steps(old)
    if not reasons:
        return None
    keys = ", ".join(f"{key}: {value}" for key, value in needed.items())
    advice = f"If that is intended, add\nexpect: {{{keys}}}"
    if old.status == "timeout":
        advice = stop_advice(old)
    return f"{opening} {', and '.join(reasons)}. {advice}"


def _shared_failures(old: Trace, modern: Trace) -> Iterator[Call]:
    """The calls that failed on both sides by no doing of the case's."""
    if not any(call.error for call in old.walk()):
        return
    # The step that a side ended on is covered by its status.
    old_end, modern_end = (len(t.steps) - (t.status != "completed") for t in (old, modern))
    # And so are the earlier tries of a loop that only the old side was stopped in.
    is_looping = old.status == "timeout" != modern.status and old.steps and old.steps[-1].error
    for i, j in pair_steps(old, modern):
        if i is not None and j is not None and i < old_end and j < modern_end:
            step = old.steps[i]
            if not (is_looping and _attempt(step) == _attempt(old.steps[-1])):
                yield from _failed_on_both(step, modern.steps[j])


def _attempt(call: Call) -> tuple[str, str]:
    return call.function, str(call.error)


def _failed_on_both(old: Call, modern: Call) -> Iterator[Call]:
    if old.error and modern.error and not old.error.injected:
        yield old
    for i, j in pair_inner_calls(old, modern):
        if i is not None and j is not None:
            yield from _failed_on_both(old.calls[i], modern.calls[j])
