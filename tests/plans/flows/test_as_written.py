"""Plan text is data: in edits, and in the flow that is written from it."""

import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plandiff.plans import edits
from plandiff.plans.flows import python_text
from plandiff.plans.flows.as_written import translate
from plandiff.plans.plan import PlanError, Step
from plandiff.plans.planners import parse_plan

TEXT = st.text(st.sampled_from("\"'\\{}$\n\r\t#<>&)(;a_ é\u2028\u202e"), max_size=12)
NAME = st.sampled_from(["input", "class", "arguments", "a-b", "self", "x", "setContextVariable"])
STEP = st.builds(
    Step,
    st.sampled_from(["P-run", "P-class", "Q-run", "text", "a.b-1"]),
    st.dictionaries(NAME, TEXT, max_size=3),
    comments=st.tuples(TEXT),
)


@given(st.text())
def test_a_literal_is_its_text(text):
    assert ast.literal_eval(python_text.literal(text)) == text
    assert eval(python_text.f_string([(text, "1"), (text, "")])) == f"{text}1{text}"


@given(st.lists(STEP, max_size=4), TEXT, st.booleans())
def test_nothing_in_a_plan_becomes_code(steps, goal, allow_missing):
    plan = edits.plan_from_steps(steps)
    assert [step.attributes for step in plan.steps] == [step.attributes for step in steps]
    tree = ast.parse(translate(plan, goal, allow_missing=allow_missing))
    called = [ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)]
    assert called.count("kernel.invoke") == len(steps)
    assert set(called) <= {
        *("kernel.invoke", "kernel.get_function", "arguments.get", "arguments.setdefault"),
        *("copy", "str", "text_of", "merged", "find", "combined.update", "RuntimeError"),
        *("as_arguments", "isinstance", "arguments.update", "KernelArguments"),
    }


@pytest.mark.parametrize(
    ("text", "functions"),
    [
        ("Sure & so:\n<plan><function.A-a/></plan><plan><function.B-b/></plan>", ["A-a"]),
        ("<plan><function.A-a/></plan> or <plan><function.B-b/></plan>", ["A-a", "B-b"]),
        ("<plan><if><function.A-a/></if><B-b/></plan>", []),
        ("no plan at all", []),
    ],
)
def test_steps_are_found_where_the_old_parser_finds_them(text, functions):
    assert [step.function for step in parse_plan(text).steps] == functions


def test_entities_are_never_expanded():
    plan = parse_plan('<!DOCTYPE p [<!ENTITY e "x">]>\n<plan><function.A-a b="&e;"/></plan>')
    assert (plan.rejection.reason, plan.rejection.line) == ("undefined entity", 2)


def test_an_edit_cannot_smuggle_in_markup():
    plan = parse_plan("<plan><function.A-a/></plan>")
    with pytest.raises(PlanError):
        edits.set_attributes(plan, 1, {'x="1"/><function.B-b y': "2"})
