"""The `agent-framework` target, on real workflows."""

import pytest

pytestmark = pytest.mark.sweep

TARGET = "agent-framework"

NAIVE_FLOW = """
from agent_framework import Executor, WorkflowBuilder, WorkflowContext, handler

async def run(kernel, arguments):
    class Call(Executor):
        @handler
        async def call(self, text: str, context: WorkflowContext[str]) -> None:
            function = kernel.get_function("p", NAMES[int(self.id)])
            await context.send_message(str(await kernel.invoke(function, input=text)))

    chain = [Call(id=str(number)) for number in range(len(NAMES))]
    await WorkflowBuilder(start_executor=chain[0]).add_chain(chain).build().run(arguments["input"])
"""


def test_a_naive_workflow_stops_at_the_cap(run_steps):
    result = run_steps(*["strip"] * 101, flow=NAIVE_FLOW)
    assert (result.modern.status, len(result.modern.steps)) == ("failed", 100)
    assert result.causes() == ["step-cap"]


THREE_STEPS = 'strip setContextVariable="NAME"', 'label prefix="a"', 'label prefix="$NAME"'


def test_a_resume_does_not_run_step_one_again(run_steps):
    result = run_steps(*THREE_STEPS, more="pause: {after: 1}")
    assert (result.verdict, result.modern.result) == ("same", "tea: a: tea")
    assert (result.modern.resumed_after, len(result.modern.steps)) == (1, 3)


def test_a_step_done_outside_is_not_run(run_steps):
    modern = run_steps(*THREE_STEPS, more="pause: {after: 1, answer: {result: done}}").modern
    assert (modern.result, len(modern.steps)) == ("tea: done", 2)


@pytest.mark.parametrize("answer", ["deny", "interrupt"])
def test_a_step_that_is_not_confirmed_ends_the_run(run_steps, answer):
    result = run_steps(*THREE_STEPS, more=f"pause: {{after: 1, answer: {answer}}}")
    assert (result.modern.status, len(result.modern.steps)) == ("failed", 1)
    assert result.causes() == ["parked-step"]


@pytest.mark.parametrize("edit", ["{order: [2, 1, 3]}", "{remove: 3}"])
def test_the_engine_refuses_the_checkpoint_of_another_plan(run_steps, edit):
    result = run_steps(*THREE_STEPS, more=f"pause: {{after: 1, edits: [{edit}]}}")
    assert (result.modern.error.type, len(result.modern.steps)) == (
        "WorkflowCheckpointException",
        1,
    )
    assert result.causes() == ["resume-refused"]
