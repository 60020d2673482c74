"""The causes that lie in the user's own code, or in the SDK's answers to it."""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any

from plandiff.compare.differences import Difference, changes
from plandiff.compare.evidence import OUTCOME, Evidence, calls_of, shows_in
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
    if run.old_ref or run.kind.builds_own_kernel:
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


def not_loaded(evidence: Evidence) -> str:
    error = evidence.modern.error
    if evidence.run.kind.builds_own_kernel and error and error.sdk_call.startswith("import "):
        return f"the program is not ported yet. On {evidence.modern.sdk}: {error.message}"
    return f"the modern side could not load the code: {error}"


def failure_cause(evidence: Evidence) -> Finding | None:
    """For a program that an exception ended on one side alone."""
    for side, trace, other in (
        ("modern", evidence.modern, evidence.old),
        ("old", evidence.old, evidence.modern),
    ):
        error = trace.error
        if trace.status == "failed" and error and error.type != "SystemExit" and not other.error:
            source = f"`{error.sdk_call}` on {trace.sdk}" if error.sdk_call else "it"
            return "program-failed", f"the {side} program stopped, since {source} raised {error}"
    return None


def output_cause(evidence: Evidence, difference: Difference) -> Finding | None:
    is_outcome = difference.is_the_runs_own and difference.field in OUTCOME
    if not (evidence.run.kind.result_is_output and is_outcome):
        return None
    if not {evidence.old.status, evidence.modern.status} <= {"completed", "failed"}:
        return None
    if any(not (d.is_the_runs_own and d.field == "result") for d in evidence.earlier):
        return "knock-on", ""
    if difference.field != "result":
        return "program-output", "the calls agree, but the program ends otherwise"
    return "program-output", f"the calls agree, but {difference.label or 'the output'} does not"
