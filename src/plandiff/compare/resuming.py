"""What can go wrong when a run is paused and resumed."""

from collections.abc import Iterator

from plandiff.cases.case import Run
from plandiff.compare.differences import Difference
from plandiff.compare.evidence import Evidence
from plandiff.trace import Finding, Trace


def stale_state(run: Run, modern: Trace) -> Iterator[Difference]:
    """The old cursor goes wrong in the same way, so the two sides would agree on a wrong result."""
    if not (run.pause and run.pause.plan and run.plan) or modern.resumed_after is None:
        return
    done, now = (
        [{"function": s.function, **s.attributes} for s in plan.steps[: run.pause.after]]
        for plan in (run.plan, run.pause.plan)
    )
    if done != now and (modern.status == "completed" or modern.steps[modern.resumed_after :]):
        why = "the steps before the pause have changed, and the runtime took their state in silence"
        yield Difference(field="state", old=done, modern=now, cause="stale-state", why=why)


def resume_cause(evidence: Evidence, difference: Difference) -> Finding | None:
    pause, modern = evidence.run.pause, evidence.modern
    if pause is None or modern.resumed_after is None:
        return None
    if (
        min(filter(None, [difference.old_step, difference.modern_step]), default=1 << 30)
        <= modern.resumed_after
    ):
        return None
    if pause.answer != "confirm":
        how = "done outside" if isinstance(pause.answer, dict) else f"answered with {pause.answer}"
        return "parked-step", f"step {pause.after + 1} was {how}, where the old side just goes on"
    if pause.plan and modern.status == "failed" and len(modern.steps) == modern.resumed_after:
        return "resume-refused", f"the runtime refused the state of another plan: {modern.error}"
    return None
