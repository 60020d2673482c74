"""The `process` target, on the real Process Framework."""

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
from semantic_kernel.functions import kernel_function
from semantic_kernel.processes import ProcessBuilder
from semantic_kernel.processes.kernel_process import KernelProcessStep
from semantic_kernel.processes.local_runtime.local_kernel_process import start

async def run(kernel, arguments):
    names, texts = iter(NAMES), [arguments["input"]]

    class Call(KernelProcessStep):
        @kernel_function
        async def call(self, text: str) -> str:
            function = kernel.get_function("p", next(names))
            texts.append(str(await kernel.invoke(function, input=text)))
            return texts[-1]

    builder = ProcessBuilder(name="naive")
    event = builder.on_input_event("go")
    for number in range(len(NAMES)):
        step = builder.add_step(Call, f"call{number}")
        event.send_event_to(step)
        event = step.on_function_result("call")
    await start(builder.build(), kernel, "go", data=texts[0])
    return texts[-1]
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
            "target: process\nplugins: {p: 'plugin.py:P'}\narguments: {input: ' tea '}\n"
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


def test_it_says_that_it_cannot_resume(check):
    result = check("strip", "strip", more="pause: {after: 1}")
    assert result.verdict != "same"
    assert "process cannot resume" in result.modern.breakdown + str(result.modern.error)


def test_the_steps_of_a_hand_written_process_are_not_calls(check):
    assert check("strip", "strip", naive=True).verdict == "same"


def test_a_naive_process_is_cut_at_the_cap(check):
    result = check(*["strip"] * 101, naive=True)
    assert (result.modern.status, len(result.modern.steps)) == ("completed", 100)
    assert causes(result) == {"step-cap"}


def test_a_swallowed_failure_is_a_difference(check):
    result = check("strip", "fail", "strip", naive=True)
    assert (result.modern.status, len(result.modern.steps)) == ("completed", 2)
    assert (result.verdict, causes(result)) == ("diverged", {"swallowed-error"})


def test_a_swallowed_failure_of_the_last_step_does_not_pass(check):
    result = check("strip", "fail", naive=True)
    assert result.modern.status == "completed"
    assert result.verdict in ("diverged", "unmet")
