"""The causes that show in how a run goes on, resumes or ends."""

from collections.abc import Iterator

from plandiff.cases.case import Run
from plandiff.compare.argument_causes import text_cause
from plandiff.compare.differences import Difference
from plandiff.compare.evidence import Evidence, calls_of, ends_the_run
from plandiff.trace import Call, Finding, Trace


def non_text_variable(evidence: Evidence, difference: Difference) -> Finding | None:
    failure, unreached = evidence.old.error, evidence.old_walk.remaining
    if not ends_the_run(difference) or difference.old_step or not (failure and unreached):
        return None
    # With no frame of the user's in it, it was the executor's own `str.replace` that raised.
    if failure.type != "TypeError" or "replace()" not in failure.message or failure.traceback:
        return None
    names = filter(None, (position.non_text_variable() for position in unreached))
    variable = next((f"${name}" for name in names), "a variable in a parameter's default")
    return "non-text-variable", (
        f"{variable} is not a string, so the old executor failed before step "
        f"{len(evidence.old.steps) + 1}"
    )


def unknown_function(evidence: Evidence, difference: Difference) -> Finding | None:
    old, modern, walk = evidence.old, evidence.modern, evidence.old_walk
    if not ends_the_run(difference) or evidence.run.old.flow:
        return None
    for index, position in walk.positions.items():
        call = old.steps[index]
        was, now = ([c.function for c in t.steps].count(call.function) for t in (old, modern))
        if not position.step.names(call.function) and now < was:
            return (
                "function-case",
                f"the old kernel took {position.step.function} for {call.function}",
            )
    if (
        not walk.remaining
        or not old.error
        or old.error.traceback
        or (old.steps and old.steps[-1].error and old.status == "failed")
    ):
        return None
    step, executor = walk.remaining[0].step, walk.remaining[0].executor
    if executor.has("late-lookup") and old.steps and modern.status == "rejected":
        return (
            "late-lookup",
            f"the old side ran {len(old.steps)} of the steps before it missed {step.written}",
        )
    if executor.has("unknown-step") and f"attribute '{executor.fails_on}'" in old.error.message:
        return (
            "unknown-step",
            f"{step.written} is unknown. The old executor failed on it, and the flow skips it",
        )
    return None


def swallowed_error(evidence: Evidence, difference: Difference) -> Finding | None:
    old: Trace | Call = evidence.old
    modern: Trace | Call = evidence.modern
    if not difference.is_the_runs_own and not ends_the_run(difference):
        # Inside a step: a prompt, say, whose template calls a function.
        outer = evidence.lineage(difference)[-2 if difference.field == "call" else -1]
        if not (outer[0] and outer[1]) or difference.field == "received":
            return None
        old, modern = outer[0], outer[1]
    elif not ends_the_run(difference) or evidence.modern.status != "failed":
        return None
    olds, moderns = calls_of(old), calls_of(modern)
    last = len(moderns) - 1
    if not (modern.error and 0 <= last < len(olds) and moderns[last].error and olds[last].error):
        return None
    went_on = len(olds) > len(moderns)
    if olds[last].function != moderns[last].function or (old.error and not went_on):
        return None
    if isinstance(old, Call):
        return "swallowed-error", (
            f"{olds[last].function} failed inside {old.function} on both sides. The old SDK hid "
            "that and went on; the modern one raises"
        )
    is_unplanned = evidence.run.kind.builds_own_kernel and not evidence.old_walk.at(last)
    if is_unplanned or (evidence.run.old.flow and (evidence.old.cursor or 0) <= last):
        # No plan moved past the step, so it was the old driver that caught the error.
        return None
    then = f"went on to {olds[last + 1].function}" if went_on else "reported success"
    return "swallowed-error", (
        f"the old executor hid the failure of step {last + 1} and {then}. "
        f"The flow stops at step {last + 1}"
    )


def result_text(evidence: Evidence, difference: Difference) -> Finding | None:
    old, modern = evidence.old, evidence.modern
    is_a_steps_text = difference.field == "result" and not evidence.run.kind.result_is_output
    if not is_a_steps_text or not old.status == modern.status == "completed":
        return None
    last = modern.steps[-1].text if modern.steps else ""
    if modern.returned != last:
        return None
    if evidence.run.allow_missing_functions and evidence.old_walk.remaining and not old.result:
        return "skipped-step", "the last step is unknown, and on the old side it blanked the result"
    if not (old.steps or modern.steps or evidence.run.kind.is_hand_written):
        return "input-passed-on", "the plan has no step, so on the old side its input is the result"
    if old.steps and modern.steps and old.result == old.steps[-1].text:
        return text_cause(evidence, len(old.steps) - 1, len(modern.steps) - 1)
    return None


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
