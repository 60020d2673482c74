"""Why a plan is rejected, and what the parser passes over."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plandiff.checks.syntax import text_findings
from plandiff.plans.planners import parse_plan


@pytest.mark.parametrize(
    ("text", "rule", "reason"),
    [
        ('<plan><function.A-b x="R&D"/></plan>', "rejected-plan", "raw &"),
        ('<plan><function.A-b x="é & b"/></plan>', "rejected-plan", "raw &"),
        ('<plan><function.A-b x="a?b=1&c=2"/></plan>', "rejected-plan", "raw &"),
        ('<plan><function.A-b x="&nbsp;"/></plan>', "rejected-plan", "entity"),
        ('Sure: <plan><function.A-b x="1 < 2"/></plan>', "rejected-plan", "raw <"),
        ('<plan><function.A-b x="say "hi" now"/></plan>', "rejected-plan", "nested quotes"),
        ('<plan><function.A-b x="{"a": 1}"/></plan>', "rejected-plan", "nested quotes"),
        ("<plan><function.A-b x='it's'/></plan>", "rejected-plan", "nested quotes"),
        ("<plan><function.A-b x=“a”/></plan>", "rejected-plan", "plain quotes"),
        ('<plan><function.A-b x="1" x="2"/></plan>', "rejected-plan", "repeated"),
        ("<plan>\n<function.A-b/>\n", "rejected-plan", "<plan> has no closing tag"),
        ("<plan><function.A-b></plan>", "rejected-plan", "a tag has no closing tag"),
        ("Here is the <plan>:\n<plan><function.A-b/></plan>", "rejected-plan", "prose"),
        ('{"input": "a & b", "subtasks": []}', "rejected-plan", "JSON"),
        ('```json\n{"subtasks": []}\n```', "no-steps", "JSON"),
        ("I cannot help.", "no-steps", "no <plan>"),
        ("<plan/>", "no-steps", "no step"),
        ("<plan><A-b/></plan>", "dropped-step", "`function.`"),
        ("<plan><if><function.A-b/></if></plan>", "dropped-step", "inside <if>"),
        ("<plan><goal>x</goal><function.A-b/></plan>", "dropped-tag", "<goal>"),
    ],
)
def test_the_likely_reason(text, rule, reason):
    (finding,) = text_findings(parse_plan(text))
    assert finding.rule == rule
    assert reason in finding.message


@given(st.lists(st.sampled_from(["<plan>", "</plan>", "<function.A-b", "/>", *"\n\r&<\"'= é"])))
def test_a_finding_is_always_inside_the_text(pieces):
    text = "".join(pieces)
    for finding in text_findings(parse_plan(text)):
        assert 1 <= finding.line <= len(text.splitlines()) + 1
