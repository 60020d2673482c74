"""What the cause rules may ask about two traces."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from plandiff.cases.case import Run
from plandiff.compare.differences import Difference
from plandiff.compare.origins import Walk, walk_run
from plandiff.trace import Call, Trace, canonical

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

    @property
    def hand_written(self) -> bool:
        return bool(self.run.modern.flow or self.run.old.flow or self.run.is_program)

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
