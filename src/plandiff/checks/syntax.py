"""This module checks a plan's text alone: why the old parser rejects it, and what it skips.

A sequential plan is XML, and the plans of the other planners are JSON.
"""

import re
from collections.abc import Iterator
from xml.parsers.expat import errors

from plandiff.checks.rules import Finding
from plandiff.plans.plan import Plan, Rejection
from plandiff.plans.planners.sequential import STEP_PREFIX

_PLAN_OPENING_TAG = re.compile(r"<plan\b")
_LOOKS_LIKE_JSON = re.compile(r"""[{\[]\s*["'][\w ]+["']\s*[:,\]]""")
_TAG_WITH_OPEN_QUOTE = re.compile(r"""<[^"'<>]*(?:(?:"[^"]*"|'[^']*')[^"'<>]*)*(?:"[^"]*|'[^']*)""")
_LOOKS_LIKE_A_STEP = re.compile(r"(?i).*[-.].*|function.*|step|call|invoke")
_NOT_XML = "the reply is JSON, not XML", "Name its planner, as in `planner: basic`."
# This many characters are quoted on each side of the place where the parser stops.
_EXCERPT_RADIUS = 24


def text_findings(plan: Plan) -> Iterator[Finding]:
    """Yield the findings for a plan that is rejected, has tags that never run, or has no steps."""
    if plan.planner != "sequential":
        yield from _json_plan_findings(plan)
        return
    if plan.rejection:
        yield _rejection_finding(plan.text, plan.rejection)
        return
    dropped = list(_dropped_tag_findings(plan))
    yield from dropped
    if not plan.steps and all(finding.rule != "dropped-step" for finding in dropped):
        reason, remedy = _why_empty(plan.text)
        yield Finding(
            "no-steps", f"{reason}, so nothing runs and the plan succeeds", own_remedy=remedy
        )


def _json_plan_findings(plan: Plan) -> Iterator[Finding]:
    """Yield a finding if a basic or an action plan is rejected, or names no function."""
    if rejection := plan.rejection:
        message = f"the {plan.planner} planner cannot read this: {rejection.reason}"
        remedy = "Mend the reply's JSON, or name the `planner` that it was for."
        yield Finding("rejected-plan", message, rejection.line, rejection.column, own_remedy=remedy)
    elif not plan.steps:
        message = "the plan names no function, so nothing runs and the plan succeeds"
        yield Finding("no-steps", message, own_remedy="Name one, as Plugin.function.")


def _why_empty(text: str) -> tuple[str, str]:
    """Return why an XML plan has no steps, and a remedy, which is "" if the rule's own will do."""
    if _LOOKS_LIKE_JSON.search(text):
        return _NOT_XML
    if _PLAN_OPENING_TAG.search(text):
        return "the plan has no step", ""
    return "the reply has no <plan>", ""


def _dropped_tag_findings(plan: Plan) -> Iterator[Finding]:
    """Yield a finding for each XML tag that the parser skips, whether or not it is a step.

    The finding is `dropped-step` for a step or a tag that looks like one, and `dropped-tag` for any
    other tag. A tag that only wraps a skipped step gets no finding, since the step's finding names
    that tag.
    """
    wrappers = {tag.parent for tag in plan.dropped if tag.tag.startswith(STEP_PREFIX)}
    for tag in plan.dropped:
        if tag.tag.startswith(STEP_PREFIX):
            where = "outside <plan>" if tag.parent == "xml" else f"inside <{tag.parent}>"
            yield Finding("dropped-step", f"<{tag.tag}> is {where}, and never runs", tag.line)
        elif tag.tag in wrappers:
            continue
        elif _LOOKS_LIKE_A_STEP.fullmatch(tag.tag):
            message = f"<{tag.tag}> does not start with `{STEP_PREFIX}`, and never runs"
            yield Finding("dropped-step", message, tag.line)
        else:
            yield Finding("dropped-tag", f"<{tag.tag}> is not a step, and is passed over", tag.line)


def _rejection_finding(text: str, rejection: Rejection) -> Finding:
    """Return the finding for malformed XML, with the likely mistake, its place and an excerpt."""
    lines_before = text.split("\n")[: rejection.line - 1]
    reported_offset = sum(len(line) + 1 for line in lines_before) + rejection.column
    # The parser can stop past the end, in the tag that it wraps the text in.
    offset = max(min(reported_offset, len(text.rstrip())) - 1, 0)
    reason, remedy = _likely_reason(text, offset, rejection.reason)
    line_start = text.rfind("\n", 0, offset) + 1
    excerpt = (
        text[max(line_start, offset - _EXCERPT_RADIUS) : offset + _EXCERPT_RADIUS]
        .split("\n")[0]
        .strip()
    )
    message = f"{reason}. The parser stops near `{excerpt}`"
    line = text.count("\n", 0, offset) + 1
    return Finding("rejected-plan", message, line, offset - line_start + 1, own_remedy=remedy)


def _likely_reason(text: str, offset: int, parser_error: str) -> tuple[str, str]:
    """Return the likely mistake in XML that the parser rejects at `offset`, and a remedy or ""."""
    head, closing, _ = text.partition("</plan>")
    openings = len(_PLAN_OPENING_TAG.findall(head))
    if not openings:
        return _NOT_XML if _LOOKS_LIKE_JSON.search(text) else ("the reply has no <plan>", "")
    if not closing:
        return "<plan> has no closing tag", "Add </plan>, and check that no step was cut off."
    if openings > 1:
        return "the prose before the plan mentions <plan>", "Take the prose out."
    if parser_error == errors.XML_ERROR_DUPLICATE_ATTRIBUTE:
        return "an attribute is repeated", "Keep one of them."
    if parser_error == errors.XML_ERROR_UNDEFINED_ENTITY:
        return "an & starts an entity that XML lacks", "Write the character itself, or & as &amp;."
    if parser_error == errors.XML_ERROR_TAG_MISMATCH:
        return "a tag has no closing tag", "End each step with />."
    return _diagnose_xml_character(text[:offset], text[offset]) or (parser_error, "")


def _diagnose_xml_character(before: str, character: str) -> tuple[str, str] | None:
    """Return the mistake and its remedy for the character at which the XML parser stopped.

    `before` is the text up to that character. The mistakes are a raw & or <, an unclosed tag, a bad
    comment and wrong quotes. Return None if none of them fits.
    """
    tag = before[before.rfind("<") :]
    if re.search(r"&[\w#.:-]*\Z", tag):
        return "there is a raw &", "Write & as &amp;."
    if character == "<" and _TAG_WITH_OPEN_QUOTE.fullmatch(tag):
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
