"""The SDK's `Plan`: parsing one, running it, pausing it, and reading one that a program made."""

import inspect
import weakref
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from .. import wire
from ..tracing import tracer
from ..tracing.patching import Function, around, when_imported
from ..tracing.tracer import PlanRun
from .kernels import Kernels

# What each plan was parsed from, by its id. A Plan keeps none of it, and may have no hash.
_parsed: dict[int, wire.SeenPlan] = {}


def remember(plan: Any, source: wire.SeenPlan) -> None:
    _parsed[id(plan)] = source
    weakref.finalize(plan, _parsed.pop, id(plan), None)


class Plans(Kernels):
    planners = "semantic_kernel.planners"
    # What stands between a plugin and a function in a plan.
    separator = "-"
    # How the name of the coroutine `invoke` ends.
    plan_suffix = ""

    def lookup(self, parser: Any, kernel: Any) -> Any:
        """What the parser finds functions with."""
        return kernel

    def parse_xml(self, parser: Any, work: wire.PlanWork, kernel: Any) -> Any:
        return parser.to_plan_from_xml(
            work["text"],
            work["goal"],
            self.lookup(parser, kernel),
            allow_missing_functions=work["allow_missing_functions"],
        )

    async def run_plan(self, plan: Any, kernel: Any, arguments: Any) -> Any:
        return await plan.invoke(kernel, arguments)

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

    def cursor_of(self, plan: Any) -> int | None:
        """Only a sequential plan has one."""
        is_sequential = hasattr(plan, "_steps") and plan._function is None
        return plan.next_step_index if is_sequential else None

    def is_consumed(self, plan: Any) -> bool:
        return bool(self.cursor_of(plan)) and not plan.has_next_step

    def plan_run(self, plan: Any, *args: Any, **kwargs: Any) -> PlanRun:
        """Takes what `Plan.invoke` takes."""
        return PlanRun(plan, *args, **kwargs)

    def text_of(self, result: Any) -> str:
        return str(result)

    def trace_plans(self) -> None:
        def invoke(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            with tracer.consumer.following(run := self.plan_run(*args, **kwargs)):
                run.result = original(*args, **kwargs)
            return run.result

        async def awaited(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            with tracer.consumer.following(run := self.plan_run(*args, **kwargs)):
                run.result = await original(*args, **kwargs)
            return run.result

        def patch(module: Any) -> None:
            for name in dict.fromkeys(["invoke", f"invoke{self.plan_suffix}"]):
                is_async = inspect.iscoroutinefunction(getattr(module.Plan, name))
                around(f"{module.__name__}:Plan.{name}", awaited if is_async else invoke)

        when_imported(f"{self.planners}.plan", patch)

    def why_not_captured(self, plan: Any) -> str | None:
        """None if it is. Empty for one that wraps a stepwise planner, which has had its note."""
        if plan is None or (id(plan) in _parsed and _parsed[id(plan)].planner == "action"):
            return None
        if plan._function is not None:
            return f"{plan.name} ran outside a captured plan; call it from a flow"
        if plan.next_step_index:
            return "a Plan that had already run was invoked again, which is not captured"
        return None if all(map(self.is_traced, self.functions_of_plan(plan))) else ""

    def read_plan(self, run: PlanRun, todos: list[str]) -> wire.SeenPlan:
        if run.plan is None:
            return wire.SeenPlan(run.reply, [], "", False, "basic")
        source = _parsed.get(id(run.plan), wire.SeenPlan(None, [], "", False))
        if source.planner == "action":
            return source
        steps = self.steps_of(run.plan, todos)
        return replace(
            source,
            text=source.text if steps == source.steps else None,
            steps=steps,
            goal=run.plan.description,
            allow_missing_functions=any(step._function is None for step in _leaves(run.plan)),
        )

    def registered(self, kernel: Any, planned: list[Any]) -> list[Any]:
        """The functions of the kernel that a plan runs on."""
        return self.functions(kernel)

    def needed_by(self, function: Any) -> list[str]:
        """The parameters that a parsed step always has, and that one built by hand may lack."""
        return [
            parameter.name
            for parameter in (() if function.is_prompt else function.parameters)
            # The old SDK may require even what has a default.
            if parameter.is_required or parameter.default_value is None
            if parameter.name not in wire.INJECTED
        ]

    def arguments_of(self, run: PlanRun, todos: list[str]) -> Any:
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
        return [step._function for step in (plan, *_leaves(plan)) if step._function is not None]

    def attributes_of(self, step: Any) -> dict[str, Any]:
        """Without the defaults, which the parser fills in itself, and will again."""
        defaults = {p.name: p.default_value for p in step._function.parameters}
        given = step.parameters.items()
        return {k: v for k, v in given if k not in defaults or v is not defaults[k]}

    def steps_of(self, plan: Any, todos: list[str]) -> list[Any]:
        if any(step._steps for step in plan._steps):
            todos.append(
                "a step is a nested plan, shown flattened; build it in a flow for the old side"
            )
        return [self._step(plan, step, todos) for step in _leaves(plan)]

    def _step(self, plan: Any, step: Any, todos: list[str]) -> tuple[str, dict[str, str]]:
        if step._function is None:
            # What the parser leaves in place of an unknown function.
            return step.description, {}
        function = self.separator.join(filter(None, [self.plugin_of(step), step.name]))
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
            if attributes.setdefault(key, output) != output:
                todos.append(
                    f"{function} also saves {output}; build the plan in a flow for the old side"
                )
        return function, attributes


def _leaves(plan: Any) -> Iterator[Any]:
    for step in plan._steps:
        yield from _leaves(step) if step._steps else [step]
