"""This module has the part of the SDK adapter that deals with the old SDK's `Plan` objects.

It parses, runs, pauses and resumes a plan. For `plandiff capture`, it also reads a plan that a
program has made.
"""

import inspect
import weakref
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from .. import wire
from ..tracing import tracer
from ..tracing.patching import Function, around, when_imported
from ..tracing.tracer import PlanRun
from .functions import join_name
from .kernels import Kernels

# This holds what each plan was parsed from, because a Plan keeps none of that. The key is the
# plan's `id`, because a Plan may have no hash.
_sources: dict[int, wire.SeenPlan] = {}


def remember_source(plan: Any, source: wire.SeenPlan) -> None:
    """Record what a plan was parsed from, for as long as the plan exists."""
    _sources[id(plan)] = source
    weakref.finalize(plan, _sources.pop, id(plan), None)


class Plans(Kernels):
    """This part of the adapter runs and inspects the SDK's `Plan` objects.

    Each step of a Plan is a Plan too. Its `_function` is None unless it wraps a single function.
    A method with a `todos` list appends a note to it for anything that a case cannot express.
    """

    planners_package = "semantic_kernel.planners"
    # The character between a plugin's name and a function's name in a plan.
    separator = "-"
    # The ending of the name of the coroutine `invoke`, which is "_async" in early releases.
    invoke_suffix = ""

    def function_source(self, parser: Any, kernel: Any) -> Any:
        """Return the argument through which the sequential plan parser looks up functions."""
        return kernel

    def parse_xml(self, parser: Any, work: wire.PlanWork, kernel: Any) -> Any:
        """Return the Plan that the SDK's own parser makes of a sequential plan's text."""
        return parser.to_plan_from_xml(
            work["text"],
            work["goal"],
            self.function_source(parser, kernel),
            allow_missing_functions=work["allow_missing_functions"],
        )

    async def run_plan(self, plan: Any, kernel: Any, arguments: Any) -> Any:
        """Run a plan's remaining steps, and return its result."""
        return await plan.invoke(kernel, arguments)

    async def pause_plan(self, plan: Any, kernel: Any, arguments: Any, after: int) -> Any:
        """Run a plan's first `after` steps, and return its cursor and variables for `resume_plan`.

        The later steps are removed from `plan`.
        """
        del plan._steps[after:]
        # `invoke` keeps its variables in the arguments that it is passed, unless those are empty.
        always_true_class = type(
            "KernelArguments", (type(arguments),), {"__bool__": lambda _: True}
        )
        variables = always_true_class()
        variables.update(arguments)
        await plan.invoke(kernel, variables)
        return {"cursor": plan.next_step_index, "state": plan.state, "variables": variables}

    async def resume_plan(self, plan: Any, kernel: Any, saved: Any, answer: Any) -> Any:
        """Run a plan on from the state that `pause_plan` returned, and return its result.

        `answer` is ignored. It is there because a flow's `resume` takes one.
        """
        plan._next_step_index = saved["cursor"]
        plan.state.update(saved["state"])
        return await plan.invoke(kernel, self.arguments(saved["variables"]))

    def cursor_of(self, plan: Any) -> int | None:
        """Return the index of a sequential plan's next step, or None for any other object."""
        is_sequential = hasattr(plan, "_steps") and plan._function is None
        return plan.next_step_index if is_sequential else None

    def is_consumed(self, plan: Any) -> bool:
        """Check whether a sequential plan has run at least one step, and has none left."""
        return bool(self.cursor_of(plan)) and not plan.has_next_step

    def make_plan_run(self, plan: Any, *args: Any, **kwargs: Any) -> PlanRun:
        """Return the tracer's record of a call of `Plan.invoke` with these same arguments."""
        return PlanRun(plan, *args, **kwargs)

    def text_of(self, result: Any) -> str:
        """Return the text of a function's or a plan's result."""
        return str(result)

    def trace_plans(self) -> None:
        """Patch `Plan.invoke` so that the tracer follows each plan's run, and sees its result."""

        def sync_wrapper(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            run = self.make_plan_run(*args, **kwargs)
            with tracer.consumer.around_plan(run):
                run.result = original(*args, **kwargs)
            return run.result

        async def async_wrapper(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            run = self.make_plan_run(*args, **kwargs)
            with tracer.consumer.around_plan(run):
                run.result = await original(*args, **kwargs)
            return run.result

        def patch(module: Any) -> None:
            """Wrap `invoke`, and also `invoke_async` in the releases that have both."""
            for name in dict.fromkeys(["invoke", f"invoke{self.invoke_suffix}"]):
                is_async = inspect.iscoroutinefunction(getattr(module.Plan, name))
                wrapper = async_wrapper if is_async else sync_wrapper
                around(f"{module.__name__}:Plan.{name}", wrapper)

        when_imported(f"{self.planners_package}.plan", patch)

    def why_not_captured(self, plan: Any) -> str | None:
        """Return the reason why a plan that is being invoked cannot be captured, or None if it can.

        The reason is "" for a plan that wraps a stepwise planner, which has had its own note.
        `plan` is None for the basic planner, which has no Plan object.
        """
        if plan is None:
            return None
        source = _sources.get(id(plan))
        if source is not None and source.planner == "action":
            return None
        if plan._function is not None:
            return f"{plan.name} ran outside a captured plan; call it from a flow"
        if plan.next_step_index:
            return "a Plan that had already run was invoked again, which is not captured"
        if all(map(self.is_traced, self.functions_of_plan(plan))):
            return None
        return ""

    def read_plan(self, run: PlanRun, todos: list[str]) -> wire.SeenPlan:
        """Return the text, the steps and the goal of a plan that is being invoked, as plain data.

        The text is None if the plan was built by hand, or was changed after it was parsed.
        """
        if run.plan is None:
            return wire.SeenPlan(run.reply, [], "", False, "basic")
        source = _sources.get(id(run.plan), wire.SeenPlan(None, [], "", False))
        if source.planner == "action":
            return source
        steps = self.steps_of(run.plan, todos)
        return replace(
            source,
            text=source.text if steps == source.steps else None,
            steps=steps,
            goal=run.plan.description,
            allow_missing_functions=any(step._function is None for step in _leaf_steps(run.plan)),
        )

    def registered_functions(self, kernel: Any, planned: list[Any]) -> list[Any]:
        """Return all the functions of the kernel that a plan runs on. `planned` are the plan's."""
        return self.functions(kernel)

    def always_passed_parameters(self, function: Any) -> list[str]:
        """Return the parameters that a parsed step always passes, and a hand-built one may lack."""
        if function.is_prompt:
            return []
        return [
            parameter.name
            for parameter in function.parameters
            # The old SDK may require even a parameter that has a default.
            if parameter.is_required or parameter.default_value is None
            if parameter.name not in wire.INJECTED_PARAMETERS
        ]

    def arguments_of(self, run: PlanRun, todos: list[str]) -> Any:
        """Return the mapping of arguments that a plan's run starts with."""
        if getattr(run.arguments, "execution_settings", None):
            todos.append("the arguments had execution settings; set them in a flow")
        if run.plan._function is not None:
            return run.arguments or {}
        # As in Plan.invoke, the state stands in for empty arguments.
        arguments = run.arguments or run.plan.state
        for name, value in run.plan.state.items():
            if name not in arguments or arguments[name] is not value:
                todos.append(f"the plan's state held {name}; set it in a flow for the old side")
        return arguments

    def functions_of_plan(self, plan: Any) -> list[Any]:
        """Return the functions that a plan or its steps wrap, in order and with any repeats."""
        return [step._function for step in (plan, *_leaf_steps(plan)) if step._function is not None]

    def attributes_of(self, step: Any) -> dict[str, Any]:
        """Return the parameters that were set on a step, by name.

        Defaults are left out, because the parser filled those in itself, and will do so again.
        """
        defaults = {p.name: p.default_value for p in step._function.parameters}
        return {
            name: value
            for name, value in step.parameters.items()
            if name not in defaults or value is not defaults[name]
        }

    def steps_of(self, plan: Any, todos: list[str]) -> list[Any]:
        """Return (function name, attributes) for each step, with any nested plans flattened."""
        if any(step._steps for step in plan._steps):
            todos.append(
                "a step is a nested plan, shown flattened; build it in a flow for the old side"
            )
        return [self._read_step(plan, step, todos) for step in _leaf_steps(plan)]

    def _read_step(self, plan: Any, step: Any, todos: list[str]) -> tuple[str, dict[str, str]]:
        """Return the function name and the attributes with which a step would be written in XML."""
        if step._function is None:
            # The parser leaves such a step for an unknown function, with the name as description.
            return step.description, {}
        function = join_name(self.plugin_of(step), self.separator, step.name)
        attributes = {}
        for name, value in self.attributes_of(step).items():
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
            attributes.setdefault(key, output)
            if attributes[key] != output:
                todos.append(
                    f"{function} also saves {output}; build the plan in a flow for the old side"
                )
        return function, attributes


def _leaf_steps(plan: Any) -> Iterator[Any]:
    """Yield a plan's steps in order, with each nested plan replaced by its own steps."""
    for step in plan._steps:
        if step._steps:
            yield from _leaf_steps(step)
        else:
            yield step
