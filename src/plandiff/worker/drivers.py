"""The ways of running a job's program. Each gives the run's status, result and error."""

import asyncio
import contextlib
import linecache
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from . import usercode, values, wire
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
        return partial(_run_plan, program, loop)
    if kind == "rejected":
        error = {"type": "InvalidPlan", "message": program["text"]}
        return lambda kernel, arguments: {"status": "rejected", "error": error}
    flow = _compile(program["text"]) if kind == "translation" else usercode.load(program["flow"])
    return partial(_run_flow, flow, loop)


def _run_plan(program: wire.Program, loop: Loop, kernel: Any, arguments: Any) -> Outcome:
    from semantic_kernel.planners.sequential_planner.sequential_planner_parser import (
        SequentialPlanParser,
    )

    try:
        plan = SequentialPlanParser.to_plan_from_xml(
            program["text"],
            program["goal"],
            kernel,
            allow_missing_functions=program["allow_missing_functions"],
        )
    except Exception as error:
        return {"status": "rejected", "error": describe_error(error, outermost=True)}
    return _attempt(plan.invoke, loop, kernel, arguments) | {"cursor": plan.next_step_index}


def _run_flow(flow: Callable[..., Any], loop: Loop, kernel: Any, arguments: Any) -> Outcome:
    outcome = _attempt(flow, loop, kernel, arguments)
    tracer = Tracer.active
    assert tracer is not None
    kind = outcome.get("error", {}).get("type")
    if kind in (*_UNKNOWN_FUNCTION, "ParseError") and not tracer.calls_made:
        outcome["status"] = "rejected"
    if tracer.last_plan is not None:
        outcome["cursor"] = tracer.last_plan.next_step_index
    return outcome


def _attempt(run: Callable[..., Any], loop: Loop, kernel: Any, arguments: Any) -> Outcome:
    try:
        result = str(usercode.settle(run(kernel, arguments), loop))
    except SystemExit:
        raise
    except BaseException as error:
        return {"status": "failed", "error": describe_error(error)}
    return {"status": "completed", "result": values.text(result)}


def _compile(source: str) -> Callable[..., Any]:
    # Lets a traceback quote the flow's lines.
    linecache.cache[FLOW_FILE] = (len(source), None, source.splitlines(True), FLOW_FILE)
    namespace: dict[str, Any] = {"__name__": "flow"}
    exec(compile(source, FLOW_FILE, "exec"), namespace)
    run: Callable[..., Any] = namespace["run"]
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
