"""Why a call received something else on each side."""

import html
import re
from typing import Any

from plandiff.compare.differences import ABSENT, Difference
from plandiff.compare.evidence import Evidence
from plandiff.compare.origins import Origin, Position, declares, passed_arguments
from plandiff.plans.executors import QUIRKS
from plandiff.trace import Call, Finding, same


def argument_cause(evidence: Evidence, difference: Difference) -> Finding | None:
    old, modern = evidence.calls(difference)
    if old is None or modern is None:
        return None
    if difference.field == "error" and (name := _default_not_passed(evidence, old, modern)):
        return _quirk("default-required", name)
    # If neither side reached the body, only the errors show that the arguments differed.
    unreached = difference.field == "error" and old.received is None and modern.received is None
    if difference.field != "received" and not unreached:
        return None
    if difference.path:
        read = difference.path[0] == "arguments" and len(difference.path) > 1
        return _explain(evidence, difference, str(difference.path[1 if read else 0]))

    # A side never reached the body. The arguments that were passed differently come first.
    for name in _lacked(old):
        if name not in {*modern.given, *_lacked(modern)}:
            return _quirk("default-required", name)
    names = [*{**old.given, **modern.given}]
    if old.context:
        # A context holds more than any body asks for.
        names = _lacked(modern) or [*modern.given]
    names.sort(key=lambda name: same(_passed(old, name), _passed(modern, name)))
    findings = [_explain(evidence, difference, name) for name in names]
    failure = old.error if old.received is None else modern.error
    for name, finding in zip(names, findings, strict=True):
        # A default that was passed does no harm unless it is what the SDK complained of.
        harmless = finding and finding[0] in ("default-applied", "omitted-as-none")
        if finding and not (
            harmless and old.received is not None and f" {name} " not in str(failure)
        ):
            if finding[0] == "argument-coercion":
                return finding[0], f"the SDK could not convert an argument: {failure}"
            return finding
    return None


def _default_not_passed(evidence: Evidence, old: Call, modern: Call) -> str | None:
    """The declared entry that a body failed for want of. Only a sequential plan fills those in."""
    if evidence.run.planner == "sequential" or not (old.context and old.error) or modern.error:
        return None
    name = old.error.message.strip("'")
    is_missed = old.error.type == "KeyError" and name in old.context.missed
    return name if is_missed and name in old.context.declared else None


def _lacked(call: Call) -> list[str]:
    """The parameter for want of which the SDK did not run the body."""
    is_refused = call.received is None and call.error
    return re.findall(r"Parameter (\w+) is required", str(call.error)) if is_refused else []


def _explain(evidence: Evidence, difference: Difference, name: str) -> Finding | None:
    old, modern = evidence.calls(difference)
    assert old is not None and modern is not None
    passed = _passed(old, name), _passed(modern, name)
    if old.context and (finding := _in_a_context(evidence, difference, name)):
        return finding
    if same(*passed):
        if passed[0] is ABSENT:
            return "function-changed", f"`{name}` has another default on each side"
        return (
            "argument-coercion",
            f"both sides were passed the same `{name}`, and converted it differently",
        )
    if difference.nesting:
        return _in_nested_call(evidence, difference, name, *passed)
    assert difference.old_step and difference.modern_step
    position = evidence.old_walk.at(difference.old_step - 1)
    if position is None:
        return None
    return _in_step(evidence, difference, position, name, *passed)


def _in_a_context(evidence: Evidence, difference: Difference, name: str) -> Finding | None:
    old, modern = evidence.calls(difference)
    assert old and old.context and modern
    if modern.received is not None and name not in modern.received:
        return "function-changed", f"the old body reads `{name}`, and the modern one does not"
    if _passed(old, name) is ABSENT and _passed(modern, name) is None:
        return "argument-coercion", f"a context cannot hold None, so the old body got no `{name}`"
    is_planned = not (difference.nesting or evidence.run.kind.is_hand_written)
    if is_planned and name == old.context.text_name != "input":
        return _quirk("input-by-position", name)
    position = evidence.old_walk.at((difference.old_step or 0) - 1) if is_planned else None
    has_default = name == "input" and old.context.declared.get(name)
    is_unsaid = position and name not in map(str.lower, position.step.arguments)
    if has_default and is_unsaid and evidence.run.planner == "sequential":
        return _quirk("default-applied", name)
    writers = (c for c in evidence.old.walk() if c.number < old.number and name.lower() in c.wrote)
    if not position and any(same(c.wrote[name.lower()], _passed(old, name)) for c in writers):
        return _quirk("context-write", name, name.lower())
    return None


