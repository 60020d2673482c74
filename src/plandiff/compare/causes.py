"""Naming the cause of each difference. A rule answers only when the traces bear it out."""

from collections.abc import Callable

from plandiff.compare.argument_causes import argument_cause, text_cause
from plandiff.compare.catalogue import SHARED, Cause
from plandiff.compare.differences import EFFECTS, Difference
from plandiff.compare.evidence import Evidence
from plandiff.compare.provenance import knock_on
from plandiff.compare.resuming import resume_cause
from plandiff.plans.targets import target_named
from plandiff.trace import Call, Finding, Trace

_OUTCOME = ("status", "error", "result")
_KNOCK_ON = "knock-on", ""

Rule = Callable[[Evidence, Difference], Finding | None]

CAUSES = {cause.name: cause for cause in SHARED}
# In the order of this file. The first that answers has named the cause.
_RULES: list[Rule] = []


def _rule(*causes: Cause) -> Callable[[Rule], None]:
    CAUSES.update({cause.name: cause for cause in causes})
    return _RULES.append


def name_causes(evidence: Evidence, differences: list[Difference]) -> None:
    told: set[Finding] = set()
    for difference in differences:
        findings = (rule(evidence, difference) for rule in _RULES)
        finding = next(filter(None, findings), ("unknown", ""))
        repeated = finding in told and CAUSES[finding[0]].is_event
        difference.cause, difference.why = _KNOCK_ON if repeated else finding
        told.add(finding)
        evidence.earlier.append(difference)


def _ends_the_run(difference: Difference) -> bool:
    """Whether it is a step that one side lacks, or the run's own outcome."""
    lone_step = difference.field == "call" and not difference.nesting
    return lone_step or (difference.is_the_runs_own and difference.field in _OUTCOME)


@_rule(
    Cause(
        "plugin-load",
        "the user's code loads on the old side only",
        "port its imports, or name a ported copy with {old: ..., modern: ...}",
    )
)
def _plugin_load(evidence: Evidence, difference: Difference) -> Finding | None:
    if difference.field != "load":
        return None
    return "plugin-load", f"the modern side could not load the code: {evidence.modern.error}"


@_rule(
    Cause(
        "model-settings",
        "the two SDKs send the model different settings",
        "state the settings that matter in each prompt's config",
    )
)
def _model_settings(evidence: Evidence, difference: Difference) -> Finding | None:
    return ("model-settings", "") if difference.field == "settings" else None


@_rule(
    Cause(
        "parked-step",
        "the parked step was denied, interrupted or done outside, which the old side cannot do",
        "check that the steps which ran are those that you meant",
        is_event=True,
    ),
    Cause(
        "resume-refused",
        "the plan changed during the pause, and the runtime refused the saved state",
        "finish paused runs on the plan that they began with",
        is_event=True,
    ),
)
def _while_resuming(evidence: Evidence, difference: Difference) -> Finding | None:
    return resume_cause(evidence, difference) if _ends_the_run(difference) else None


_rule()(argument_cause)


@_rule()
def _runtime_trap(evidence: Evidence, difference: Difference) -> Finding | None:
    trap = target_named(evidence.run.target).trap
    return trap(evidence.old, evidence.modern) if trap and _ends_the_run(difference) else None


@_rule(
    Cause(
        "retry-loop",
        "one call repeated with the same arguments and the same error more than three times",
        "raise `retry_limit` if the loop would end; if not, bound the flow's tries",
        is_event=True,
    )
)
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


@_rule(
    Cause(
        "consumed-plan",
        "a finished Plan was invoked again, so it ran nothing and returned no text",
        "a flow runs every time that it is called; check that its steps may run twice",
        is_event=True,
    )
)
def _consumed_plan(evidence: Evidence, difference: Difference) -> Finding | None:
    consumed = evidence.old.consumed_after
    if not consumed or not _ends_the_run(difference) or difference.old_step:
        return None
    if difference.modern_step and difference.modern_step <= consumed[0]:
        return None
    return "consumed-plan", "the old code invoked a finished Plan again, which ran no step"


@_rule(
    Cause(
        "function-missing",
        "the plan names a function that only one side has",
        "register it on both sides, under the same name",
        is_event=True,
    )
)
def _function_missing(evidence: Evidence, difference: Difference) -> Finding | None:
    rejected = [t for t in (evidence.old, evidence.modern) if t.status == "rejected"]
    if not _ends_the_run(difference) or len(rejected) != 1:
        return None
    reason = str(rejected[0].error)
    if "NotFound" in reason or "Failed to find function" in reason:
        side = "old" if rejected[0] is evidence.old else "modern"
        return "function-missing", f"the {side} side rejected the plan: {reason}"
    return None


@_rule()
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


@_rule()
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


@_rule(
    Cause(
        "template-argument",
        "the modern SDK refuses to render a prompt whose arguments include a list or a dict",
        "pass such arguments as text, or set allow_dangerously_set_content on the prompt",
    ),
    Cause(
        "reply-without-usage",
        "the old connector fails on a reply that has no token counts",
        "nothing to mend on the modern side, which takes such replies",
    ),
)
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


@_rule()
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


_rule()(knock_on)


@_rule(
    Cause(
        "side-effect",
        "the calls agree, but the files, memory or observed state do not",
        "compare what each side's code writes; if it is noise, add a `compare` rule",
    )
)
def _side_effect(evidence: Evidence, difference: Difference) -> Finding | None:
    return ("side-effect", "") if difference.field in EFFECTS else None


@_rule()
def _outside_any_call(evidence: Evidence, difference: Difference) -> Finding | None:
    if difference.is_the_runs_own and difference.field == "messages":
        return "prompt-changed", "the code asked the model otherwise, outside any function"
    return None


@_rule(
    Cause(
        "flow-differs",
        "a hand-written flow makes other calls, passes other arguments or ends otherwise",
        "change the flow to do what the old side does",
    )
)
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
