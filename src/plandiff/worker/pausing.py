"""Stopping a run after some steps, and taking it up again in another process."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from semantic_kernel.functions import KernelArguments

from . import wire


def as_plain_data(state: Any) -> Any:
    try:
        return json.loads(json.dumps(state))
    except (TypeError, ValueError) as error:
        raise TypeError(f"the paused state is not plain data: {error}") from None


def plan_entry(plan: Any, program: wire.Program) -> Callable[..., Any]:
    """The old side's state is its cursor and its variables."""

    async def pause(kernel: Any, arguments: Any) -> Any:
        del plan._steps[program["pause_after"] :]
        # `invoke` keeps its variables in these arguments, unless it finds them empty.
        variables = _NeverEmpty()
        variables.update(arguments)
        await plan.invoke(kernel, variables)
        return {"cursor": plan.next_step_index, "state": plan.state, "variables": variables}

    async def resume(kernel: Any, arguments: Any) -> Any:
        saved = program["resume"]["state"]
        plan._next_step_index = saved["cursor"]
        plan.state.update(saved["state"])
        variables = KernelArguments()
        variables.update(saved["variables"])
        return await plan.invoke(kernel, variables)

    return pause if "pause_after" in program else resume if "resume" in program else plan.invoke


def flow_entry(run: Callable[..., Any], program: wire.Program) -> Callable[..., Any]:
    """A flow pauses and resumes through two functions that stand beside it."""
    if "pause_after" not in program and "resume" not in program:
        return run
    module = getattr(run, "__globals__", {})
    if not {"pause", "resume"} <= module.keys():
        raise AttributeError("the flow cannot resume: its module has no `pause` and `resume`")
    if "pause_after" in program:
        return partial(_pause_flow, module["pause"], program["pause_after"])
    saved = program["resume"]
    return lambda kernel, _: module["resume"](kernel, saved["state"], saved["answer"])


def _pause_flow(pause: Callable[..., Any], after: int, kernel: Any, arguments: Any) -> Any:
    return pause(kernel, arguments, after)


class _NeverEmpty(KernelArguments):  # type: ignore[misc]
    def __bool__(self) -> bool:
        return True
