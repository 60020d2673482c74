"""This module lists the causes that a difference can have, and the rules that choose one.

A rule takes the evidence and one difference. It returns a finding, which is the name of a cause
with a sentence about this run, or None if the traces do not prove that cause. The rules are tried
in the order in which this file registers them, and the first finding wins, so the order matters. To
add a cause, write a function under `@_rule(Cause(...))`. The longer rules are in the `*_causes`
modules beside this one, and are only registered here.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from difflib import get_close_matches

from plandiff.compare.argument_causes import argument_cause
from plandiff.compare.code_causes import (
    describe_load_failure,
    errors_raised_directly,
    has_same_implementation,
    output_cause,
    program_failure_cause,
    sdk_answer_cause,
    sdk_error_cause,
)
from plandiff.compare.differences import ABSENT, EFFECT_FIELDS, Difference
from plandiff.compare.evidence import (
    OUTCOME_FIELDS,
    Evidence,
    concerns_run_ending,
    knock_on_cause,
    text_follows_from,
)
from plandiff.compare.execution_causes import (
    non_text_variable_cause,
    result_text_cause,
    resume_cause,
    swallowed_error_cause,
    unknown_function_cause,
)
from plandiff.compare.remedies import fitted_remedy
from plandiff.compare.request_causes import (
    describe_message_difference,
    http_cause,
    request_count_cause,
    settings_cause,
    template_argument_cause,
)
from plandiff.compare.successor_causes import missing_setting_cause, successor_cause
from plandiff.errors import UsageError
from plandiff.plans.executors import QUIRKS
from plandiff.plans.targets import target_named
from plandiff.trace import CauseAndDetail, Trace


@dataclass(frozen=True)
class Cause:
    """A Cause names a reason for a difference, says what it means, and says how to fix it."""

    name: str
    meaning: str
    remedy: str
    # Whether the cause is one event, so that further differences with that finding are knock-ons.
    is_event: bool = False
    # Whether the cause is a quirk of the old executor that a flow can preserve.
    is_quirk: bool = False


# These causes are not declared on any one rule below.
_SHARED_CAUSES = (
    *(
        Cause(q.name, q.meaning, q.remedy, q.is_event, q.is_fully_preservable)
        for q in QUIRKS.values()
    ),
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
        "request-count",
        "one side asks the model more often, as an agent does that no longer stops",
        "check what ends the loop or the chat on the modern side, and its limit on rounds",
        is_event=True,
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

Rule = Callable[[Evidence, Difference], CauseAndDetail | None]

# This maps every cause's name to the cause. `_rule` adds those that are declared on a rule.
CAUSES = {cause.name: cause for cause in _SHARED_CAUSES}
# The rules are in the order of this file. The first that returns a finding names the cause.
_RULES: list[Rule] = []


def name_causes(evidence: Evidence, differences: list[Difference]) -> None:
    """Set `cause`, `why` and `remedy` on each difference, by the first rule with a finding.

    The cause is `unknown` if no rule does. Each difference is then added to `evidence.earlier`, so
    that the rules can see it when they explain the later ones.
    """
    reported: set[CauseAndDetail] = set()
    evidence.all = differences
    for difference in differences:
        findings = (rule(evidence, difference) for rule in _RULES)
        finding = next(filter(None, findings), ("unknown", ""))
        is_repeated_event = finding in reported and CAUSES[finding[0]].is_event
        difference.cause, difference.why = _KNOCK_ON if is_repeated_event else finding
        difference.remedy = fitted_remedy(evidence, difference)
        reported.add(finding)
        evidence.earlier.append(difference)


def require_known_causes(names: Iterable[str]) -> None:
    """Raise UsageError, with the nearest names, if any of these is not the name of a cause."""
    for name in names:
        if name not in CAUSES:
            nearest = ", ".join(get_close_matches(name, CAUSES, 3, cutoff=0))
            raise UsageError(f"there is no cause {name!r}; the nearest are {nearest}")


def _rule(*causes: Cause) -> Callable[[Rule], Rule]:
    """Add the causes to CAUSES, and return a decorator that puts a rule last in the order."""

    def register(rule: Rule) -> Rule:
        _RULES.append(rule)
        return rule

    CAUSES.update({cause.name: cause for cause in causes})
    return register


@_rule(
    Cause(
        "plugin-load",
        "the user's code loads on the old side only",
        "port it with `plandiff port`, or name a ported copy with {old: ..., modern: ...}",
    )
)
def _plugin_load(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Return `plugin-load` and a sentence if the modern side could not load the user's code."""
    if difference.field != "load":
        return None
    return "plugin-load", describe_load_failure(evidence)


