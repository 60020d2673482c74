"""This module finds the causes that lie in the user's own code, or in the SDK's answers to it.

A finding is the name of a cause with a sentence about this run. The rules in `causes.py` call these
functions.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any

from plandiff.compare.differences import Difference, value_changes
from plandiff.compare.evidence import (
    OUTCOME_FIELDS,
    Evidence,
    calls_of,
    is_explained_by_values,
    text_follows_from,
)
from plandiff.trace import Call, CauseAndDetail, Trace, canonical, same
from plandiff.worker.wire import Failure


def sdk_error_cause(
    evidence: Evidence, old: Failure | None, modern: Failure | None
) -> CauseAndDetail | None:
    """Return a (cause, sentence) pair if either error came from inside a call into the SDK.

    The cause is `sdk-changed`. Return None if neither did, or if both sides have the same release.
    The caller has to make sure that both sides ran the same code.
    """
    sides = (evidence.modern, modern, evidence.old), (evidence.old, old, evidence.modern)
    for trace, failure, other in sides:
        if failure and failure.sdk_call and trace.sdk != other.sdk:
            return "sdk-changed", (
                f"`{failure.sdk_call}` raises {failure.type} on {trace.sdk}, and not on "
                f"{other.sdk}, for the same code"
            )
    return None


def sdk_answer_cause(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Return a (cause, sentence) pair if a call into the SDK returned something else on each side.

    The cause is `sdk-changed`. An answer that shows up in the difference is preferred to plain data
    that merely differs. Return None if there is neither, or if both sides have the same release.
    """
    old_sdk, modern_sdk = evidence.old.sdk, evidence.modern.sdk
    if old_sdk == modern_sdk:
        return None
    answers = list(_differing_answers(evidence))
    visible = (name for name, old, modern in answers if _answer_explains(difference, old, modern))
    # The SDK's objects differ in ways that no code looks at, but any change to plain data counts.
    plain = (name for name, old, modern in answers if '"$type"' not in canonical([old, modern]))
    if name := next(visible, None) or next(plain, None):
        return "sdk-changed", (
            f"`{name}` answers the same code otherwise on {modern_sdk} than on {old_sdk}"
        )
    return None


def _differing_answers(evidence: Evidence) -> Iterator[tuple[str, Any, Any]]:
    """Yield the name, the old answer and the modern answer of each SDK call that differs."""
    # Calls are matched by the bare method name, since a method may have moved to a base class.
    old_by_method: defaultdict[str, deque[Any]] = defaultdict(deque)
    for name, old in evidence.old.answers:
        old_by_method[name.rpartition(".")[2]].append(old)
    for name, modern in evidence.modern.answers:
        if unmatched := old_by_method[name.rpartition(".")[2]]:
            old = unmatched.popleft()
            if not same(old, modern):
                yield name, old, modern


def _answer_explains(difference: Difference, old: Any, modern: Any) -> bool:
    """Check whether the two answers, or any differing parts of them, account for the difference."""
    parts = [(left, right) for _, left, right in value_changes(old, modern)]
    return any(is_explained_by_values(difference, *pair) for pair in [(old, modern), *parts])


def has_same_implementation(evidence: Evidence, function: str) -> bool:
    """Check whether both sides are known to run the same source code for this function."""
    run, plugin = evidence.run, function.partition("-")[0]
    if run.old_ref or run.kind.builds_own_kernel:
        # Each side may have any code behind the same name.
        return False
    if plugin in run.old.plugins or plugin in run.modern.plugins:
        return run.old.plugins.get(plugin) == run.modern.plugins.get(plugin)
    return (run.old.flow, run.old.kernel) == (run.modern.flow, run.modern.kernel)


def errors_raised_directly(*owners: Trace | Call) -> list[Failure | None]:
    """Return each trace's or call's error if its own code raised it, and None in its place if not.

    An error does not count if it never left the SDK, or if the last call inside failed too.
    """
    errors: list[Failure | None] = []
    for owner in owners:
        calls = calls_of(owner)
        last_call_failed = bool(calls and calls[-1].error)
        if owner.error and owner.error.has_own_frames and not last_call_failed:
            errors.append(owner.error)
        else:
            errors.append(None)
    return errors


def describe_load_failure(evidence: Evidence) -> str:
    """Return a sentence that says why the modern side could not load the user's code."""
    error = evidence.modern.error
    if evidence.run.kind.builds_own_kernel and error and error.sdk_call.startswith("import "):
        if evidence.modern.has_changed_code:
            return f"an import of the old SDK is left. On {evidence.modern.sdk}: {error.message}"
        return f"the program is not ported yet. On {evidence.modern.sdk}: {error.message}"
    return f"the modern side could not load the code: {error}"


def program_failure_cause(evidence: Evidence) -> CauseAndDetail | None:
    """Return a (cause, sentence) pair if an exception ended the program on one side only.

    The cause is `program-failed`. Return None otherwise, or if the exception is SystemExit.
    """
    for side, trace, other in (
        ("modern", evidence.modern, evidence.old),
        ("old", evidence.old, evidence.modern),
    ):
        error = trace.error
        if trace.status == "failed" and error and error.type != "SystemExit" and not other.error:
            source = f"`{error.sdk_call}` on {trace.sdk}" if error.sdk_call else "it"
            return "program-failed", f"the {side} program stopped, since {source} raised {error}"
    return None


def output_cause(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Return a (cause, sentence) pair if a program's output or ending differs, or else None.

    The cause is `knock-on`, with an empty sentence, if earlier differences account for this one.
    Otherwise it is `program-output`.
    """
    is_outcome = difference.is_run_level and difference.field in OUTCOME_FIELDS
    if not (evidence.run.kind.result_is_output and is_outcome):
        return None
    if not {evidence.old.status, evidence.modern.status} <= {"completed", "failed"}:
        return None
    has_earlier_cause = any(earlier.can_have_effects for earlier in evidence.earlier)
    if difference.field != "result":
        if has_earlier_cause:
            return "knock-on", ""
        return "program-output", "the calls agree, but the program ends otherwise"
    before_output = [earlier for earlier in evidence.earlier if earlier.field != "result"]
    if text_follows_from(evidence, before_output, difference):
        return "knock-on", ""
    output = difference.label or "the output"
    if before_output:
        return "program-output", f"{output} has a change that no earlier difference accounts for"
    return "program-output", f"the calls agree, but {output} does not"
