"""Naming the cause of each difference. A rule answers only when the traces bear it out."""

from collections.abc import Callable

from plandiff.compare.argument_causes import argument_cause, text_cause
from plandiff.compare.differences import EFFECTS, Difference
from plandiff.compare.evidence import Evidence
from plandiff.compare.provenance import knock_on
from plandiff.compare.resuming import resume_cause
from plandiff.plans.targets import target_named
from plandiff.trace import Call, Finding, Trace

_OUTCOME = ("status", "error", "result")
_KNOCK_ON = "knock-on", ""
# Each of these is one event that explains a whole row of differences.
_EVENTS = (
    "step-cap",
    "retried-step",
    "error-sent-to-model",
    "parked-step",
    "resume-refused",
    "swallowed-error",
    "retry-loop",
    "consumed-plan",
    "function-missing",
    "non-text-variable",
)


def name_causes(evidence: Evidence, differences: list[Difference]) -> None:
    told: set[Finding] = set()
    for difference in differences:
        findings = (rule(evidence, difference) for rule in _RULES)
        finding = next(filter(None, findings), ("unknown", ""))
        repeated = finding in told and finding[0] in _EVENTS
        difference.cause, difference.why = _KNOCK_ON if repeated else finding
        told.add(finding)
        evidence.earlier.append(difference)


def _ends_the_run(difference: Difference) -> bool:
    """Whether it is a step that one side lacks, or the run's own outcome."""
    lone_step = difference.field == "call" and not difference.nesting
    return lone_step or (difference.is_the_runs_own and difference.field in _OUTCOME)


def _plugin_load(evidence: Evidence, difference: Difference) -> Finding | None:
    if difference.field != "load":
        return None
    return "plugin-load", f"the modern side could not load the code: {evidence.modern.error}"


def _model_settings(evidence: Evidence, difference: Difference) -> Finding | None:
    return ("model-settings", "") if difference.field == "settings" else None


def _while_resuming(evidence: Evidence, difference: Difference) -> Finding | None:
    return resume_cause(evidence, difference) if _ends_the_run(difference) else None


def _runtime_trap(evidence: Evidence, difference: Difference) -> Finding | None:
    trap = target_named(evidence.run.target).trap
    return trap(evidence.old, evidence.modern) if trap and _ends_the_run(difference) else None


def _retry_loop(evidence: Evidence, difference: Difference) -> Finding | None:
    if not (difference.field == "call" or _ends_the_run(difference)):
        return None
    for side, other in (("old", "modern"), ("modern", "old")):
        trace: Trace = getattr(evidence, side)
        # The steps of a plan are not retries, however alike they are.
        retried = evidence.run.old.flow if side == "old" else evidence.run.modern.flow
        if not (retried or difference.nesting) or getattr(difference, side) is None:
            continue
        for function, count in evidence.loops[side].items():
            if count > evidence.loops[other].get(function, 0):
                stopped = trace.limit_met == "retry_limit"
                return "retry-loop", (
                    f"the {side} side called {function} {count} times with the same arguments, "
                    f"and got the same error each time{'. plandiff stopped it' if stopped else ''}"
                )
    return None


def _consumed_plan(evidence: Evidence, difference: Difference) -> Finding | None:
    consumed = evidence.old.consumed_after
    if not consumed or not _ends_the_run(difference) or difference.old_step:
        return None
    if difference.modern_step and difference.modern_step <= consumed[0]:
        return None
    return "consumed-plan", "the old code invoked a finished Plan again, which ran no step"


def _function_missing(evidence: Evidence, difference: Difference) -> Finding | None:
    rejected = [t for t in (evidence.old, evidence.modern) if t.status == "rejected"]
    if not _ends_the_run(difference) or len(rejected) != 1:
        return None
    reason = str(rejected[0].error)
    if "NotFound" in reason or "Failed to find function" in reason:
        side = "old" if rejected[0] is evidence.old else "modern"
        return "function-missing", f"the {side} side rejected the plan: {reason}"
    return None


def _non_text_variable(evidence: Evidence, difference: Difference) -> Finding | None:
    failure, unreached = evidence.old.error, evidence.old_walk.remaining
    if not _ends_the_run(difference) or difference.old_step or not (failure and unreached):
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


