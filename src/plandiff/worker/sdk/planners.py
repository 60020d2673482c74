"""Each planner's way from a model's reply, or from a goal, to something that runs."""

import contextlib
import inspect
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any, NamedTuple

from .. import wire
from ..tracing import tracer
from ..tracing.patching import Function, around
from ..tracing.tracer import PlanRun
from .plans import Plans, remember

# Each one's module under the planners' package, its class, and the releases that have it.
_PLANNERS = {
    "sequential": (
        "sequential_planner.sequential_planner_parser",
        "SequentialPlanParser",
        "up to 1.32.2",
    ),
    "basic": ("basic_planner", "BasicPlanner", "up to 0.9.7b1"),
    "action": ("action_planner.action_planner", "ActionPlanner", "up to 0.9.7b1"),
    "stepwise": ("stepwise_planner.stepwise_planner", "StepwisePlanner", "up to 0.9.7b1"),
    "function-calling-stepwise": (
        "function_calling_stepwise_planner.function_calling_stepwise_planner",
        "FunctionCallingStepwisePlanner",
        "0.9.2b1 to 1.32.2",
    ),
}
_GOAL = "_plandiff_goal"


class Planner(NamedTuple):
    # From a kernel to a plan, perhaps by way of an await. It raises if it rejects the reply.
    parse: Callable[[Any], Any]
    # From the plan, the kernel and the arguments to the result.
    run: Callable[[Any, Any, Any], Awaitable[Any]]


