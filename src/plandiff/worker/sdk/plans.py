"""The sequential planner's `Plan`: parsing one, pausing it, and reading one that a program made."""

import inspect
import sys
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

from .. import wire
from ..tracing import tracer
from ..tracing.patching import Function, around
from .kernels import Kernels

_PLANNERS = "semantic_kernel.planners"
_PARSER = f"{_PLANNERS}.sequential_planner.sequential_planner_parser"
_OTHER_PLANNERS = {
    "basic_planner": "BasicPlanner",
    "action_planner": "ActionPlanner",
    "stepwise_planner": "StepwisePlanner",
    "function_calling_stepwise_planner": "FunctionCallingStepwisePlanner",
}

# The parser's text and the steps that it gave. A Plan keeps neither.
_parsed: weakref.WeakKeyDictionary[Any, tuple[str, list[Any]]] = weakref.WeakKeyDictionary()


class Plans(Kernels):
    def parser(self) -> Callable[[wire.PlanProgram, Any], Any]:
        """From a program and a kernel to a plan."""
        try:
            parse = (
                sys.modules.get(_PARSER) or import_module(_PARSER)
            ).SequentialPlanParser.to_plan_from_xml
        except ImportError as error:
            raise ImportError("this SDK has no SequentialPlanner; the last is in 1.32.2") from error
        return lambda program, kernel: parse(
            program["text"],
            program["goal"],
            kernel,
            allow_missing_functions=program["allow_missing_functions"],
        )

    async def pause_plan(self, plan: Any, kernel: Any, arguments: Any, after: int) -> Any:
        """A plan's state is its cursor and its variables."""
        del plan._steps[after:]
        # `invoke` keeps its variables in these arguments, unless it finds them empty.
        variables = type("KernelArguments", (type(arguments),), {"__bool__": lambda _: True})()
        variables.update(arguments)
        await plan.invoke(kernel, variables)
        return {"cursor": plan.next_step_index, "state": plan.state, "variables": variables}

    async def resume_plan(self, plan: Any, kernel: Any, saved: Any, answer: Any) -> Any:
        plan._next_step_index = saved["cursor"]
        plan.state.update(saved["state"])
        return await plan.invoke(kernel, self.arguments(saved["variables"]))

    def trace_plans(self) -> None:
        async def invoke(run: Function, plan: Any, kernel: Any, arguments: Any = None) -> Any:
            whole = partial(run, plan, kernel, arguments)
            return await tracer.consumer.run_plan(plan, kernel, arguments, whole)

        around(f"{_PLANNERS}.plan:Plan.invoke", invoke)

    def trace_planning(self, note: Callable[[str], None]) -> None:
        """Keep each parsed plan's text, and `note` the planning that no case can hold."""

        def parse(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            try:
                plan = original(*args, **kwargs)
            except Exception:
                note("the parser rejected a plan, which is not captured; write its case by hand")
                raise
            text = inspect.signature(original).bind(*args, **kwargs).arguments["xml_string"]
            _parsed[plan] = text, _steps(plan, [])
            return plan

        def noting(remark: str, original: Function, /, *args: Any, **kwargs: Any) -> Any:
            note(remark)
            return original(*args, **kwargs)

        around(f"{_PARSER}:SequentialPlanParser.to_plan_from_xml", parse)
        remark = "a plan that is run step by step is not captured; drive it from a flow"
        around(f"{_PLANNERS}.plan:Plan.invoke_next_step", partial(noting, remark))
        for module, name in _OTHER_PLANNERS.items():
            remark = f"{name} is not captured; write a case with a flow for each side"
            around(f"{_PLANNERS}.{module}:{name}.__init__", partial(noting, remark))

    def read_plan(self, plan: Any, todos: list[str]) -> wire.SeenPlan:
        steps = _steps(plan, todos)
        text, parsed_steps = _parsed.get(plan, (None, None))
        has_missing = any(step.function is None for step in _leaves(plan))
        text = text if steps == parsed_steps else None
        return wire.SeenPlan(text, steps, plan.description, has_missing)

    def functions_of_plan(self, plan: Any) -> list[Any]:
        return [step.function for step in _leaves(plan) if step.function is not None]


def _leaves(plan: Any) -> Iterator[Any]:
    for step in plan._steps:
        yield from _leaves(step) if step._steps else [step]


def _steps(plan: Any, todos: list[str]) -> list[Any]:
    if any(step._steps for step in plan._steps):
        todos.append(
            "a step is a nested plan, shown flattened; build it in a flow for the old side"
        )
    return [_step(plan, step, todos) for step in _leaves(plan)]


def _step(plan: Any, step: Any, todos: list[str]) -> tuple[str, dict[str, str]]:
    if step.function is None:
        # What the parser _leaves in place of an unknown function.
        return step.description, {}
    function = step.function.fully_qualified_name
    defaults = {parameter.name: parameter.default_value for parameter in step.metadata.parameters}
    attributes = {}
    for name, value in step.parameters.items():
        # The parser fills in the defaults themselves, and will again.
        if name in defaults and value is defaults[name]:
            continue
        if type(value) is str:
            attributes[name] = value
        else:
            todos.append(
                f"{name} of {function} is not text ({type(value).__name__}), so a plan cannot "
                "hold it; add it to arguments"
            )
    for output in step._outputs:
        is_result = output in plan._outputs and "appendToResult" not in attributes
        key = "appendToResult" if is_result else "setContextVariable"
        if attributes.setdefault(key, output) != output:
            todos.append(
                f"{function} also saves {output}; build the plan in a flow for the old side"
            )
    return function, attributes