def _swallowed_error(evidence: Evidence, difference: Difference) -> Finding | None:
    old: Trace | Call = evidence.old
    modern: Trace | Call = evidence.modern
    if not difference.is_the_runs_own and not _ends_the_run(difference):
        # Inside a step: a prompt, say, whose template calls a function.
        outer = evidence.lineage(difference)[-2 if difference.field == "call" else -1]
        if not (outer[0] and outer[1]) or difference.field == "received":
            return None
        old, modern = outer[0], outer[1]
    elif not _ends_the_run(difference) or evidence.modern.status != "failed":
        return None
    olds, moderns = _calls_of(old), _calls_of(modern)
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
    if evidence.run.old.flow and (evidence.old.cursor or 0) <= last:
        # No plan moved past the step, so it was the old driver that caught the error.
        return None
    then = f"went on to {olds[last + 1].function}" if went_on else "reported success"
    return "swallowed-error", (
        f"the old executor hid the failure of step {last + 1} and {then}. "
        f"The flow stops at step {last + 1}"
    )


def _calls_of(owner: Trace | Call) -> list[Call]:
    return owner.steps if isinstance(owner, Trace) else owner.calls


def _inside_a_call(evidence: Evidence, difference: Difference) -> Finding | None:
    if difference.is_the_runs_own or difference.field == "received" or _ends_the_run(difference):
        return None
    if evidence.earlier_in_step(difference):
        return _KNOCK_ON
    old, modern = evidence.calls(difference)
    function = difference.functions[-1]
    if old is None or modern is None:
        return "function-changed", f"{difference.functions[-2]} calls {function} on one side only"
    refusal = modern.error
    if (
        refusal
        and refusal.type == "NotImplementedError"
        and "automatic encoding" in refusal.message
    ):
        return "template-argument", f"the modern SDK would not render {function}: {refusal.message}"
    if difference.field == "messages":
        return "prompt-changed", f"{function} got the same arguments, but asked the model otherwise"
    if old.requests and old.error and not modern.error and not evidence.run.model.usage:
        return "reply-without-usage", f"the old connector failed on the reply to {function}"
    if {modern.error and modern.error.type, old.error and old.error.type} & {"Unfinished"}:
        return None
    return "function-changed", f"{function} got the same arguments, but did something else"


def _result_text(evidence: Evidence, difference: Difference) -> Finding | None:
    old, modern = evidence.old, evidence.modern
    if difference.field != "result" or not old.status == modern.status == "completed":
        return None
    last = modern.steps[-1].text if modern.steps else ""
    if modern.returned != last:
        return None
    if evidence.run.allow_missing_functions and evidence.old_walk.remaining and not old.result:
        return "skipped-step", "the last step is unknown, and on the old side it blanked the result"
    if old.steps and modern.steps and old.result == old.steps[-1].text:
        return text_cause(evidence, len(old.steps) - 1, len(modern.steps) - 1)
    return None


def _side_effect(evidence: Evidence, difference: Difference) -> Finding | None:
    return ("side-effect", "") if difference.field in EFFECTS else None


def _outside_any_call(evidence: Evidence, difference: Difference) -> Finding | None:
    if difference.is_the_runs_own and difference.field == "messages":
        return "prompt-changed", "the code asked the model otherwise, outside any function"
    return None


def _flow_differs(evidence: Evidence, difference: Difference) -> Finding | None:
    ended = {evidence.old.status, evidence.modern.status}.isdisjoint({"timeout", "crashed"})
    if not evidence.hand_written or not ended:
        return None
    if difference.field == "call":
        side = "old" if difference.old_step else "modern"
        return "flow-differs", f"only the {side} side calls {difference.functions[-1]} here"
    if difference.field == "received":
        name = f"`{difference.path[0]}`" if difference.path else "arguments"
        return "flow-differs", f"the flow passes {difference.functions[-1]} another {name}"
    if difference.is_the_runs_own and difference.field in _OUTCOME:
        if evidence.earlier:
            return "flow-differs", "the flow ends otherwise, and no step's value accounts for it"
        return "flow-differs", "the steps hand back the same, but the flow ends otherwise"
    return None


_RULES: tuple[Callable[[Evidence, Difference], Finding | None], ...] = (
    _plugin_load,
    _model_settings,
    _while_resuming,
    argument_cause,
    _runtime_trap,
    _retry_loop,
    _consumed_plan,
    _function_missing,
    _non_text_variable,
    _swallowed_error,
    _inside_a_call,
    _result_text,
    knock_on,
    _side_effect,
    _outside_any_call,
    _flow_differs,
)
