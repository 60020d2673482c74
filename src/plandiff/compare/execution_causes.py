"""This module finds the causes that show in how a run goes on, resumes or ends.

Most functions here are rules that `causes.py` registers. A rule returns the name of a cause with a
sentence about this run, or None if the traces do not prove that cause.
"""

from collections.abc import Iterator

from plandiff.cases.case import Run
from plandiff.compare.argument_causes import text_cause
from plandiff.compare.differences import Difference
from plandiff.compare.evidence import Evidence, calls_of, concerns_run_ending
from plandiff.trace import Call, CauseAndDetail, Trace


def non_text_variable_cause(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Return a (cause, sentence) pair if the old executor failed on a variable that is no string.

    The cause is `non-text-variable`. Return None for any other difference.
    """
    failure, unreached = evidence.old.error, evidence.old_walk.remaining
    if not concerns_run_ending(difference) or difference.old_step or not (failure and unreached):
        return None
    # An error that never left the SDK comes from the executor's own `replace`.
    if failure.type != "TypeError" or "replace()" not in failure.message or failure.has_own_frames:
        return None
    names = filter(None, (position.non_text_variable() for position in unreached))
    variable = next((f"${name}" for name in names), "a variable in a parameter's default")
    return "non-text-variable", (
        f"{variable} is not a string, so the old executor failed before step "
        f"{len(evidence.old.steps) + 1}"
    )


def unknown_function_cause(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Return a (cause, sentence) pair if a misnamed function makes the sides end differently.

    The cause is `function-case` if the old kernel took the name for another spelling, `late-lookup`
    if the old side ran some steps before it missed the function, and `unknown-step` if the old
    executor failed on a step that the flow skips. Return None otherwise.
    """
    old, modern, walk = evidence.old, evidence.modern, evidence.old_walk
    if not concerns_run_ending(difference) or evidence.run.old.flow:
        return None
    for index, position in walk.positions.items():
        function = old.steps[index].function
        old_count = sum(step.function == function for step in old.steps)
        modern_count = sum(step.function == function for step in modern.steps)
        if not position.step.refers_to(function) and modern_count < old_count:
            return "function-case", f"the old kernel took {position.step.function} for {function}"
    # What follows needs an error that the executor itself raised, before the end of the plan.
    if not walk.remaining or not old.error or old.error.has_own_frames:
        return None
    if old.steps and old.steps[-1].error and old.status == "failed":
        return None
    step, executor = walk.remaining[0].step, walk.remaining[0].executor
    if executor.has("late-lookup") and old.steps and modern.status == "rejected":
        return (
            "late-lookup",
            f"the old side ran {len(old.steps)} of the steps before it missed {step.written_name}",
        )
    if (
        executor.has("unknown-step")
        and f"attribute '{executor.missing_attribute}'" in old.error.message
    ):
        return (
            "unknown-step",
            f"{step.written_name} is unknown. The old executor failed on it, and the flow skips it",
        )
    return None


def swallowed_error_cause(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Return a (cause, sentence) pair if a call failed on both sides, and only the old went on.

    The cause is `swallowed-error`. Return None otherwise, or if the old side's own code caught the
    error of a step.
    """
    old: Trace | Call = evidence.old
    modern: Trace | Call = evidence.modern
    if not difference.is_run_level and not concerns_run_ending(difference):
        # The difference is inside a step, such as a prompt whose template calls a function.
        lineage = evidence.lineage(difference)
        old_outer, modern_outer = lineage[-2] if difference.field == "call" else lineage[-1]
        if not (old_outer and modern_outer) or difference.field == "received":
            return None
        old, modern = old_outer, modern_outer
    elif not concerns_run_ending(difference) or evidence.modern.status != "failed":
        return None
    old_calls, modern_calls = calls_of(old), calls_of(modern)
    last = len(modern_calls) - 1
    if not (modern.error and 0 <= last < len(old_calls)):
        return None
    if not (modern_calls[last].error and old_calls[last].error):
        return None
    went_on = len(old_calls) > len(modern_calls)
    if old_calls[last].function != modern_calls[last].function or (old.error and not went_on):
        return None
    if isinstance(old, Call):
        return "swallowed-error", (
            f"{old_calls[last].function} failed inside {old.function} on both sides. "
            "The old SDK hid that and went on; the modern one raises"
        )
    is_unplanned = evidence.run.kind.builds_own_kernel and not evidence.old_walk.at(last)
    if is_unplanned or (evidence.run.old.flow and (evidence.old.cursor or 0) <= last):
        # No plan moved past the step, so it was the old driver that caught the error.
        return None
    sequel = f"went on to {old_calls[last + 1].function}" if went_on else "reported success"
    return "swallowed-error", (
        f"the old executor hid the failure of step {last + 1} and {sequel}. "
        f"The {evidence.run.kind.noun} stops at step {last + 1}"
    )


def result_text_cause(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Return a (cause, sentence) pair if both sides completed the plan, but with another result.

    The cause is `skipped-step` if an unknown last step blanked the old result, and
    `input-passed-on` if the plan has no step. Otherwise it is what `text_cause` finds for the two
    last steps, which may be `knock-on`. Return None if no cause fits, or if the modern result is
    not its last step's text.
    """
    old, modern = evidence.old, evidence.modern
    is_step_result = difference.field == "result" and not evidence.run.kind.result_is_output
    if not is_step_result or not old.status == modern.status == "completed":
        return None
    last_text = modern.steps[-1].text if modern.steps else ""
    if modern.returned != last_text:
        return None
    if evidence.run.allow_missing_functions and evidence.old_walk.remaining and not old.result:
        return "skipped-step", "the last step is unknown, and on the old side it blanked the result"
    if not (old.steps or modern.steps or evidence.run.kind.is_hand_written):
        return "input-passed-on", "the plan has no step, so on the old side its input is the result"
    if old.steps and modern.steps and old.result == old.steps[-1].text:
        return text_cause(evidence, len(old.steps) - 1, len(modern.steps) - 1)
    return None


def stale_state_differences(run: Run, modern: Trace) -> Iterator[Difference]:
    """Yield a difference if the steps before a pause were edited, and the runtime still resumed.

    Comparing the traces would not find this. The old plan's cursor goes wrong in the same way, so
    the two sides would agree on a wrong result.
    """
    if not (run.pause and run.pause.plan and run.plan) or modern.resumed_after is None:
        return
    original, edited = (
        [{"function": step.function, **step.attributes} for step in plan.steps[: run.pause.after]]
        for plan in (run.plan, run.pause.plan)
    )
    went_on = modern.status == "completed" or len(modern.steps) > modern.resumed_after
    if original != edited and went_on:
        why = "the steps before the pause have changed, and the runtime took their state in silence"
        yield Difference(field="state", old=original, modern=edited, cause="stale-state", why=why)


def resume_cause(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Return a (cause, sentence) pair for a difference after the run resumed from a pause.

    The cause is `parked-step` if the pause was answered with anything but "confirm", or its step
    was done outside, since the old side just goes on. It is `resume-refused` if the plan was edited
    during the pause, and the modern side then failed before any further step. Return None
    otherwise.
    """
    pause, modern = evidence.run.pause, evidence.modern
    if pause is None or modern.resumed_after is None:
        return None
    steps = [step for step in (difference.old_step, difference.modern_step) if step]
    if steps and min(steps) <= modern.resumed_after:
        return None
    if pause.answer != "confirm":
        how = "done outside" if isinstance(pause.answer, dict) else f"answered with {pause.answer}"
        return "parked-step", f"step {pause.after + 1} was {how}, where the old side just goes on"
    if pause.plan and modern.status == "failed" and len(modern.steps) == modern.resumed_after:
        return "resume-refused", f"the runtime refused the state of another plan: {modern.error}"
    return None