def _in_nested_call(
    evidence: Evidence, difference: Difference, name: str, old: Any, modern: Any
) -> Finding | None:
    texts = isinstance(old, str) and isinstance(modern, str)
    if texts and (html.escape(old) == modern or html.escape(modern) == old):
        outer = difference.functions[-2]
        return "template-escaping", f"{outer} passed `{name}` on HTML-escaped on one side only"
    if evidence.earlier_in_step(difference):
        return "knock-on", ""
    if any(isinstance(a, list | dict) and b == str(a) for a, b in ((old, modern), (modern, old))):
        return (
            "template-argument",
            f"{difference.functions[-2]} made `{name}` text on one side only",
        )
    if old is None and modern is ABSENT:
        return "omitted-as-none", f"nothing supplied `{name}`, and the old side passed None"
    return "function-changed", f"{difference.functions[-2]} passed another `{name}` to this call"


def _in_step(
    evidence: Evidence, difference: Difference, position: Position, name: str, old: Any, modern: Any
) -> Finding | None:
    assert difference.old_step and difference.modern_step
    was, now = evidence.old.steps[: difference.old_step], evidence.modern.steps
    is_the_text = was[-1].context and name in ("input", was[-1].context.text_name)
    if is_the_text and was[1:] and was[-2].error and not now[difference.modern_step - 2].error:
        # A context keeps its input through a failure.
        return "knock-on", ""
    declared = declares(was[-1], name)
    by_old_rules = position.by_old_rules(name, declared=declared)
    # What the plan says, given the old side's texts and given the modern side's.
    written = position.as_written(name)
    modern_position = evidence.modern_walk.at(difference.modern_step - 1) or position
    modern_written = modern_position.as_written(name)
    if not _is(modern_written, modern):
        return None

    if not _is(by_old_rules, old):
        if by_old_rules is None or by_old_rules.source == "goal" or by_old_rules.value is ABSENT:
            return _default_passed(evidence, name, old)
        return None
    if by_old_rules is None:
        return None
    if not _is(written, old):
        if by_old_rules.quirk is None:
            return None
        return _quirk(by_old_rules.quirk, name, by_old_rules.variable)
    return _from_texts(evidence, written) if written else None


def _default_passed(evidence: Evidence, name: str, old: Any) -> Finding | None:
    if evidence.run.old.flow or old is ABSENT:
        return None
    return _quirk("omitted-as-none" if old is None else "default-applied", name)


def _quirk(quirk: str, name: str, variable: str = "") -> Finding:
    return quirk, QUIRKS[quirk].detail.format(name=name, variable=variable)


def _from_texts(evidence: Evidence, origin: Origin) -> Finding | None:
    """Both sides did as the plan says, so the text of an earlier step must differ."""
    for index in sorted(origin.steps):
        if index < len(evidence.modern.steps) and (finding := text_cause(evidence, index, index)):
            return finding
    return None


def text_cause(evidence: Evidence, old_index: int, modern_index: int) -> Finding | None:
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
    first, joined = sorted([old.text or "", modern.text or ""], key=len)
    if joined.startswith(f"{first},") and isinstance(old.value, list | dict):
        return "list-as-text", (
            f"step {old_index + 1}, {old.function}, returned a list. Its text is the first item "
            "on one side, and all items joined by commas on the other"
        )
    return None


def _passed(call: Call, name: str) -> Any:
    if call.context:
        return call.given.get("input" if name == call.context.text_name else name.lower(), ABSENT)
    return next((value for key, value, _ in passed_arguments(call) if key == name), ABSENT)


def _is(origin: Origin | None, value: Any) -> bool:
    return value is ABSENT if origin is None else same(origin.value, value)
