"""The `agent-framework` target, on real workflows."""

import pytest

PLUGIN = """
def strip(self, input: str) -> str:
    return input.strip()
def label(self, input: str, prefix: str) -> str:
    return f"{prefix}: {input}"
def nothing(self) -> None:
    return None
def fail(self) -> str:
    raise ValueError("no stock")
"""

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


@pytest.fixture
def check(folder):
    folder.plugin(PLUGIN)

    def run(*steps, more="", naive=False):
        if naive:
            folder.write("flow.py", f"NAMES = {steps!r}\n{NAIVE_FLOW}")
            more = "flow: flow.py:run"
        plan = "".join(f"<function.p-{step}/>" for step in steps)
        return folder.result(
            "target: agent-framework\nplugins: {p: 'plugin.py:P'}\narguments: {input: ' tea '}\n"
            f"plan: <plan>{plan}</plan>\n{more}"
        )

    return run


def causes(result):
    return {difference.cause for difference in result.differences} - {"knock-on"}


def test_the_label_case_is_the_same(check):
    result = check('strip setContextVariable="NAME"', 'label input="$NAME" prefix="item"')
    assert (result.verdict, result.modern.result) == ("same", "item: tea")
    assert [step.function for step in result.modern.steps] == ["p-strip", "p-label"]


def test_a_long_plan_runs_to_its_end(check):
    result = check(*["strip"] * 150)
    assert (result.verdict, len(result.modern.steps)) == ("same", 150)


def test_none_does_not_end_the_chain(check):
    modern = check("nothing", 'strip input=" on "').modern
    assert (modern.status, modern.result) == ("completed", "on")


def test_an_unknown_function_is_rejected_before_any_step(check):
    modern = check("strip", "absent").modern
    assert (modern.status, modern.steps) == ("rejected", [])


def test_a_failure_is_raised(check):
    result = check("fail", "strip")
    assert (result.modern.status, str(result.modern.error)) == ("failed", "ValueError: no stock")
    assert causes(result) == {"swallowed-error"}


def test_a_naive_workflow_stops_at_the_cap(check):
    result = check(*["strip"] * 101, naive=True)
    assert (result.modern.status, len(result.modern.steps)) == ("failed", 100)
    assert causes(result) == {"step-cap"}


THREE_STEPS = 'strip setContextVariable="NAME"', 'label prefix="a"', 'label prefix="$NAME"'


def test_a_resume_does_not_run_step_one_again(check):
    result = check(*THREE_STEPS, more="pause: {after: 1}")
    assert (result.verdict, result.modern.result) == ("same", "tea: a: tea")
    assert (result.modern.resumed_after, len(result.modern.steps)) == (1, 3)


def test_a_step_done_outside_is_not_run(check):
    modern = check(*THREE_STEPS, more="pause: {after: 1, answer: {result: done}}").modern
    assert (modern.result, len(modern.steps)) == ("tea: done", 2)


@pytest.mark.parametrize("answer", ["deny", "interrupt"])
def test_a_step_that_is_not_confirmed_ends_the_run(check, answer):
    result = check(*THREE_STEPS, more=f"pause: {{after: 1, answer: {answer}}}")
    assert (result.modern.status, len(result.modern.steps)) == ("failed", 1)
    assert causes(result) == {"parked-step"}


@pytest.mark.parametrize("edit", ["{order: [2, 1, 3]}", "{remove: 3}"])
def test_the_engine_refuses_the_checkpoint_of_another_plan(check, edit):
    result = check(*THREE_STEPS, more=f"pause: {{after: 1, edits: [{edit}]}}")
    assert (result.modern.error.type, len(result.modern.steps)) == (
        "WorkflowCheckpointException",
        1,
    )
    assert causes(result) == {"resume-refused"}
