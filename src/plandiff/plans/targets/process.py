"""This target runs a plan on the Process Framework's local runtime, as steps joined by events."""

from functools import partial

from plandiff.plans.targets._steps import write_flow
from plandiff.plans.targets._target import MinimumRelease, Target
from plandiff.trace import CauseAndDetail, Trace

# The runtime stops after this many steps, unless it is given another `max_supersteps`.
_DEFAULT_SUPERSTEPS = 100
_PROCESSES = "semantic_kernel.processes"
_LOCAL_RUNTIME = f"{_PROCESSES}.local_runtime.local_kernel_process"

_IMPORTS = (
    "from semantic_kernel.functions.kernel_function_decorator import kernel_function",
    f"from {_PROCESSES} import ProcessBuilder",
    f"""from {_PROCESSES}.kernel_process import (
    KernelProcessStep,
    KernelProcessStepState,
)""",
    f"from {_LOCAL_RUNTIME} import start",
)

_WIRING = '''
class Task:
    """A step, and how it ended. The runtime reports neither a result nor a failure."""

    def __init__(self, kernel: Kernel, step: Step) -> None:
        self.kernel = kernel
        self.step = step
        self.text: str | None = None
        self.failure: Exception | None = None


class PlanStep(KernelProcessStep[Task]):
    state: Task | None = None

    async def activate(self, state: KernelProcessStepState[Task]) -> None:
        self.state = state.state

    @kernel_function
    async def perform(self, variables: Variables) -> Variables:
        """Hands on the variables, never the bare result: a None would end the chain."""
        task = self.state
        try:
            variables = await task.step.perform(task.kernel, variables)
        except Exception as failure:
            task.failure = failure
            raise
        task.text = variables["input"]
        return variables


async def run(kernel: Kernel, arguments: KernelArguments) -> str:
    tasks = [Task(kernel, step) for step in steps_for(kernel)]
    if not tasks:
        return ""

    builder = ProcessBuilder(name="plan")
    event = builder.on_input_event("start")
    for number, task in enumerate(tasks, 1):
        step = builder.add_step(PlanStep, f"step_{number}", initial_state=task)
        event.send_event_to(step, parameter_name="variables")
        event = step.on_function_result("perform")

    await start(
        builder.build(),
        # The runtime adds each step to its kernel as a plugin, so it gets a kernel of its own.
        Kernel(),
        "start",
        data=first_variables(arguments),
        # By default it stops after 100 steps, in silence.
        max_supersteps=len(tasks),
    )

    for number, task in enumerate(tasks, 1):
        if task.text is None:
            raise task.failure or RuntimeError(f"the process ended before step {number}")
    return tasks[-1].text
'''


def _find_silent_stop(old: Trace, modern: Trace) -> CauseAndDetail | None:
    """Return a finding if the process reported success after only the first of the old steps.

    The cause is `swallowed-error` if the last step failed, and `step-cap` if the process stopped
    at the runtime's default limit. Return None in any other case.
    """
    steps_run = len(modern.steps)
    if modern.status != "completed" or not 0 < steps_run < len(old.steps):
        return None
    modern_functions = [step.function for step in modern.steps]
    old_functions = [step.function for step in old.steps]
    if modern_functions != old_functions[:steps_run]:
        return None
    if modern.steps[-1].error:
        return "swallowed-error", (
            f"the process hid the failure of step {steps_run}, ran no later step and reported "
            f"success. The old side went on to {old_functions[steps_run]}"
        )
    if steps_run == _DEFAULT_SUPERSTEPS:
        return "step-cap", (
            f"the process stopped after {steps_run} of {len(old.steps)} steps and reported "
            "success. Pass start() a higher max_supersteps"
        )
    return None


TARGET = Target(
    translate=partial(write_flow, _WIRING, _IMPORTS, []),
    preload=(_PROCESSES, _LOCAL_RUNTIME),
    cannot_resume="a process saves its steps' state but no cursor, so step 1 would run again",
    find_pitfall=_find_silent_stop,
    minimum_releases=(
        MinimumRelease("1.30.0", "whose cap cannot be raised", past_steps=_DEFAULT_SUPERSTEPS),
        MinimumRelease("1.15.0", "which lacks names that the written flow imports"),
        MinimumRelease("1.12.0", "which has no Process Framework", for_any_flow=True),
    ),
)
