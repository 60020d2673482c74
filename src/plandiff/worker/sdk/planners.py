"""This module has the part of the SDK adapter that drives and traces the old SDK's planners."""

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
from .plans import Plans, remember_source


class _PlannerClass(NamedTuple):
    """A _PlannerClass says where the SDK has a planner's class."""

    # The module's name, relative to the SDK's package of planners.
    module: str
    name: str
    # The releases that have the planner, as words for an error message.
    releases: str


_PLANNER_CLASSES = {
    "sequential": _PlannerClass(
        "sequential_planner.sequential_planner_parser", "SequentialPlanParser", "up to 1.32.2"
    ),
    "basic": _PlannerClass("basic_planner", "BasicPlanner", "up to 0.9.7b1"),
    "action": _PlannerClass("action_planner.action_planner", "ActionPlanner", "up to 0.9.7b1"),
    "stepwise": _PlannerClass(
        "stepwise_planner.stepwise_planner", "StepwisePlanner", "up to 0.9.7b1"
    ),
    "function-calling-stepwise": _PlannerClass(
        "function_calling_stepwise_planner.function_calling_stepwise_planner",
        "FunctionCallingStepwisePlanner",
        "0.9.2b1 to 1.32.2",
    ),
}
# The tracer stores a stepwise planner's goal on the planner, under this attribute.
_GOAL_ATTRIBUTE = "_plandiff_goal"


class Planner(NamedTuple):
    """A Planner holds the two stages of running a case's plan with one of the SDK's planners."""

    # A function that takes a kernel and returns the plan, or an awaitable of the plan. It raises
    # if the planner rejects the model's reply.
    parse: Callable[[Any], Any]
    # A coroutine function that takes the plan, the kernel and the arguments, and gives the result.
    run: Callable[[Any, Any, Any], Awaitable[Any]]


