"""This target runs a plan as a Microsoft Agent Framework workflow, with an executor per step."""

from functools import partial

from plandiff.plans.targets._steps import write_flow
from plandiff.plans.targets._target import Target
from plandiff.trace import CauseAndDetail, Trace

_IMPORTS = (
    """from agent_framework import (
    Executor,
    InMemoryCheckpointStorage,
    Workflow,
    WorkflowBuilder,
    WorkflowCheckpoint,
    WorkflowContext,
    WorkflowEvent,
    handler,
    response_handler,
)""",
)

_WIRING = '''
NAME = "plan"
REQUEST = "parked-step"


class PlanStep(Executor):
    def __init__(self, kernel: Kernel, number: int, step: Step, parks: bool) -> None:
        # The engine knows a checkpoint by these ids, so it refuses one from another order of steps.
        super().__init__(id=f"{number}:{step.plugin or ''}-{step.function}")
        self.kernel = kernel
        self.step = step
        self.parks = parks

    @handler
    async def receive(self, variables: dict, context: WorkflowContext[dict]) -> None:
        if self.parks:
            await context.request_info(variables, dict, request_id=REQUEST)
        else:
            await context.send_message(await self.step.perform(self.kernel, variables))

    @response_handler
    async def answered(self, variables: dict, reply: dict, context: WorkflowContext[dict]) -> None:
        match reply["answer"]:
            case "confirm":
                await context.send_message(await self.step.perform(self.kernel, variables))
            case {"result": text}:
                await context.send_message(self.step.after(variables, text))
            case answer:
                raise RuntimeError(f"step {self.id} was answered with {answer}")


class Finish(Executor):
    @handler
    async def receive(self, variables: dict, context: WorkflowContext[None, str]) -> None:
        await context.yield_output(variables["input"])


def build(kernel: Kernel, steps: list[Step], park_after: int | None = None) -> Workflow:
    chain = [
        PlanStep(kernel, done + 1, step, parks=done == park_after)
        for done, step in enumerate(steps)
    ]
    finish = Finish(id="finish")
    executors = [*chain, finish]
    builder = WorkflowBuilder(
        name=NAME,
        start_executor=executors[0],
        output_from=[finish],
        # The default is 100. Each executor takes one, and a parked step takes another.
        max_iterations=len(executors) + 1,
    )
    for source, target in pairwise(executors):
        builder.add_edge(source, target)
    return builder.build()


async def run(kernel: Kernel, arguments: KernelArguments) -> str:
    steps = steps_for(kernel)
    if not steps:
        return ""
    events = await build(kernel, steps).run(first_variables(arguments))
    (result,) = events.get_outputs()
    return result


async def pause(kernel: Kernel, arguments: KernelArguments, after: int) -> dict[str, Any]:
    """Park the step that follows step `after`, and give the checkpoint as plain data."""
    steps = steps_for(kernel)
    done = sum(step in steps for step in STEPS[:after])
    if done == len(steps):
        raise ValueError(f"no step is left to park after step {after}")
    storage = InMemoryCheckpointStorage()
    await build(kernel, steps, done).run(first_variables(arguments), checkpoint_storage=storage)
    checkpoint = await storage.get_latest(workflow_name=NAME)
    request = checkpoint.pending_request_info_events[REQUEST]
    return checkpoint.to_dict() | {"pending_request_info_events": {REQUEST: request.to_dict()}}


async def resume(kernel: Kernel, state: dict[str, Any], answer: str | dict[str, str]) -> str:
    """`answer` is "confirm", "deny", "interrupt", or {"result": text} for a step done outside."""
    checkpoint = WorkflowCheckpoint.from_dict(state)
    request = WorkflowEvent.from_dict(state["pending_request_info_events"][REQUEST])
    checkpoint.pending_request_info_events = {REQUEST: request}
    storage = InMemoryCheckpointStorage()
    events = await build(kernel, steps_for(kernel)).run(
        checkpoint_id=await storage.save(checkpoint),
        checkpoint_storage=storage,
        responses={REQUEST: {"answer": answer}},
    )
    (result,) = events.get_outputs()
    return result
'''


def _find_step_cap(old: Trace, modern: Trace) -> CauseAndDetail | None:
    """Return a `step-cap` finding if the workflow's limit on iterations cut it short, or None."""
    if not modern.error or modern.error.type != "WorkflowConvergenceException":
        return None
    if len(modern.steps) > len(old.steps):
        # The workflow went round in a loop, and a higher cap would not help.
        return None
    return "step-cap", (
        f"the workflow ran out of iterations after {len(modern.steps)} of {len(old.steps)} steps. "
        "Pass WorkflowBuilder a higher max_iterations"
    )


TARGET = Target(
    translate=partial(write_flow, _WIRING, _IMPORTS, ["from itertools import pairwise"]),
    environment="agent-framework",
    # The package imports its parts only on first use, so the part that is needed is named here.
    preload=("agent_framework._workflows._workflow_builder",),
    find_pitfall=_find_step_cap,
)
