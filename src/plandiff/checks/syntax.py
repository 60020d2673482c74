"""Rules that need only a plan's text: why the parser rejects it, and what it passes over."""

import re
from collections.abc import Iterator
from xml.parsers.expat import errors

from plandiff.checks.rules import Finding
from plandiff.plans.plan import Plan, Rejection
from plandiff.plans.planners.sequential import STEP_PREFIX

_OPENING = re.compile(r"<plan\b")
_JSON = re.compile(r"""[{\[]\s*["'][\w ]+["']\s*[:,\]]""")
_OPEN_VALUE = re.compile(r"""<[^"'<>]*(?:(?:"[^"]*"|'[^']*')[^"'<>]*)*(?:"[^"]*|'[^']*)""")
_LIKE_A_STEP = re.compile(r"(?i).*[-.].*|function.*|step|call|invoke")
_NOT_XML = "the reply is JSON, not XML", "Name its planner, as in `planner: basic`."
_EXCERPT = 24


def text_findings(plan: Plan) -> Iterator[Finding]:
    if plan.planner != "sequential":
        yield from _in_json(plan)
        return
    if plan.rejection:
        yield _rejected(plan.text, plan.rejection)
        return
    dropped = list(_dropped(plan))
    yield from dropped
    if not plan.steps and all(finding.rule != "dropped-step" for finding in dropped):
        reason, remedy = _why_empty(plan.text)
        yield Finding(
            "no-steps", f"{reason}, so nothing runs and the plan succeeds", own_remedy=remedy
        )


def _in_json(plan: Plan) -> Iterator[Finding]:
    if rejection := plan.rejection:
        message = f"the {plan.planner} planner cannot read this: {rejection.reason}"
        remedy = "Mend the reply's JSON, or name the `planner` that it was for."
        yield Finding("rejected-plan", message, rejection.line, rejection.column, own_remedy=remedy)
    elif not plan.steps:
        message = "the plan names no function, so nothing runs and the plan succeeds"
        yield Finding("no-steps", message, own_remedy="Name one, as Plugin.function.")


def _why_empty(text: str) -> tuple[str, str]:
    if _JSON.search(text):
        return _NOT_XML
    return "the plan has no step" if _OPENING.search(text) else "the reply has no <plan>", ""


def _dropped(plan: Plan) -> Iterator[Finding]:
    wrappers = {tag.parent for tag in plan.dropped if tag.tag.startswith(STEP_PREFIX)}
    for tag in plan.dropped:
        if tag.tag.startswith(STEP_PREFIX):
            where = "outside <plan>" if tag.parent == "xml" else f"inside <{tag.parent}>"
            yield Finding("dropped-step", f"<{tag.tag}> is {where}, and never runs", tag.line)
        elif tag.tag in wrappers:
            continue
        elif _LIKE_A_STEP.fullmatch(tag.tag):
            message = f"<{tag.tag}> does not start with `{STEP_PREFIX}`, and never runs"
            yield Finding("dropped-step", message, tag.line)
        else:
            yield Finding("dropped-tag", f"<{tag.tag}> is not a step, and is passed over", tag.line)


def _rejected(text: str, rejection: Rejection) -> Finding:
    start = sum(len(line) + 1 for line in text.split("\n")[: rejection.line - 1])
    # The parser can stop past the end, in the tag that it wraps the text in.
    offset = max(min(start + rejection.column, len(text.rstrip())) - 1, 0)
    reason, remedy = _likely_reason(text, offset, rejection.reason)
    start = text.rfind("\n", 0, offset) + 1
    excerpt = text[max(start, offset - _EXCERPT) : offset + _EXCERPT].split("\n")[0].strip()
    message = f"{reason}. The parser stops near `{excerpt}`"
    line = text.count("\n", 0, offset) + 1
    return Finding("rejected-plan", message, line, offset - start + 1, own_remedy=remedy)


def _likely_reason(text: str, offset: int, complaint: str) -> tuple[str, str]:
    head, closing, _ = text.partition("</plan>")
    openings = len(_OPENING.findall(head))
    if not openings:
        return _NOT_XML if _JSON.search(text) else ("the reply has no <plan>", "")
    if not closing:
        return "<plan> has no closing tag", "Add </plan>, and check that no step was cut off."
    if openings > 1:
        return "the prose before the plan mentions <plan>", "Take the prose out."
    if complaint == errors.XML_ERROR_DUPLICATE_ATTRIBUTE:
        return "an attribute is repeated", "Keep one of them."
    if complaint == errors.XML_ERROR_UNDEFINED_ENTITY:
        return "an & starts an entity that XML lacks", "Write the character itself, or & as &amp;."
    if complaint == errors.XML_ERROR_TAG_MISMATCH:
        return "a tag has no closing tag", "End each step with />."
    return _bad_character(text[:offset], text[offset]) or (complaint, "")


def _bad_character(before: str, character: str) -> tuple[str, str] | None:
    tag = before[before.rfind("<") :]
    if re.search(r"&[\w#.:-]*\Z", tag):
        return "there is a raw &", "Write & as &amp;."
    if character == "<" and _OPEN_VALUE.fullmatch(tag):
        return "there is a raw < in a value", "Write < as &lt;, or close the value's quote."
    if tag == "<":
        return "there is a raw <", "Write < as &lt;."
    if character == "<":
        return "a tag is not closed", "End each step with />."
    if tag.startswith("<!--"):
        return "a comment has -- in it", "Take the -- out."
    if tag.rstrip().endswith("="):
        return "a value is not in plain quotes", 'Put " round the value.'
    if re.search(r"""["'][\w\s]*\Z""", tag) and character.isprintable():
        return (
            "there are nested quotes, or no space after a value",
            "Write an inner quote as &quot;, or put the other kind round the value.",
        )
    return None
