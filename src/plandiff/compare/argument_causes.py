"""This module finds the cause when a call received different arguments on the two sides.

The functions here return a finding, which is the name of a cause with a sentence about this run. A
"context" is the SKContext of the earliest SDKs: text variables that a function's body reads and
writes, in place of parameters.
"""

import html
import re
from typing import Any

from plandiff.compare.differences import ABSENT, Difference
from plandiff.compare.evidence import Evidence
from plandiff.compare.origins import Origin, Position, declares, passed_arguments
from plandiff.plans.executors import QUIRKS
from plandiff.trace import Call, CauseAndDetail, same


def argument_cause(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Return a (cause, sentence) pair if a call's arguments differ, or led to another error.

    Return None if the difference is of another kind, or if the traces prove no cause.
    """
    old, modern = evidence.calls(difference)
    if old is None or modern is None:
        return None
    if difference.field == "error" and (name := _default_not_passed(evidence, old, modern)):
        return _quirk_finding("default-required", name)
    # If neither side reached the body, only the errors show that the arguments differed.
    failed_before_both_bodies = (
        difference.field == "error" and old.received is None and modern.received is None
    )
    if difference.field != "received" and not failed_before_both_bodies:
        return None
    if not difference.path:
        return _explain_unreached_body(evidence, difference, old, modern)
    # The entries that a body read from its KernelArguments are listed under "arguments".
    is_read_entry = difference.path[0] == "arguments" and len(difference.path) > 1
    argument = difference.path[1] if is_read_entry else difference.path[0]
    return _explain_argument(evidence, difference, str(argument))


def _explain_unreached_body(
    evidence: Evidence, difference: Difference, old: Call, modern: Call
) -> CauseAndDetail | None:
    """Return a (cause, sentence) pair for the argument that kept a side from the body, or None."""
    for name in _missing_parameters(old):
        if name not in {*modern.given, *_missing_parameters(modern)}:
            return _quirk_finding("default-required", name)
    names = list(old.given | modern.given)
    if old.context:
        # A context holds more variables than any one body asks for.
        names = _missing_parameters(modern) or list(modern.given)
    # The arguments that were passed differently come first, as the likeliest to be at fault.
    names.sort(key=lambda name: same(_passed_value(old, name), _passed_value(modern, name)))
    findings = [_explain_argument(evidence, difference, name) for name in names]
    failure = old.error if old.received is None else modern.error
    for name, finding in zip(names, findings, strict=True):
        if finding is None:
            continue
        cause, _ = finding
        # A default that was passed does no harm, unless the SDK's error names that parameter.
        is_default = cause in ("default-applied", "omitted-as-none")
        if is_default and old.received is not None and f" {name} " not in str(failure):
            continue
        if cause == "argument-coercion":
            return cause, f"the SDK could not convert an argument: {failure}"
        return finding
    return None


def _default_not_passed(evidence: Evidence, old: Call, modern: Call) -> str | None:
    """Return the declared context variable whose absence made only the old body fail, or None.

    Only a sequential plan puts the declared defaults into the context.
    """
    if evidence.run.planner == "sequential" or not (old.context and old.error) or modern.error:
        return None
    name = old.error.message.strip("'")
    is_missed = old.error.type == "KeyError" and name in old.context.missed
    return name if is_missed and name in old.context.declared else None


def _missing_parameters(call: Call) -> list[str]:
    """Return the required parameters whose absence kept the SDK from running the call's body."""
    if call.received is None and call.error:
        return re.findall(r"Parameter (\w+) is required", str(call.error))
    return []


def _explain_argument(
    evidence: Evidence, difference: Difference, name: str
) -> CauseAndDetail | None:
    """Return a (cause, sentence) pair for the argument `name`, or None if no cause is proven."""
    old, modern = evidence.calls(difference)
    assert old is not None and modern is not None
    old_value, modern_value = _passed_value(old, name), _passed_value(modern, name)
    if old.context and (finding := _context_argument_cause(evidence, difference, name)):
        return finding
    if same(old_value, modern_value):
        if old_value is ABSENT:
            return "function-changed", f"`{name}` has another default on each side"
        return (
            "argument-coercion",
            f"both sides were passed the same `{name}`, and converted it differently",
        )
    if difference.nesting:
        return _nested_argument_cause(evidence, difference, name, old_value, modern_value)
    assert difference.old_step and difference.modern_step
    position = evidence.old_walk.at(difference.old_step - 1)
    if position is None:
        return None
    return _step_argument_cause(evidence, difference, position, name, old_value, modern_value)


def _context_argument_cause(
    evidence: Evidence, difference: Difference, name: str
) -> CauseAndDetail | None:
    """Return a (cause, sentence) pair if the old body's context explains `name`, or else None."""
    old, modern = evidence.calls(difference)
    assert old and old.context and modern
    if modern.received is not None and name not in modern.received:
        return "function-changed", f"the old body reads `{name}`, and the modern one does not"
    if _passed_value(old, name) is ABSENT and _passed_value(modern, name) is None:
        return "argument-coercion", f"a context cannot hold None, so the old body got no `{name}`"
    is_plan_step = not (difference.nesting or evidence.run.kind.is_hand_written)
    if is_plan_step and name == old.context.text_name and name != "input":
        return _quirk_finding("input-by-position", name)
    position = evidence.old_walk.at((difference.old_step or 0) - 1) if is_plan_step else None
    if position:
        has_default = name == "input" and old.context.declared.get(name)
        is_set_by_step = name in map(str.lower, position.step.arguments)
        if has_default and not is_set_by_step and evidence.run.planner == "sequential":
            return _quirk_finding("default-applied", name)
        return None
    variable = name.lower()
    for call in evidence.old.walk():
        wrote_it_earlier = call.number < old.number and variable in call.wrote
        if wrote_it_earlier and same(call.wrote[variable], _passed_value(old, name)):
            return _quirk_finding("context-write", name, variable)
    return None


def _nested_argument_cause(
    evidence: Evidence, difference: Difference, name: str, old: Any, modern: Any
) -> CauseAndDetail | None:
    """Return a (cause, sentence) pair when a nested call got a different `name` on each side.

    `old` and `modern` are the values that were passed. The cause is `function-changed` if no more
    specific one fits.
    """
    caller = difference.functions[-2]
    are_texts = isinstance(old, str) and isinstance(modern, str)
    if are_texts and (html.escape(old) == modern or html.escape(modern) == old):
        return "template-escaping", f"{caller} passed `{name}` on HTML-escaped on one side only"
    if evidence.earlier_in_same_step(difference):
        return "knock-on", ""
    for value, other in ((old, modern), (modern, old)):
        if isinstance(value, list | dict) and other == str(value):
            return "template-argument", f"{caller} made `{name}` text on one side only"
    if old is None and modern is ABSENT:
        return "omitted-as-none", f"nothing supplied `{name}`, and the old side passed None"
    return "function-changed", f"{caller} passed another `{name}` to this call"


def _step_argument_cause(
    evidence: Evidence, difference: Difference, position: Position, name: str, old: Any, modern: Any
) -> CauseAndDetail | None:
    """Return a (cause, sentence) pair when a plan's step got a different `name` on each side.

    `old` and `modern` are the values that were passed. They are checked against what the old
    executor's rules and the plan as written predict. Return None if no prediction fits.
    """
    assert difference.old_step and difference.modern_step
    old_steps_so_far = evidence.old.steps[: difference.old_step]
    old_call = old_steps_so_far[-1]
    is_context_input = old_call.context and name in ("input", old_call.context.text_name)
    if is_context_input and difference.old_step > 1 and difference.modern_step > 1:
        previous_old = old_steps_so_far[-2]
        if previous_old.error and not evidence.modern.steps[difference.modern_step - 2].error:
            # A context keeps its input when a step fails.
            return "knock-on", ""
    by_executor = position.as_old_executor_passes(name, declared=declares(old_call, name))
    # The plan as written is worked out twice, from the texts of each side's earlier steps.
    old_as_written = position.as_written(name)
    modern_position = evidence.modern_walk.at(difference.modern_step - 1) or position
    modern_as_written = modern_position.as_written(name)
    if not _predicts(modern_as_written, modern):
        return None

    if not _predicts(by_executor, old):
        if by_executor is None or by_executor.source == "goal" or by_executor.value is ABSENT:
            return _default_cause(evidence, name, old)
        return None
    if by_executor is None:
        return None
    if not _predicts(old_as_written, old):
        if by_executor.quirk is None:
            return None
        return _quirk_finding(by_executor.quirk, name, by_executor.variable)
    return _source_step_cause(evidence, old_as_written) if old_as_written else None


def _default_cause(evidence: Evidence, name: str, old: Any) -> CauseAndDetail | None:
    """Return a (quirk, sentence) pair for a value that only the old executor itself supplied.

    The quirk is `omitted-as-none` if the value, `old`, is None, and `default-applied` otherwise.
    Return None if nothing was passed, or if the old side runs a flow.
    """
    if evidence.run.old.flow or old is ABSENT:
        return None
    return _quirk_finding("omitted-as-none" if old is None else "default-applied", name)


def _quirk_finding(quirk: str, name: str, variable: str = "") -> CauseAndDetail:
    """Return a (quirk, sentence) pair, with the argument and the variable in the sentence."""
    return quirk, QUIRKS[quirk].detail.format(name=name, variable=variable)


def _source_step_cause(evidence: Evidence, origin: Origin) -> CauseAndDetail | None:
    """Return a (cause, sentence) pair for an earlier step that the argument was built from.

    This is for an argument that both sides passed as the plan says, so that only such a step's text
    can differ. Return None if `text_cause` explains none of those steps.
    """
    for index in sorted(origin.steps):
        if index < len(evidence.modern.steps) and (finding := text_cause(evidence, index, index)):
            return finding
    return None


def text_cause(evidence: Evidence, old_index: int, modern_index: int) -> CauseAndDetail | None:
    """Return a (cause, sentence) pair that says why two steps passed on different text.

    The cause is `knock-on` if the steps' values differ, or only one step failed, and a difference
    came earlier. For equal values, it is `input-passed-on` if the old step had a context and
    returned nothing, and `list-as-text` if the sides made different text of a list. Return None if
    the texts are equal, or if no cause fits.
    """
    old, modern = evidence.old.steps[old_index], evidence.modern.steps[modern_index]
    if (old.text or "") == (modern.text or ""):
        return None
    if not same(old.value, modern.value) or bool(old.error) != bool(modern.error):
        return ("knock-on", "") if evidence.earlier else None
    if old.context and old.value is None:
        return "input-passed-on", (
            f"step {old_index + 1}, {old.function}, returned nothing. On the old side its input "
            "went on, and on the modern side empty text"
        )
    shorter, longer = sorted([old.text or "", modern.text or ""], key=len)
    if longer.startswith(f"{shorter},") and isinstance(old.value, list | dict):
        return "list-as-text", (
            f"step {old_index + 1}, {old.function}, returned a list. Its text is the first item "
            "on one side, and all items joined by commas on the other"
        )
    return None


def _passed_value(call: Call, name: str) -> Any:
    """Return the value that the call was passed for `name`, before coercion, or else ABSENT."""
    if call.context:
        return call.given.get("input" if name == call.context.text_name else name.lower(), ABSENT)
    return next((value for key, value, _ in passed_arguments(call) if key == name), ABSENT)


def _predicts(origin: Origin | None, value: Any) -> bool:
    """Check whether `value` is what the origin predicts. An origin of None predicts ABSENT."""
    return value is ABSENT if origin is None else same(origin.value, value)
