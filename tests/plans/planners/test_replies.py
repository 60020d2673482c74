import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plandiff.plans.plan import PlanError
from plandiff.plans.planners import parse_plan

PLAIN = st.text(st.characters(exclude_characters="{}", codec="utf-8"))
SHAPES = st.recursive(
    st.none() | st.integers() | st.just("P.f"),
    lambda inner: (
        st.lists(inner)
        | st.dictionaries(
            st.sampled_from(["plan", "function", "parameters", "input", "subtasks", "args"]), inner
        )
    ),
)


@given(PLAIN, st.dictionaries(PLAIN, PLAIN | st.integers()), st.text())
def test_the_first_object_is_the_plan_whatever_prose_is_around_it(before, given, after):
    reply = {"input": "a", "subtasks": [{"function": "P.f"}, {"function": "P.g", "args": given}]}
    first, second = parse_plan(before + json.dumps(reply) + after, "basic").steps
    assert (first.function, first.values) == ("P-f", {"input": "a"})
    assert (second.function, second.values) == ("P-g", given)


@given(SHAPES, st.sampled_from(["basic", "action"]))
def test_any_json_is_read_or_rejected(shape, planner):
    plan = parse_plan(json.dumps(shape), planner)
    assert not (plan.steps and plan.rejection)
    assert plan.steps or plan.rejection or not shape["plan"]["function"]


def test_a_rejection_points_into_the_reply():
    rejection = parse_plan('Sure:\nthis {"input": 1,}', "basic").rejection
    assert rejection.line == 2
    assert rejection.column in (17, 18)


def test_deep_nesting_is_refused():
    with pytest.raises(PlanError, match="nesting"):
        parse_plan('{"input": ' + "[" * 9999 + "]" * 9999 + "}", "basic")
