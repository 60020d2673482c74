"""The ways of running a job's work: whole, up to a pause, or on from one."""

import asyncio
import json
import linecache
import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

from .. import wire
from ..sdk.adapter import sdk
from ..sdk.planners import Planner
from ..tracing import anatomy, values
from ..tracing.background import settle
from ..tracing.failures import describe_error
from ..tracing.patching import Function
from . import bytecode, usercode
from .recorder import Recorder

FLOW_FILE = "<flow>"
_REJECTIONS = ("KernelFunctionNotFoundError", "KernelPluginNotFoundError", "ParseError")


class _Entries(NamedTuple):
    """As a flow's module has them."""

    run: Function
    pause: Any
    resume: Any


class Driver(NamedTuple):
    job: wire.Job
    kernel: Any
    recorder: Recorder
    loop: asyncio.AbstractEventLoop

    def load(self) -> Callable[[], wire.Finished]:
        """What fails here is a failure to load, and no outcome of the run."""
        work = self.job["work"]
        if work["kind"] == "plan":
            return partial(self._run_plan, sdk().planner(work))
        if work["kind"] == "flow":
            run = usercode.load(work["flow"])
        elif work["kind"] == "translation":
            run = _compile(work["text"])
        elif work["kind"] == "rejected":
            return partial(wire.Finished, "rejected", wire.Failure("InvalidPlan", work["text"]))
        else:
            return self._describe
        module = getattr(run, "__globals__", {})
        # So that one flow serves the runs of a plan that was made for several goals.
        takes_goal = "goal" in (getattr(run, "__kwdefaults__", None) or ())
        if work["kind"] == "flow" and work["goal"] and takes_goal:
            run = partial(run, goal=work["goal"])
        flow = _Entries(run, module.get("pause"), module.get("resume"))
        if (self.job["pause_after"] is not None or self.job["resume"]) and not all(flow):
            raise AttributeError("the flow cannot resume: its module has no `pause` and `resume`")
        return partial(self._run_flow, flow)

    def _describe(self) -> wire.Finished:
        contracts = [sdk().contract(function) for function in sdk().functions(self.kernel)]
        return wire.Finished("completed", contracts=contracts)

    def _run_plan(self, planner: Planner) -> wire.Finished:
        try:
            plan = settle(planner.parse(self.kernel), self.loop)
        except Exception as error:
            return wire.Finished("rejected", describe_error(error, outermost=True))
        halves = partial(sdk().pause_plan, plan), partial(sdk().resume_plan, plan)
        outcome = self._attempt(_Entries(partial(planner.run, plan), *halves))
        outcome.cursor = sdk().cursor_of(plan)
        # Its steps' errors never get out, so this one is about the plan itself.
        if self.job["rejects_late"] and outcome.status == "failed":
            outcome.status = "rejected"
        return outcome

    def _run_flow(self, flow: _Entries) -> wire.Finished:
        outcome = self._attempt(flow)
        may_reject = self.job["rejects_late"] or not self.recorder.calls_made
        if outcome.error and outcome.error.type in _REJECTIONS and may_reject:
            outcome.status = "rejected"
        outcome.cursor = sdk().cursor_of(self.recorder.last_plan)
        return outcome

    def _attempt(self, entries: _Entries) -> wire.Finished:
        arguments, after = sdk().arguments(self.job["arguments"]), self.job["pause_after"]
        try:
            if saved := self.job["resume"]:
                work = entries.resume(self.kernel, saved["state"], saved["answer"])
            elif after is None:
                work = entries.run(self.kernel, arguments)
            else:
                state = settle(entries.pause(self.kernel, arguments, after), self.loop)
                return wire.Finished("paused", state=_as_plain_data(state))
            returned = settle(work, self.loop)
            text = str(returned)
            value = text if anatomy.counts_as_text(returned) else returned
        except SystemExit:
            raise
        except BaseException as error:
            return wire.Finished("failed", describe_error(error))
        return wire.Finished("completed", result=values.text(text), returned=values.encode(value))


def _as_plain_data(state: Any) -> Any:
    try:
        return json.loads(json.dumps(state))
    except (TypeError, ValueError) as error:
        raise TypeError(f"the paused state is not plain data: {error}") from None


def _compile(source: str) -> Any:
    # Lets a traceback quote the flow's lines.
    linecache.cache[FLOW_FILE] = (len(source), None, source.splitlines(True), FLOW_FILE)
    # A real module, since dataclasses and the runtimes look a class's module up by name.
    module = sys.modules["_plandiff_flow"] = ModuleType("_plandiff_flow")
    exec(bytecode.compiled(source.encode(), FLOW_FILE), vars(module))
    return module.run
