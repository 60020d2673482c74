"""What the cause rules may ask about two traces, such as where a differing value came from."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from plandiff.cases.case import Run
from plandiff.compare.differences import EFFECTS, Difference
from plandiff.compare.origins import Walk, walk_run
from plandiff.trace import Call, Finding, Trace, canonical, same

RETRIES_ALLOWED = 3
OUTCOME = ("status", "error", "result")


@dataclass
class Evidence:
    run: Run
    old: Trace
    modern: Trace
    # The run's differences, and those of them that have their cause already.
    all: list[Difference] = field(default_factory=list)
    earlier: list[Difference] = field(default_factory=list)

    @cached_property
    def old_walk(self) -> Walk:
        return walk_run(self.run, self.old.steps, self.old, self.old.sdk)

    @cached_property
    def modern_walk(self) -> Walk:
        return walk_run(self.run, self.modern.steps, self.old)

    @cached_property
    def loops(self) -> dict[str, dict[str, int]]:
        return {"old": retry_loops(self.old), "modern": retry_loops(self.modern)}

    def calls(self, difference: Difference) -> tuple[Call | None, Call | None]:
        """The call that the difference is in, on each side."""
        olds, moderns = self.lineage(difference)[-1]
        return olds, moderns

    def lineage(self, difference: Difference) -> list[tuple[Call | None, Call | None]]:
        """The step that the difference is in, then each nested call down to its own."""
        old = self.old.steps[difference.old_step - 1] if difference.old_step else None
        modern = self.modern.steps[difference.modern_step - 1] if difference.modern_step else None
        lineage = [(old, modern)]
        for i, j in difference.nesting:
            old = old.calls[i] if old and i is not None else None
            modern = modern.calls[j] if modern and j is not None else None
            lineage.append((old, modern))
        return lineage

    def earlier_in_step(self, difference: Difference) -> list[Difference]:
        step = difference.old_step, difference.modern_step
        found = []
        for other in reversed(self.earlier):
            if (other.old_step, other.modern_step) != step:
                break
            found.append(other)
        return found


def retry_loops(trace: Trace) -> dict[str, int]:
    """The functions that failed alike too often, and how often."""
    attempts = Counter(
        (call.function, canonical([call.received, str(call.error)]))
        for call in trace.walk()
        if call.error
    )
    return {function: n for (function, _), n in attempts.items() if n > RETRIES_ALLOWED}


def ends_the_run(difference: Difference) -> bool:
    """Whether it is a step that one side lacks, or the run's own outcome."""
    lone_step = difference.field == "call" and not difference.nesting
    return lone_step or (difference.is_the_runs_own and difference.field in OUTCOME)


def calls_of(owner: Trace | Call) -> list[Call]:
    return owner.steps if isinstance(owner, Trace) else owner.calls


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
    if later.is_the_runs_own and not (
        later.field == "result" and evidence.run.kind.is_hand_written
    ):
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
