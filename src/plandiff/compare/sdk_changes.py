"""The evidence that one piece of the user's code got two answers from the SDK."""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any

from plandiff.compare.differences import Difference
from plandiff.compare.evidence import Evidence, calls_of
from plandiff.compare.provenance import shows_in
from plandiff.compare.values import changes
from plandiff.trace import Call, Finding, Trace, canonical, same
from plandiff.worker.wire import Failure


def raised_by_sdk(
    evidence: Evidence, old: Failure | None, modern: Failure | None
) -> Finding | None:
    """The errors are those of the same code on each side."""
    sides = (evidence.modern, modern, evidence.old), (evidence.old, old, evidence.modern)
    for trace, failure, other in sides:
        if failure and failure.sdk_call and trace.sdk != other.sdk:
            return "sdk-changed", (
                f"`{failure.sdk_call}` raises {failure.type} on {trace.sdk}, and not on "
                f"{other.sdk}, for the same code"
            )
    return None


def answered_otherwise(evidence: Evidence, difference: Difference) -> Finding | None:
    old, modern = evidence.old.sdk, evidence.modern.sdk
    found = list(_other_answers(evidence)) if old != modern else []
    shown = (name for name, was, now in found if _shows_in_part(difference, was, now))
    # The SDK's objects differ in ways that no code looks at, but a plain answer is all there is.
    plain = (name for name, was, now in found if '"$type"' not in canonical([was, now]))
    if name := next(shown, None) or next(plain, None):
        return "sdk-changed", f"`{name}` answers the same code otherwise on {modern} than on {old}"
    return None


def _other_answers(evidence: Evidence) -> Iterator[tuple[str, Any, Any]]:
    # By the method's own name, since it may have moved to a base class.
    olds: defaultdict[str, deque[Any]] = defaultdict(deque)
    for name, was in evidence.old.answers:
        olds[name.rpartition(".")[2]].append(was)
    for name, now in evidence.modern.answers:
        if (waiting := olds[name.rpartition(".")[2]]) and not same(was := waiting.popleft(), now):
            yield name, was, now


def _shows_in_part(difference: Difference, was: Any, now: Any) -> bool:
    parts = [(left, right) for _, left, right in changes(was, now)]
    return any(shows_in(difference, *pair) for pair in [(was, now), *parts])


def has_one_body(evidence: Evidence, function: str) -> bool:
    run, plugin = evidence.run, function.partition("-")[0]
    if run.old_ref or run.is_program:
        # Each side may have any code behind the same name.
        return False
    if plugin in run.old.plugins or plugin in run.modern.plugins:
        return run.old.plugins.get(plugin) == run.modern.plugins.get(plugin)
    return (run.old.flow, run.old.kernel) == (run.modern.flow, run.modern.kernel)


def own_errors(*owners: Trace | Call) -> list[Failure | None]:
    """Those that the user's code met by itself, and that no call of its handed up."""
    return [
        owner.error
        if owner.error and owner.error.traceback and not any(c.error for c in calls_of(owner)[-1:])
        else None
        for owner in owners
    ]
