"""What the flow that plandiff writes must do on every runtime that takes a fixed chain of steps."""

import pytest


@pytest.fixture(
    params=[
        "process",
        pytest.param("agentscope", marks=pytest.mark.sweep),
        pytest.param("agent-framework", marks=pytest.mark.sweep),
    ]
)
def target(request):
    return request.param


def test_a_saved_variable_reaches_a_later_step(run_steps):
    result = run_steps('strip setContextVariable="NAME"', 'label input="$NAME" prefix="item"')
    assert (result.verdict, result.modern.result) == ("same", "item: tea")
    assert [step.function for step in result.modern.steps] == ["p-strip", "p-label"]


def test_a_long_plan_runs_to_its_end(run_steps):
    result = run_steps(*["strip"] * 150)
    assert (result.verdict, len(result.modern.steps)) == ("same", 150)


def test_an_empty_plan_completes(run_steps):
    modern = run_steps().modern
    assert (modern.status, modern.result, modern.steps) == ("completed", "", [])


def test_none_does_not_end_the_chain(run_steps):
    modern = run_steps("nothing", 'strip input=" on "').modern
    assert (modern.status, modern.result) == ("completed", "on")


def test_an_unknown_function_is_rejected_before_any_step(run_steps):
    modern = run_steps("strip", "absent").modern
    assert (modern.status, modern.steps) == ("rejected", [])


def test_a_failure_is_raised_after_one_attempt(run_steps):
    result = run_steps("fail", "strip")
    assert (result.modern.status, str(result.modern.error)) == ("failed", "ValueError: no stock")
    assert (len(result.modern.steps), result.causes()) == (1, ["swallowed-error"])
