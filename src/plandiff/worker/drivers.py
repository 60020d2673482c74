"""The ways of running a job's program. Each gives the run's status, result and error."""

import asyncio
import contextlib
import linecache
import sys
from collections.abc import Callable
from functools import partial, wraps
from importlib import import_module
from types import ModuleType
from typing import Any

from . import anatomy, bytecode, pausing, usercode, values, wire
from .failures import describe_error
from .tracer import Tracer, current_call

FLOW_FILE = "<flow>"
_UNKNOWN_FUNCTION = ("KernelFunctionNotFoundError", "KernelPluginNotFoundError")

Outcome = dict[str, Any]
Driver = Callable[[Any, Any], Outcome]
Loop = asyncio.AbstractEventLoop


def load(program: wire.Program, loop: Loop) -> Driver:
    kind = program["kind"]
    if kind == "plan":
        return partial(_run_plan, old_parser(), program, loop)
    if kind == "rejected":
        error = {"type": "InvalidPlan", "message": program["text"]}
        return lambda kernel, arguments: {"status": "rejected", "error": error}
    flow = _compile(program["text"]) if kind == "translation" else usercode.load(program["flow"])
    return partial(_run_flow, program, pausing.flow_entry(flow, program), loop)


def old_parser() -> Any:
    try:
        module = import_module(
            "semantic_kernel.planners.sequential_planner.sequential_planner_parser"
        )
    except ImportError as error:
        raise ImportError("this SDK has no SequentialPlanner; the last is in 1.32.2") from error
    return module.SequentialPlanParser


def _run_plan(
    parser: Any, program: wire.Program, loop: Loop, kernel: Any, arguments: Any
) -> Outcome:
    try:
        plan = parser.to_plan_from_xml(
            program["text"],
            program["goal"],
            kernel,
            allow_missing_functions=program["allow_missing_functions"],
        )
    except Exception as error:
        return {"status": "rejected", "error": describe_error(error, outermost=True)}
    outcome = _attempt(program, pausing.plan_entry(plan, program), loop, kernel, arguments)
    return outcome | {"cursor": plan.next_step_index}


def _run_flow(
    program: wire.Program, flow: Callable[..., Any], loop: Loop, kernel: Any, arguments: Any
) -> Outcome:
    outcome = _attempt(program, flow, loop, kernel, arguments)
    tracer = Tracer.active
    assert tracer is not None
    kind = outcome.get("error", {}).get("type")
    if kind in (*_UNKNOWN_FUNCTION, "ParseError") and not tracer.calls_made:
        outcome["status"] = "rejected"
    if tracer.last_plan is not None:
        outcome["cursor"] = tracer.last_plan.next_step_index
    return outcome


def _attempt(
    program: wire.Program, run: Callable[..., Any], loop: Loop, kernel: Any, arguments: Any
) -> Outcome:
    try:
        returned = usercode.settle(run(kernel, arguments), loop)
        if "pause_after" in program:
            return {"status": "paused", "state": pausing.as_plain_data(returned)}
        result = str(returned)
        value = result if anatomy.counts_as_text(returned) else returned
    except SystemExit:
        raise
    except BaseException as error:
        return {"status": "failed", "error": describe_error(error)}
    return {"status": "completed", "result": values.text(result), "returned": values.encode(value)}


def _compile(source: str) -> Callable[..., Any]:
    # Lets a traceback quote the flow's lines.
    linecache.cache[FLOW_FILE] = (len(source), None, source.splitlines(True), FLOW_FILE)
    # A real module, since dataclasses and the runtimes look a class's module up by name.
    module = sys.modules["_plandiff_flow"] = ModuleType("_plandiff_flow")
    exec(bytecode.compiled(source.encode(), FLOW_FILE), vars(module))
    run: Callable[..., Any] = module.run
    return run


def watch_plans() -> None:
    """Follow the `Plan` objects of the user's own driver code, in an SDK that has them."""
    with contextlib.suppress(ImportError):
        from semantic_kernel.planners.plan import Plan

        invoke = Plan.invoke

        @wraps(invoke)
        async def watched(plan: Any, *args: Any, **kwargs: Any) -> Any:
            if (tracer := Tracer.active) and plan.steps:
                if current_call.get() is None:
                    tracer.last_plan = plan
                if not plan.has_next_step:
                    tracer.note_consumed_plan()
            return await invoke(plan, *args, **kwargs)

        Plan.invoke = watched
