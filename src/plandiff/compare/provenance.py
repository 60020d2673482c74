"""Whether a difference follows from an earlier one, going by where its value came from."""

import re
from collections.abc import Iterator
from typing import Any

from plandiff.compare.differences import EFFECTS, Difference
from plandiff.compare.evidence import Evidence
from plandiff.trace import Finding, canonical, same


def knock_on(evidence: Evidence, difference: Difference) -> Finding | None:
    if difference.field == "call":
        lacking = evidence.modern if difference.old_step else evidence.old
        follows = bool(evidence.earlier) and lacking.status != "completed"
    else:
        follows = any(_leads_to(evidence, earlier, difference) for earlier in evidence.earlier)
    return ("knock-on", "") if follows else None


def _leads_to(evidence: Evidence, earlier: Difference, later: Difference) -> bool:
    if earlier.is_the_runs_own:
        # What the model is asked, and how the run ends, bear on all that comes after.
        return (
            earlier.field in ("messages", "http", "status", "error")
            and earlier.field != later.field
        )
    if later.field == "http":
        return earlier.field == "value" and _carries(evidence, earlier, later)
    if later.field in EFFECTS:
        # A body that ran with other arguments, or did not run to its end, leaves other things.
        return earlier.field in ("call", "received", "error") or _carries(evidence, earlier, later)
    # The plan or the flow sees only what its steps hand back.
    if earlier.nesting or earlier.field not in ("call", "value", "error"):
        return False
    run = evidence.run
    if later.is_the_runs_own and not (later.field == "result" and evidence.hand_written):
        return True
    # One piece of code does something else only because it was handed something else.
    return run.has_one_flow or _carries(evidence, earlier, later)


def _carries(evidence: Evidence, earlier: Difference, later: Difference) -> bool:
    """Whether `later` is, on each side, what the earlier call handed back there."""
    if later.field == "result" and _are_the_last_steps(evidence):
        return True
    if earlier.field != "value" or _is_written_in_the_plan(evidence, later):
        return False
    old, modern = evidence.calls(earlier)
    assert old is not None and modern is not None
    sources = (earlier.old, earlier.modern), (old.value, modern.value), (old.text, modern.text)
    return any(shows_in(later, was, now) for was, now in sources)


def shows_in(later: Difference, was: Any, now: Any) -> bool:
    """Whether it has these two values, or texts that differ in just these."""
    texts = map(_text, (was, now, later.old, later.modern))
    return (same(was, later.old) and same(now, later.modern)) or any(_substitutions(*texts))


def _are_the_last_steps(evidence: Evidence) -> bool:
    """Whether each side returns what its last step did, and those differ."""
    traces = evidence.old, evidence.modern
    if not all(trace.steps for trace in traces):
        return False
    old, modern = (trace.steps[-1] for trace in traces)
    return not same(old.value, modern.value) and all(
        same(trace.returned, step.value) or same(trace.returned, step.text or "")
        for trace, step in zip(traces, (old, modern), strict=True)
    )


def _is_written_in_the_plan(evidence: Evidence, argument: Difference) -> bool:
    """Whether the old side's argument is known to owe nothing to any step."""
    if evidence.run.old.flow or argument.nesting or not (argument.old_step and argument.path):
        return False
    position = evidence.old_walk.at(argument.old_step - 1)
    origin = position and position.by_old_rules(str(argument.path[0]))
    return bool(origin and not origin.steps and same(origin.value, argument.old))


def _substitutions(was: str, now: str, old: str, modern: str) -> Iterator[bool]:
    """Whether `modern` is `old` with `now` for the word `was`: everywhere, or the first time."""
    if len(was) < len(now):
        was, now, old, modern = now, was, modern, old
    if was:
        word = re.compile(rf"(?<![^\W_]){re.escape(was)}(?![^\W_])")
        for times in (0, 1):
            yield word.sub(lambda _: now, old, count=times) == modern


def _text(encoded: Any) -> str:
    return encoded if isinstance(encoded, str) else canonical(encoded)
