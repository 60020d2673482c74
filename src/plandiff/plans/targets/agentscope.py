"""This target runs a plan as an AgentScope `SOP`, through `SOPEngine.reply_stream`."""

from collections import Counter
from functools import partial

from plandiff.plans.targets._steps import write_flow
from plandiff.plans.targets._target import Target
from plandiff.trace import CauseAndDetail, Trace, canonical

_IMPORTS = (
    """from agentscope.event import (
    AgentEvent,
    ConfirmResult,
    ExternalExecutionResultEvent,
    RequireUserConfirmEvent,
    UserConfirmResultEvent,
    UserInterruptEvent,
)""",
    """from agentscope.message import (
    TextBlock,
    ToolCallBlock,
    ToolResultBlock,
    ToolResultState,
)""",
    """from agentscope.sop import (
    SOP,
    SOPEngine,
    SOPPhase,
    SOPRunState,
    SOPStepBase,
    SOPStepRunState,
)""",
)

_WIRING = '''
class RunState(SOPRunState):
    """The engine hands on only the last step's text, so the variables are kept here."""

    variables: Variables
    parked: ToolCallBlock | None = None


class KernelStep(SOPStepBase):
    def __init__(self, kernel: Kernel, step: Step, run: RunState, *, parks: bool) -> None:
        name = "-".join(filter(None, [step.plugin, step.function]))
        # The engine would try a denied step again, and this time without asking.
        super().__init__(name, f"Call {name}.", max_attempts=1)
        self.kernel = kernel
        self.step = step
        self.run = run
        self.parks = parks

    async def reply_stream(self, inputs: Any, state: SOPStepRunState) -> AsyncIterator[AgentEvent]:
        if self.parks:
            arguments = json.dumps(self.step.arguments(self.run.variables), default=str)
            self.run.parked = ToolCallBlock(id=self.run.id, name=self.subject, input=arguments)
            state.phase = SOPPhase.AWAITING
            yield RequireUserConfirmEvent(reply_id=self.run.id, tool_calls=[self.run.parked])
            return

        self.run.parked = None
        match inputs:
            case UserInterruptEvent():
                state.phase = SOPPhase.PENDING
                return
            case UserConfirmResultEvent(confirm_results=[ConfirmResult(confirmed=False)]):
                self.record(state, passed=False, message="denied")
                return
            case ExternalExecutionResultEvent(execution_results=[result]):
                self.run.variables = self.step.after(self.run.variables, result.output)
            case _:
                state.phase = SOPPhase.RUNNING
                # A failure is left to rise: the engine would end in silence after a refusal.
                self.run.variables = await self.step.perform(self.kernel, self.run.variables)
        state.submission = [TextBlock(text=self.run.variables["input"])]
        self.record(state, passed=True)


def engine_for(kernel: Kernel, state: RunState, park_after: int | None = None) -> SOPEngine:
    milestones = [
        KernelStep(kernel, step, state, parks=done == park_after)
        for done, step in enumerate(steps_for(kernel))
    ]
    return SOPEngine(SOP("plan", milestones, GOAL), state)


async def advance(engine: SOPEngine, answer: AgentEvent | None = None) -> None:
    async for _ in engine.reply_stream(answer):
        pass


def result_of(engine: SOPEngine) -> str:
    """The stream ends in the same way whether or not the steps are done."""
    for step, record in zip(engine.sop.steps, engine.state.steps, strict=True):
        if record.phase is not SOPPhase.COMPLETED:
            why = record.verifications[-1].message if record.verifications else "interrupted"
            raise RuntimeError(f"{step.subject} was {why}")
    return engine.state.steps[-1].submission[0].text if engine.sop.steps else ""


def answer_event(reply_id: str, call: ToolCallBlock, answer: str | dict[str, str]) -> AgentEvent:
    match answer:
        case "confirm" | "deny":
            decision = ConfirmResult(confirmed=answer == "confirm", tool_call=call)
            return UserConfirmResultEvent(reply_id=reply_id, confirm_results=[decision])
        case "interrupt":
            return UserInterruptEvent(reply_id=reply_id)
        case {"result": str(text)}:
            result = ToolResultBlock(
                id=call.id, name=call.name, output=text, state=ToolResultState.SUCCESS
            )
            return ExternalExecutionResultEvent(reply_id=reply_id, execution_results=[result])
    raise ValueError(f"not an answer for a parked step: {answer!r}")


async def run(kernel: Kernel, arguments: KernelArguments) -> str:
    engine = engine_for(kernel, RunState(variables=first_variables(arguments)))
    await advance(engine)
    return result_of(engine)


async def pause(kernel: Kernel, arguments: KernelArguments, after: int) -> dict[str, Any]:
    """Run `after` steps, park the next one for confirmation, and give the state to save."""
    state = RunState(variables=first_variables(arguments))
    await advance(engine_for(kernel, state, park_after=after))
    # pydantic would turn a variable that is not plain data into something else in silence.
    return state.model_dump(mode="json", exclude={"variables"}) | {"variables": state.variables}


async def resume(kernel: Kernel, saved: dict[str, Any], answer: str | dict[str, str]) -> str:
    """The engine checks only the number of steps: never resume after reordering them."""
    state = RunState.model_validate(saved)
    engine = engine_for(kernel, state)
    await advance(engine, answer_event(state.id, state.parked, answer) if state.parked else None)
    return result_of(engine)
'''


def _find_retried_step(old: Trace, modern: Trace) -> CauseAndDetail | None:
    """Return a `retried-step` finding if the engine retried a step, or None.

    A retry counts only if the modern side really repeated a call, more often than the old side.
    """
    started = [event for event in modern.events if event.get("event") == "SOP_STEP_STARTED"]
    if not any(event.get("attempt", 1) > 1 for event in started):
        return None
    old_counts, modern_counts = _count_calls(old), _count_calls(modern)
    for (function, received), times in modern_counts.items():
        if times > max(old_counts[function, received], 1):
            return "retried-step", (
                f"the engine tried a refused step again, so {function} ran {times} times, "
                "each with its side effects"
            )
    return None


def _count_calls(trace: Trace) -> Counter[tuple[str, str]]:
    """Count a trace's steps by their function and the canonical JSON of their arguments."""
    return Counter((step.function, canonical(step.received)) for step in trace.steps)


TARGET = Target(
    translate=partial(
        write_flow, _WIRING, _IMPORTS, ["import json", "from collections.abc import AsyncIterator"]
    ),
    environment="agentscope",
    preload=("..tracing.agentscope_events",),
    find_pitfall=_find_retried_step,
)
