"""The `process` target, on the real Process Framework."""

TARGET = "process"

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


def test_it_says_that_it_cannot_resume(run_steps):
    result = run_steps("strip", "strip", more="pause: {after: 1}")
    assert result.verdict != "same"
    assert "process cannot resume" in result.modern.breakdown + str(result.modern.error)


def test_the_steps_of_a_hand_written_process_are_not_calls(run_steps):
    assert run_steps("strip", "strip", flow=NAIVE_FLOW).verdict == "same"


def test_a_naive_process_is_cut_at_the_cap(run_steps):
    result = run_steps(*["strip"] * 101, flow=NAIVE_FLOW)
    assert (result.modern.status, len(result.modern.steps)) == ("completed", 100)
    assert result.causes() == ["step-cap"]


def test_a_swallowed_failure_is_a_difference(run_steps):
    result = run_steps("strip", "fail", "strip", flow=NAIVE_FLOW)
    assert (result.modern.status, len(result.modern.steps)) == ("completed", 2)
    assert (result.verdict, result.causes()) == ("diverged", ["swallowed-error"])


def test_a_swallowed_failure_of_the_last_step_does_not_pass(run_steps):
    result = run_steps("strip", "fail", flow=NAIVE_FLOW)
    assert result.modern.status == "completed"
    assert result.verdict in ("diverged", "unmet")