class Planners(Plans):
    """This part of the adapter turns a model's reply, or a goal, into something that runs."""

    def planner(self, work: wire.PlanWork) -> Planner:
        """Return the functions that parse and run a job's plan with the planner that it names.

        Raise ImportError if the installed release does not have that planner.
        """
        name, text, goal = work["planner"], work["text"], work["goal"]
        planner_class = self._import_planner(name)
        if name == "sequential":
            return Planner(partial(self.parse_xml, planner_class, work), self.run_plan)
        if name == "action":
            return Planner(partial(self._parse_action, planner_class, text, goal), self.run_plan)
        if name == "basic":
            return Planner(
                lambda _: self.make_basic_reply(text), partial(self._run_basic, planner_class)
            )
        if name == "stepwise":
            return Planner(lambda kernel: planner_class(kernel).create_plan(goal), self.run_plan)
        # The function-calling stepwise planner makes no plan, so the planner itself is passed on.
        # Its constructor takes the id of a model service.
        return Planner(
            lambda kernel: planner_class(next(iter(kernel.services))),
            partial(_run_function_calling_stepwise, goal),
        )

    def _import_planner(self, name: str) -> Any:
        """Return the SDK's class for the named planner, or raise ImportError if it has none."""
        location = _PLANNER_CLASSES[name]
        try:
            module = import_module(f"{self.planners_package}.{location.module}")
            return getattr(module, location.name)
        except ModuleNotFoundError as error:
            # The missing module may be one that the planner imports, and not the planner's own.
            if not error.name or not self._class_path(name).startswith(error.name):
                raise
            raise ImportError(
                f"this release has no {name} planner, which is in the releases "
                f"{location.releases}. Choose one with --old-sdk, or give the old side a flow"
            ) from error

    def make_basic_reply(self, text: str) -> Any:
        """Return a stand-in for a prompt's result, with just what the basic planner reads."""
        return SimpleNamespace(value=[text])

    def action_planner_fields(self, kernel: Any) -> dict[str, Any]:
        """Return the attributes, besides its prompt, that an action planner needs for parsing."""
        return {"_kernel": kernel, "_arguments": {}}

    async def _run_basic(self, planner_class: Any, reply: Any, kernel: Any, arguments: Any) -> Any:
        """Return the result of the basic planner's run of a reply. It takes no `arguments`."""
        execute = getattr(planner_class, f"execute_plan{self.async_suffix}")
        return await execute(None, SimpleNamespace(generated_plan=reply), kernel)

    async def _parse_action(self, planner_class: Any, text: str, goal: str, kernel: Any) -> Any:
        """Return the Plan that the action planner makes when its model replies with `text`."""

        async def reply_with_text(*_: Any, **__: Any) -> str:
            return text

        # The planner parses only what its own prompt returns, and its constructor would add to
        # the kernel. So its method is called on a stand-in for the planner.
        prompt = SimpleNamespace(invoke=reply_with_text, invoke_async=reply_with_text)
        planner = SimpleNamespace(_planner_function=prompt, **self.action_planner_fields(kernel))
        create_plan = getattr(planner_class, f"create_plan{self.async_suffix}")
        return await create_plan(planner, goal or "no goal")

    def trace_planners(self) -> None:
        """Patch the SDK so that the tracer follows every plan's run, and sees each planner's goal.

        This includes the basic planner's plans, which are not `Plan` objects. The requests that a
        planner itself sends to the model are labelled, to tell them from the requests of steps.
        """

        # The SDK's callers may pass keywords, so the wrappers keep the SDK's parameter names.
        async def execute_basic(original: Function, planner: Any, plan: Any, kernel: Any) -> Any:
            """Run a basic plan while the tracer follows it, and return the result."""
            run = PlanRun(None, kernel, {}, reply=self.text_of(plan.generated_plan))
            with tracer.consumer.around_plan(run):
                run.result = await original(planner, plan, kernel)
            return run.result

        async def create_plan(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            """Report the goal, and return the plan, made under the tracer's label if it has one."""
            goal = _argument_named("goal", original, args, kwargs)
            label = tracer.consumer.on_goal(str(goal))
            if label is None:
                return await original(*args, **kwargs)
            with _labelled_as_planning(label):
                return await original(*args, **kwargs)

        def store_goal(original: Function, planner: Any, goal: str) -> Any:
            """Return a stepwise planner's plan, having stored the goal for `run_stepwise`."""
            vars(planner)[_GOAL_ATTRIBUTE] = goal
            return original(planner, goal)

        def stepwise_wrapper(style: str) -> Function:
            """Return a wrapper for a stepwise planner's run. `style` ends its requests' label."""

            async def run_stepwise(original: Function, /, *args: Any, **kwargs: Any) -> Any:
                """Run the planner, report its goal and its final answer, and return its result."""
                label = f"{wire.PLANNER_CALL}{style}"
                with _planner_failure_traced(), _labelled_as_planning(label):
                    result = await original(*args, **kwargs)
                    planner = args[0]
                    goal = vars(planner).get(_GOAL_ATTRIBUTE)
                    if not goal:
                        goal = _argument_named("question", original, args, kwargs)
                    answer = self.text_of(getattr(result, "final_answer", result))
                    tracer.consumer.on_final_answer(str(goal), answer)
                return result

            return run_stepwise

        self.trace_plans()
        around(f"{self._class_path('basic')}.execute_plan{self.async_suffix}", execute_basic)
        for name in _PLANNER_CLASSES.keys() - wire.STEPWISE:
            # The table has the sequential planner's parser, but `create_plan` is the planner's.
            class_path = self._class_path(name).replace(
                "_parser:SequentialPlanParser", ":SequentialPlanner"
            )
            around(f"{class_path}.create_plan{self.async_suffix}", create_plan)
        stepwise = self._class_path("stepwise")
        around(f"{stepwise}.create_plan", store_goal)
        around(f"{stepwise}.execute_plan{self.async_suffix}", stepwise_wrapper(self.separator))
        around(f"{self._class_path('function-calling-stepwise')}.invoke", stepwise_wrapper("tools"))

    def trace_plan_sources(
        self, note: Callable[[str], None], last_reply: Callable[[], str]
    ) -> None:
        """Patch the SDK, for capturing a program, to remember the text of each plan it parses.

        `note` is called with a message for the user about any planning that no case can hold.
        `last_reply` returns the model's latest reply, which is the text of an action plan.
        """

        @contextlib.contextmanager
        def noting_rejection() -> Iterator[None]:
            """Note that a plan was rejected if the block raises, and let the error go on."""
            try:
                yield
            except Exception:
                note("the parser rejected a plan, which is not captured; write its case by hand")
                raise

        def parse_sequential(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            """Parse and return a sequential plan, and remember its text and its steps."""
            with noting_rejection():
                plan = original(*args, **kwargs)
            text = _argument_named("xml_string", original, args, kwargs)
            remember_source(plan, wire.SeenPlan(text, self.steps_of(plan, []), "", False))
            return plan

        async def create_action_plan(original: Function, planner: Any, goal: str) -> Any:
            """Create and return an action plan, and remember the model's reply and the goal."""
            with noting_rejection():
                plan = await original(planner, goal)
            remember_source(plan, wire.SeenPlan(last_reply(), [], goal, False, "action"))
            return plan

        def note_and_call(message: str, original: Function, /, *args: Any, **kwargs: Any) -> Any:
            note(message)
            return original(*args, **kwargs)

        around(f"{self._class_path('sequential')}.to_plan_from_xml", parse_sequential)
        around(f"{self._class_path('action')}.create_plan{self.async_suffix}", create_action_plan)
        message = "a plan that is run step by step is not captured; drive it from a flow"
        around(
            f"{self.planners_package}.plan:Plan.invoke_next_step", partial(note_and_call, message)
        )
        for name in wire.STEPWISE:
            class_name = _PLANNER_CLASSES[name].name
            message = f"{class_name} has no plan to capture; script a case with planner: {name}"
            around(f"{self._class_path(name)}.__init__", partial(note_and_call, message))

    def _class_path(self, planner: str) -> str:
        """Return the place of the named planner's class in the SDK, as `module:Class`."""
        location = _PLANNER_CLASSES[planner]
        return f"{self.planners_package}.{location.module}:{location.name}"


async def _run_function_calling_stepwise(
    goal: str, planner: Any, kernel: Any, arguments: Any
) -> Any:
    """Have a function-calling stepwise planner work on a goal, and return its final answer."""
    return (await planner.invoke(kernel, goal, arguments)).final_answer


def _argument_named(name: str, function: Function, args: Any, kwargs: Any) -> Any:
    """Return what a call passes for one of a function's parameters, or None if it is left out."""
    return inspect.signature(function).bind(*args, **kwargs).arguments.get(name)


@contextlib.contextmanager
def _labelled_as_planning(label: str) -> Iterator[None]:
    """Tell the tracer that a planner is at work in the block, and how to label its requests."""
    token = tracer.planning.set((tracer.current_call.get(), label))
    try:
        yield
    finally:
        tracer.planning.reset(token)


@contextlib.contextmanager
def _planner_failure_traced() -> Iterator[None]:
    """Trace an error in the block as a failed call of "the planner", and let the error go on.

    The plan around a stepwise planner may swallow that error, which alone says why it stopped.
    """
    try:
        yield
    except Exception as error:
        call = tracer.Call("the planner", None, {}, [], is_operation=False)
        tracer.consumer.start(call)
        tracer.consumer.fail(call, error)
        raise