class Planners(Plans):
    def planner(self, work: wire.PlanWork) -> Planner:
        name, text, goal = work["planner"], work["text"], work["goal"]
        module, kind, releases = _PLANNERS[name]
        try:
            found = getattr(import_module(f"{self.planners}.{module}"), kind)
        except ModuleNotFoundError as error:
            if not self._place(name).startswith(error.name or "\0"):
                raise
            raise ImportError(
                f"this release has no {name} planner, which is in the releases {releases}. "
                "Choose one with --old-sdk, or give the old side a flow"
            ) from error
        if name == "sequential":
            return Planner(partial(self.parse_xml, found, work), self.run_plan)
        if name == "action":
            return Planner(partial(self._parse_action, found, text, goal), self.run_plan)
        if name == "basic":
            return Planner(lambda _: self.reply_of(text), partial(self._run_basic, found))
        if name == "stepwise":
            return Planner(lambda kernel: found(kernel).create_plan(goal), self.run_plan)
        return Planner(lambda kernel: found(next(iter(kernel.services))), partial(_ask, goal))

    def reply_of(self, text: str) -> Any:
        """A prompt's result, as far as the basic planner looks at it."""
        return SimpleNamespace(value=[text])

    def planner_fields(self, kernel: Any) -> dict[str, Any]:
        """What the action planner keeps of its kernel."""
        return {"_kernel": kernel, "_arguments": {}}

    async def _run_basic(self, kind: Any, reply: Any, kernel: Any, arguments: Any) -> Any:
        execute = getattr(kind, f"execute_plan{self.suffix}")
        return await execute(None, SimpleNamespace(generated_plan=reply), kernel)

    async def _parse_action(self, kind: Any, text: str, goal: str, kernel: Any) -> Any:
        async def answer(*_: Any, **__: Any) -> str:
            return text

        # It parses only what its own prompt gives, and its constructor would add to the kernel.
        prompt = SimpleNamespace(invoke=answer, invoke_async=answer)
        planner = SimpleNamespace(_planner_function=prompt, **self.planner_fields(kernel))
        return await getattr(kind, f"create_plan{self.suffix}")(planner, goal or "no goal")

    def trace_planners(self) -> None:
        """Follow the plans that are no `Plan`, and tell a stepwise planner's own requests."""

        async def execute(original: Function, planner: Any, plan: Any, kernel: Any) -> Any:
            run = PlanRun(None, kernel, {}, reply=self.text_of(plan.generated_plan))
            with tracer.consumer.following(run):
                run.result = await original(planner, plan, kernel)
            return run.result

        async def create(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            goal = _argument("goal", original, args, kwargs)
            if (label := tracer.consumer.see_goal(str(goal))) is None:
                return await original(*args, **kwargs)
            with _planning(label):
                return await original(*args, **kwargs)

        def keep_goal(original: Function, planner: Any, goal: str) -> Any:
            vars(planner)[_GOAL] = goal
            return original(planner, goal)

        def asking(style: str) -> Function:
            async def wrapper(original: Function, /, *args: Any, **kwargs: Any) -> Any:
                with _failure_shown(), _planning(f"{wire.PLANNER_CALL}{style}"):
                    result = await original(*args, **kwargs)
                    goal = vars(args[0]).get(_GOAL) or _argument("question", original, args, kwargs)
                    answer = self.text_of(getattr(result, "final_answer", result))
                    tracer.consumer.see_answer(str(goal), answer)
                return result

            return wrapper

        self.trace_plans()
        around(f"{self._place('basic')}.execute_plan{self.suffix}", execute)
        for name in _PLANNERS.keys() - wire.STEPWISE:
            place = self._place(name).replace("_parser:SequentialPlanParser", ":SequentialPlanner")
            around(f"{place}.create_plan{self.suffix}", create)
        around(f"{self._place('stepwise')}.create_plan", keep_goal)
        around(f"{self._place('stepwise')}.execute_plan{self.suffix}", asking(self.separator))
        around(f"{self._place('function-calling-stepwise')}.invoke", asking("tools"))

    def trace_planning(self, note: Callable[[str], None], last_reply: Callable[[], str]) -> None:
        """Keep each parsed plan's text, and `note` the planning that no case can hold."""

        @contextlib.contextmanager
        def parsing() -> Iterator[None]:
            try:
                yield
            except Exception:
                note("the parser rejected a plan, which is not captured; write its case by hand")
                raise

        def parse(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            with parsing():
                plan = original(*args, **kwargs)
            text = _argument("xml_string", original, args, kwargs)
            remember(plan, wire.SeenPlan(text, self.steps_of(plan, []), "", False))
            return plan

        async def create(original: Function, planner: Any, goal: str) -> Any:
            with parsing():
                plan = await original(planner, goal)
            remember(plan, wire.SeenPlan(last_reply(), [], goal, False, "action"))
            return plan

        def noting(remark: str, original: Function, /, *args: Any, **kwargs: Any) -> Any:
            note(remark)
            return original(*args, **kwargs)

        around(f"{self._place('sequential')}.to_plan_from_xml", parse)
        around(f"{self._place('action')}.create_plan{self.suffix}", create)
        remark = "a plan that is run step by step is not captured; drive it from a flow"
        around(f"{self.planners}.plan:Plan.invoke_next_step", partial(noting, remark))
        for name in wire.STEPWISE:
            remark = (
                f"{_PLANNERS[name][1]} has no plan to capture; script a case with planner: {name}"
            )
            around(f"{self._place(name)}.__init__", partial(noting, remark))

    def _place(self, planner: str) -> str:
        return "{}.{}:{}".format(self.planners, *_PLANNERS[planner])


async def _ask(goal: str, planner: Any, kernel: Any, arguments: Any) -> Any:
    return (await planner.invoke(kernel, goal, arguments)).final_answer


def _argument(name: str, function: Function, args: Any, kwargs: Any) -> Any:
    return inspect.signature(function).bind(*args, **kwargs).arguments.get(name)


@contextlib.contextmanager
def _planning(label: str) -> Iterator[None]:
    token = tracer.planning.set((tracer.current_call.get(), label))
    try:
        yield
    finally:
        tracer.planning.reset(token)


@contextlib.contextmanager
def _failure_shown() -> Iterator[None]:
    """The plan around a stepwise planner may swallow its error, which alone says why it stopped."""
    try:
        yield
    except Exception as error:
        tracer.consumer.start(call := tracer.Call("the planner", None, {}, [], is_operation=False))
        tracer.consumer.fail(call, error)
        raise
