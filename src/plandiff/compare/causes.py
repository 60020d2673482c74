"""Naming the cause of each difference. A rule answers only when the traces bear it out."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from plandiff.compare.argument_causes import argument_cause
from plandiff.compare.code_causes import (
    answered_otherwise,
    failure_cause,
    has_one_body,
    not_loaded,
    output_cause,
    own_errors,
    raised_by_sdk,
)
from plandiff.compare.differences import ABSENT, EFFECTS, Difference
from plandiff.compare.evidence import OUTCOME, Evidence, ends_the_run, knock_on
from plandiff.compare.execution_causes import (
    non_text_variable,
    result_text,
    resume_cause,
    swallowed_error,
    unknown_function,
)
from plandiff.compare.request_causes import (
    how_they_differ,
    http_cause,
    settings_cause,
    template_argument,
)
from plandiff.plans.executors import QUIRKS
from plandiff.plans.targets import target_named
from plandiff.trace import Finding, Trace


@dataclass(frozen=True)
class Cause:
    name: str
    meaning: str
    remedy: str
    # Whether it happens once, and so explains a whole row of differences.
    is_event: bool = False
    # Whether a flow can keep it.
    is_quirk: bool = False


SHARED = (
    *(Cause(q.name, q.meaning, q.remedy, q.is_event, q.is_whole) for q in QUIRKS.values()),
    Cause(
        "function-changed",
        "the same arguments gave another value or error",
        "a flow cannot mend this: give the modern side a plugin that behaves as before",
    ),
    Cause(
        "prompt-changed",
        "the same arguments gave the model other messages",
        "write the prompt or the chat so that both SDKs send it alike, or accept the new messages",
    ),
    Cause(
        "template-escaping",
        "a function called from a prompt got its argument HTML-escaped on one side",
        "call the function from the flow, or set allow_dangerously_set_content on the variable",
    ),
    Cause(
        "step-cap",
        "the runtime's limit on steps or rounds cut the flow short",
        "raise the limit, as the flow from `plandiff migrate --target` does",
        is_event=True,
    ),
    Cause(
        "retried-step",
        "the runtime tried a step again, so its side effects happened more than once",
        "allow one attempt, or make the step safe to repeat",
        is_event=True,
    ),
    Cause(
        "error-sent-to-model",
        "a step failed, and its error went to the model instead of the caller",
        "end the loop from a filter when a function raises, and raise it to the caller",
        is_event=True,
    ),
    Cause(
        "stale-state",
        "the plan changed during the pause, and the runtime took the saved state in silence",
        "save the plan's identity with the state, and refuse another",
    ),
    Cause(
        "unstable",
        "one side differs from itself when it is run again",
        "fix the time with `clock`, stub what varies, or add a `compare` rule for it",
    ),
    Cause("knock-on", "it follows from an earlier difference", "deal with the earlier one"),
    Cause(
        "unknown",
        "no rule has evidence for it",
        "read both sides with `plandiff explain`; `--repeat 3` shows if it varies by itself",
    ),
)


_KNOCK_ON = "knock-on", ""

Rule = Callable[[Evidence, Difference], Finding | None]

CAUSES = {cause.name: cause for cause in SHARED}
# In the order of this file. The first that answers has named the cause.
_RULES: list[Rule] = []


def _rule(*causes: Cause) -> Callable[[Rule], Rule]:
    def add(rule: Rule) -> Rule:
        _RULES.append(rule)
        return rule

    CAUSES.update({cause.name: cause for cause in causes})
    return add


def name_causes(evidence: Evidence, differences: list[Difference]) -> None:
    told: set[Finding] = set()
    evidence.all = differences
    for difference in differences:
        findings = (rule(evidence, difference) for rule in _RULES)
        finding = next(filter(None, findings), ("unknown", ""))
        repeated = finding in told and CAUSES[finding[0]].is_event
        difference.cause, difference.why = _KNOCK_ON if repeated else finding
        told.add(finding)
        evidence.earlier.append(difference)


@_rule(
    Cause(
        "plugin-load",
        "the user's code loads on the old side only",
        "port it with `plandiff port`, or name a ported copy with {old: ..., modern: ...}",
    )
)
def _plugin_load(evidence: Evidence, difference: Difference) -> Finding | None:
    if difference.field != "load":
        return None
    return "plugin-load", not_loaded(evidence)


@_rule(
    Cause(
        "model-settings",
        "the two SDKs send the model different settings",
        "state the settings that matter in each prompt's config",
    ),
    Cause(
        "tool-schema",
        "the model is offered other tools, or other descriptions of them",
        "check that a model still makes the same calls; annotate the parameters, or accept it",
    ),
)
def _model_settings(evidence: Evidence, difference: Difference) -> Finding | None:
    return settings_cause(difference) if difference.field == "settings" else None


@_rule(
    Cause(
        "model-destination",
        "the model is asked at another address, with another secret or with other headers",
        "give the modern service the endpoint, the key and the headers that the old one had",
    )
)
def _model_destination(evidence: Evidence, difference: Difference) -> Finding | None:
    if difference.field != "destination":
        return None
    ways = {"address": "at another address", "credentials": "with another secret"}
    way = ways.get(str(difference.path[0]), "with other headers")
    return "model-destination", f"the modern side asks the model {way}"


@_rule()
def _request(evidence: Evidence, difference: Difference) -> Finding | None:
    if difference.field != "http":
        return None
    return _raised_early(evidence, difference) or http_cause(evidence, difference)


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
    return resume_cause(evidence, difference) if ends_the_run(difference) else None


_rule()(argument_cause)
_rule()(unknown_function)


@_rule()
def _runtime_trap(evidence: Evidence, difference: Difference) -> Finding | None:
    trap = target_named(evidence.run.kind.runtime(evidence.run.target)).trap
    return trap(evidence.old, evidence.modern) if trap and ends_the_run(difference) else None


@_rule(
    Cause(
        "retry-loop",
        "one call repeated with the same arguments and the same error more than three times",
        "raise `retry_limit` if the loop would end; if not, bound the flow's tries",
        is_event=True,
    )
)
def _retry_loop(evidence: Evidence, difference: Difference) -> Finding | None:
    if not (difference.field == "call" or ends_the_run(difference)):
        return None
    for side, other in (("old", "modern"), ("modern", "old")):
        trace: Trace = getattr(evidence, side)
        # The steps of a plan are not retries, however alike they are.
        code = evidence.run.old if side == "old" else evidence.run.modern
        retried = code.flow or code.entry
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
    if not consumed or not ends_the_run(difference) or difference.old_step:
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
    ),
    Cause(
        "plan-rejected",
        "the old side's own parser rejects a plan that the flow runs",
        "mend the plan, or check that the old side is the release which the app uses",
        is_event=True,
    ),
)
def _function_missing(evidence: Evidence, difference: Difference) -> Finding | None:
    rejected = [t for t in (evidence.old, evidence.modern) if t.status == "rejected"]
    if not ends_the_run(difference) or len(rejected) != 1:
        return None
    reason = str(rejected[0].error)
    if re.search(r"NotFound|Failed to find function|not (found|available)", reason):
        side = "old" if rejected[0] is evidence.old else "modern"
        return "function-missing", f"the {side} side rejected the plan: {reason}"
    is_old = rejected[0] is evidence.old and not evidence.run.old.flow
    return ("plan-rejected", f"the old side rejected the plan: {reason}") if is_old else None


_rule()(non_text_variable)
_rule()(swallowed_error)


@_rule(
    Cause(
        "template-argument",
        "a prompt was given a list or a dict, which the modern SDK refuses or renders otherwise",
        "pass such arguments as text, or set allow_dangerously_set_content on the prompt",
    ),
    Cause(
        "reply-without-usage",
        "the old connector fails on a reply that has no token counts",
        "nothing to mend on the modern side, which takes such replies",
    ),
)
def _inside_a_call(evidence: Evidence, difference: Difference) -> Finding | None:
    if difference.is_the_runs_own or difference.field == "received" or ends_the_run(difference):
        return None
    if evidence.earlier_in_step(difference):
        return _KNOCK_ON
    old, modern = evidence.calls(difference)
    function = difference.functions[-1]
    if found := template_argument(evidence, difference):
        return found
    if old is None or modern is None:
        return "function-changed", f"{difference.functions[-2]} calls {function} on one side only"
    if difference.field == "messages":
        return "prompt-changed", how_they_differ(
            difference.old, difference.modern, old.received or {}
        )
    if old.requests and old.error and not modern.error and not evidence.run.model.usage:
        return "reply-without-usage", f"the old connector failed on the reply to {function}"
    if {modern.error and modern.error.type, old.error and old.error.type} & {"Unfinished"}:
        return None
    if has_one_body(evidence, function) and (
        found := raised_by_sdk(evidence, *own_errors(old, modern))
    ):
        return found
    return "function-changed", f"{function} got the same arguments, but did something else"


@_rule(
    Cause(
        "driver-failed",
        "the old side's own driver code raised, so there is little to compare with",
        "mend the old driver, or give it what it needs; the traceback shows the line",
    ),
    Cause(
        "sdk-changed",
        "the same code of yours ran on both sides, and the SDK answered it differently",
        "give the modern side code that suits its release, with {old: ..., modern: ...}",
    ),
    Cause(
        "program-failed",
        "an exception ended the program on one side only",
        "port or mend the line that the traceback shows",
    ),
)
def _raised_early(evidence: Evidence, difference: Difference) -> Finding | None:
    """An error that ends one side is the cause of all that the side then leaves out."""
    is_lone_request = difference.field in ("messages", "http") and ABSENT in (
        difference.old,
        difference.modern,
    )
    is_outcome = ends_the_run(difference) or (difference.is_the_runs_own and is_lone_request)
    old, modern = own_errors(evidence.old, evidence.modern)
    if not is_outcome or not any(d.field == "error" and d.is_the_runs_own for d in evidence.all):
        return None
    own_causes = "knock-on", "sdk-changed", "driver-failed", "program-failed"
    if any(d.cause not in own_causes for d in evidence.earlier):
        return None
    found = raised_by_sdk(evidence, old, modern) if evidence.run.has_one_flow else None
    if evidence.run.kind.result_is_output:
        found = failure_cause(evidence)
    if not found and old and evidence.run.old.flow and not evidence.modern.error:
        found = "driver-failed", f"the old driver raised {old}"
    stopped = evidence.modern if difference.old_step else evidence.old
    if difference.field == "call" and not stopped.error:
        return None
    return found and (found if difference.field == "error" else _KNOCK_ON)


_rule(
    Cause(
        "program-output",
        "the calls agree, but the output, exit code or a response does not",
        "make the program show what it did before; if the part varies, add a `compare` rule",
    )
)(output_cause)
_rule()(result_text)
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
        return "prompt-changed", how_they_differ(difference.old, difference.modern, {})
    return None


@_rule()
def _one_flow(evidence: Evidence, difference: Difference) -> Finding | None:
    """A flow cannot differ from itself."""
    if not evidence.run.has_one_flow:
        return None
    facts = (
        f"one flow ran on {evidence.old.sdk} and on {evidence.modern.sdk}, and no call into the "
        "SDK was seen to answer otherwise"
    )
    return answered_otherwise(evidence, difference) or ("unknown", facts)


@_rule(
    Cause(
        "flow-differs",
        "a hand-written flow makes other calls, passes other arguments or ends otherwise",
        "change the flow to do what the old side does",
    )
)
def _flow_differs(evidence: Evidence, difference: Difference) -> Finding | None:
    ended = {evidence.old.status, evidence.modern.status}.isdisjoint({"timeout", "crashed"})
    if not evidence.run.kind.is_hand_written or not ended:
        return None
    if difference.field == "call":
        side = "old" if difference.old_step else "modern"
        return "flow-differs", f"only the {side} side calls {difference.functions[-1]} here"
    if difference.field == "received":
        name = f"`{difference.path[0]}`" if difference.path else "arguments"
        return "flow-differs", f"the flow passes {difference.functions[-1]} another {name}"
    if difference.is_the_runs_own and difference.field in OUTCOME:
        if evidence.earlier:
            return "flow-differs", "the flow ends otherwise, and no step's value accounts for it"
        return "flow-differs", "the steps hand back the same, but the flow ends otherwise"
    return None