_rule(
    Cause(
        "tool-name",
        "a successor offers a tool under another name, as without its plugin's",
        "give the tool its old name, or accept the new one",
    ),
    Cause(
        "tool-result",
        "a successor sends the model a tool's result as JSON, where the SDK sent its `str`",
        "have the tool's result turned into the same text",
        is_event=True,
    ),
    Cause(
        "tool-error",
        "a successor hides a tool's error from the model, or words it otherwise",
        "catch the error, and give the model the same text",
        is_event=True,
    ),
    Cause(
        "tool-limit",
        "the SDK allows 5 rounds of tool calls, and a successor allows more, but fewer errors",
        "set the successor's limits to the old ones",
        is_event=True,
    ),
    Cause(
        "tool-argument",
        "a successor gives a tool a dict, where the SDK made an object of the annotated class",
        "make the object in the tool's body, and accept the difference",
        is_event=True,
    ),
    Cause(
        "tool-thread",
        "a successor runs a synchronous tool in a thread, where it fails",
        "make the tool asynchronous",
    ),
    Cause(
        "other-provider",
        "a client that names no endpoint goes to OpenAI, where the old side went to Azure",
        "give the client Azure's endpoint",
        is_event=True,
    ),
    Cause(
        "stored-conversation",
        "only one side has the server store the conversation, as the Responses API does by default",
        "set `store` to false, or use the chat API",
    ),
    Cause(
        "repeated-text",
        "the last piece of a stream holds the whole text again, and the program prints that too",
        "skip that piece, or use the chat API",
    ),
)(successor_cause)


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
def _model_settings(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Return a cause and a sentence if the settings or the tools sent to the model differ."""
    return settings_cause(difference) if difference.field == "settings" else None


@_rule(
    Cause(
        "model-destination",
        "the model is asked at another address, with another secret or with other headers",
        "give the modern service the endpoint, the key and the headers that the old one had",
    )
)
def _model_destination(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Return `model-destination` and a sentence if the address, credentials or headers differ."""
    if difference.field != "destination":
        return None
    ways = {"address": "at another address", "credentials": "with another secret"}
    way = ways.get(str(difference.path[0]), "with other headers")
    return "model-destination", f"the modern side asks the model {way}"


@_rule()
def _http_request(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Return a cause and a sentence for a difference in an HTTP request to a service."""
    if difference.field != "http":
        return None
    return _ended_by_error(evidence, difference) or http_cause(evidence, difference)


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
def _while_resuming(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Return a cause and a sentence if the run ends differently because of how it resumed."""
    return resume_cause(evidence, difference) if concerns_run_ending(difference) else None


_rule()(argument_cause)
_rule()(unknown_function_cause)


@_rule()
def _runtime_trap(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Return a cause and a sentence if a known pitfall of the runtime changed how the run ends."""
    trap = target_named(evidence.run.kind.runtime(evidence.run.target)).find_pitfall
    return trap(evidence.old, evidence.modern) if trap and concerns_run_ending(difference) else None


@_rule(
    Cause(
        "retry-loop",
        "one call repeated with the same arguments and the same error more than three times",
        "raise `retry_limit` if the loop would end; if not, bound the flow's tries",
        is_event=True,
    )
)
def _retry_loop(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Return `retry-loop` and a sentence if one side repeated a failing call too often.

    That side must also have repeated the call more often than the other side.
    """
    if not (difference.field == "call" or concerns_run_ending(difference)):
        return None
    for side, other in (("old", "modern"), ("modern", "old")):
        trace: Trace = getattr(evidence, side)
        # The steps of a plan are not retries, however alike they are.
        code = evidence.run.old if side == "old" else evidence.run.modern
        runs_user_code = code.flow or code.entry
        if not (runs_user_code or difference.nesting) or getattr(difference, side) is None:
            continue
        for function, count in evidence.loops[side].items():
            if count > evidence.loops[other].get(function, 0):
                stopped = trace.limit_reached == "retry_limit"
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
def _consumed_plan(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Return `consumed-plan` and a sentence if the old Plan had finished, and so ran no step."""
    consumed = evidence.old.consumed_after
    if not consumed or not concerns_run_ending(difference) or difference.old_step:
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
def _rejected_on_one_side(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Return a cause and a sentence if exactly one side rejected the plan.

    The cause is `function-missing` if a function was not found, and otherwise `plan-rejected` if
    the old side, running no flow, rejected the plan. Return None in any other case.
    """
    rejected = [trace for trace in (evidence.old, evidence.modern) if trace.status == "rejected"]
    if not concerns_run_ending(difference) or len(rejected) != 1:
        return None
    reason = str(rejected[0].error)
    side = "old" if rejected[0] is evidence.old else "modern"
    if re.search(r"NotFound|Failed to find function|not (found|available)", reason):
        return "function-missing", f"the {side} side rejected the plan: {reason}"
    if side == "old" and not evidence.run.old.flow:
        return "plan-rejected", f"the old side rejected the plan: {reason}"
    return None


_rule()(non_text_variable_cause)
_rule()(swallowed_error_cause)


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
def _inside_a_call(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Return a cause and a sentence if a function got the same arguments, but acted differently.

    This covers the function's messages to the model, its nested calls, its value and its error.
    """
    if difference.is_run_level or difference.field == "received" or concerns_run_ending(difference):
        return None
    if _follows_within_step(evidence, difference):
        return _KNOCK_ON
    old, modern = evidence.calls(difference)
    function = difference.functions[-1]
    if finding := template_argument_cause(evidence, difference):
        return finding
    if old is None or modern is None:
        return "function-changed", f"{difference.functions[-2]} calls {function} on one side only"
    if difference.is_one_sided_request:
        return request_count_cause(evidence, difference)
    if difference.field == "messages":
        return "prompt-changed", describe_message_difference(
            difference.old, difference.modern, old.received or {}
        )
    if old.requests and old.error and not modern.error and not evidence.run.model.usage:
        return "reply-without-usage", f"the old connector failed on the reply to {function}"
    if any(call.error and call.error.type == "Unfinished" for call in (old, modern)):
        return None
    if has_same_implementation(evidence, function):
        old_error, modern_error = errors_raised_directly(old, modern)
        if finding := sdk_error_cause(evidence, old_error, modern_error):
            return finding
    return "function-changed", f"{function} got the same arguments, but did something else"


def _follows_within_step(evidence: Evidence, difference: Difference) -> bool:
    """Check whether a difference inside a step follows from the earlier ones in that step."""
    earlier = evidence.earlier_in_same_step(difference)
    is_changed_prompt = difference.field == "messages" and not difference.is_one_sided_request
    # Nothing shows what a function makes of another value. A prompt, though, has it word for word.
    if not is_changed_prompt and any(other.can_have_effects for other in earlier):
        is_reply_changed = all(other.field == "messages" for other in earlier)
        # Two sides seldom get the very same reply, and that must not hide a loop with no end.
        return not (difference.is_one_sided_request and is_reply_changed)
    return not difference.is_one_sided_request and text_follows_from(evidence, earlier, difference)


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
    Cause(
        "setting-not-found",
        "a successor does not read `.env`, or the SDK's variables, so the program lacks a setting",
        "load `.env` in the program, and pass the client its settings",
    ),
)
def _ended_by_error(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Return a cause and a sentence if an error in a flow or a program ended one side early.

    The difference in the error gets the cause. The steps and requests that the side then left out,
    and the rest of the outcome, are knock-ons.
    """
    is_lone_request = difference.is_run_level and difference.is_one_sided_request
    if not (concerns_run_ending(difference) or is_lone_request):
        return None
    if not any(other.field == "error" and other.is_run_level for other in evidence.all):
        return None
    causes_of_this_rule = (
        *("knock-on", "sdk-changed", "driver-failed"),
        *("program-failed", "setting-not-found"),
    )
    earlier_causes = {earlier.cause for earlier in evidence.earlier if earlier.can_have_effects}
    if not earlier_causes.issubset(causes_of_this_rule):
        return None
    old_error, modern_error = errors_raised_directly(evidence.old, evidence.modern)
    finding = None
    if evidence.run.sides_share_flow:
        finding = sdk_error_cause(evidence, old_error, modern_error)
    if evidence.run.kind.result_is_output:
        finding = missing_setting_cause(evidence) or program_failure_cause(evidence)
    if not finding and old_error and evidence.run.old.flow and not evidence.modern.error:
        finding = "driver-failed", f"the old driver raised {old_error}"
    if not finding:
        return None
    is_old_only = difference.modern in (None, ABSENT)
    side_without_it = evidence.modern if is_old_only else evidence.old
    if (difference.field == "call" or is_lone_request) and not side_without_it.error:
        return None
    return finding if difference.field == "error" else _KNOCK_ON


@_rule(
    Cause(
        "test-outcome",
        "a test of the app's own suite ends otherwise, or exists on one side only",
        "run that test on the modern side; `plandiff explain` shows what the suite printed",
    )
)
def _test_outcome(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Return `test-outcome` and an empty sentence if a test's outcome differs."""
    return ("test-outcome", "") if difference.field == "tests" else None


@_rule()
def _lone_request(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Return a cause and a sentence if only one side makes a request outside any function."""
    return request_count_cause(evidence, difference) if difference.is_one_sided_request else None


_rule(
    Cause(
        "program-output",
        "the calls agree, but the output, exit code or a response does not",
        "make the program show what it did before; if the part varies, add a `compare` rule",
    )
)(output_cause)
_rule()(result_text_cause)
_rule()(knock_on_cause)


@_rule(
    Cause(
        "side-effect",
        "the calls agree, but the files, memory or observed state do not",
        "compare what each side's code writes; if it is noise, add a `compare` rule",
    )
)
def _side_effect(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Return `side-effect` and an empty sentence if the files, memory or observed state differ."""
    return ("side-effect", "") if difference.field in EFFECT_FIELDS else None


@_rule()
def _outside_any_call(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Return `prompt-changed` and a sentence if a model request differs that no function made."""
    if difference.is_run_level and difference.field == "messages":
        return "prompt-changed", describe_message_difference(difference.old, difference.modern, {})
    return None


@_rule()
def _same_flow_on_both_sides(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Return `sdk-changed` or else `unknown`, and a sentence, if both sides ran the same flow.

    A flow cannot differ from itself, so this keeps the next rule from blaming the flow.
    """
    if not evidence.run.sides_share_flow:
        return None
    facts = (
        f"one flow ran on {evidence.old.sdk} and on {evidence.modern.sdk}, and no call into the "
        "SDK was seen to answer otherwise"
    )
    return sdk_answer_cause(evidence, difference) or ("unknown", facts)


@_rule(
    Cause(
        "flow-differs",
        "the modern code makes other calls, passes other arguments or ends otherwise",
        "change the flow to do what the old side does",
    )
)
def _flow_differs(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Return `flow-differs` and a sentence if hand-written code acts differently.

    This covers the code's calls, their arguments and its outcome.
    """
    both_ran_to_the_end = {evidence.old.status, evidence.modern.status}.isdisjoint(
        {"timeout", "crashed"}
    )
    if not evidence.run.kind.is_hand_written or not both_ran_to_the_end:
        return None
    if difference.field == "call":
        side = "old" if difference.old_step else "modern"
        return "flow-differs", f"only the {side} side calls {difference.functions[-1]} here"
    if difference.field == "received":
        name = f"`{difference.path[0]}`" if difference.path else "arguments"
        return (
            "flow-differs",
            f"the {evidence.run.kind.noun} passes {difference.functions[-1]} another {name}",
        )
    if difference.is_run_level and difference.field in OUTCOME_FIELDS:
        if evidence.earlier:
            return "flow-differs", "the flow ends otherwise, and no step's value accounts for it"
        return "flow-differs", "the steps hand back the same, but the flow ends otherwise"
    return None
