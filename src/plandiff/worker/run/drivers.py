"""Run a job's plan or flow: from start to end, up to a pause, or onwards from a pause."""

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
from ..tracing import object_parts, values
from ..tracing.background import await_if_needed
from ..tracing.failures import describe_error
from ..tracing.patching import Function
from . import bytecode, usercode
from .recorder import Recorder

FLOW_FILE = "<flow>"
# A flow that fails with one of these errors may count as a plan that was rejected.
_REJECTION_ERRORS = ("KernelFunctionNotFoundError", "KernelPluginNotFoundError", "ParseError")


class _EntryPoints(NamedTuple):
    """These are the functions that run, pause and resume a plan or a flow.

    `pause` and `resume` are None if a flow's module does not define them.
    """

    run: Function
    pause: Any
    resume: Any


class Driver(NamedTuple):
    """A Driver loads and runs the work of a job that is not a whole program."""

    job: wire.Job
    kernel: Any
    recorder: Recorder
    loop: asyncio.AbstractEventLoop

    def load(self) -> Callable[[], wire.Finished]:
        """Load the job's work, and return a function that runs it and returns its outcome.

        An error that is raised here is a failure to load, and not an outcome of the run.
        """
        work = self.job["work"]
        if work["kind"] == "plan":
            return partial(self._run_plan, sdk().planner(work))
        if work["kind"] == "flow":
            run = usercode.load(work["flow"])
        elif work["kind"] == "translation":
            run = _load_translation(work["text"])
        elif work["kind"] == "rejected":
            return partial(wire.Finished, "rejected", wire.Failure("InvalidPlan", work["text"]))
        else:
            return self._describe_functions
        flow_globals = getattr(run, "__globals__", {})
        # Passing the goal lets one flow serve the runs of a plan that was made for several goals.
        takes_goal = "goal" in (getattr(run, "__kwdefaults__", None) or ())
        if work["kind"] == "flow" and work["goal"] and takes_goal:
            run = partial(run, goal=work["goal"])
        flow = _EntryPoints(run, flow_globals.get("pause"), flow_globals.get("resume"))
        needs_pausing = self.job["pause_after"] is not None or self.job["resume"]
        if needs_pausing and not all(flow):
            raise AttributeError(
                "the flow cannot resume: its module has no `pause` and `resume`. "
                "Define both functions there, or remove `pause` from the case"
            )
        return partial(self._run_flow, flow)

    def _describe_functions(self) -> wire.Finished:
        """Return an outcome that holds the contract of each of the kernel's functions."""
        contracts = [sdk().contract(function) for function in sdk().functions(self.kernel)]
        return wire.Finished("completed", contracts=contracts)

    def _run_plan(self, planner: Planner) -> wire.Finished:
        """Parse and run the plan, and return its outcome. An unparsable plan is "rejected"."""
        try:
            plan = await_if_needed(planner.parse(self.kernel), self.loop)
        except Exception as error:
            return wire.Finished("rejected", describe_error(error, outermost=True))
        entry_points = _EntryPoints(
            run=partial(planner.run, plan),
            pause=partial(sdk().pause_plan, plan),
            resume=partial(sdk().resume_plan, plan),
        )
        outcome = self._call_entry_point(entry_points)
        outcome.cursor = sdk().cursor_of(plan)
        # A step's error never leaves the executor, so this error is about the plan itself.
        if self.job["rejects_late"] and outcome.status == "failed":
            outcome.status = "rejected"
        return outcome

    def _run_flow(self, flow: _EntryPoints) -> wire.Finished:
        """Run a flow, and return its outcome.

        A parse error, or a missing function or plugin, makes the outcome "rejected" if no call had
        been made yet, or if the planner looks up each function only when it gets there.
        """
        outcome = self._call_entry_point(flow)
        may_reject = self.job["rejects_late"] or not self.recorder.calls_made
        if outcome.error and outcome.error.type in _REJECTION_ERRORS and may_reject:
            outcome.status = "rejected"
        outcome.cursor = sdk().cursor_of(self.recorder.last_plan)
        return outcome

    def _call_entry_point(self, entry_points: _EntryPoints) -> wire.Finished:
        """Call the entry point that the job asks for (run, pause or resume); return the outcome.

        An exception becomes a "failed" outcome, except for SystemExit, which is raised again.
        """
        arguments = sdk().arguments(self.job["arguments"])
        pause_after = self.job["pause_after"]
        try:
            if saved := self.job["resume"]:
                pending = entry_points.resume(self.kernel, saved["state"], saved["answer"])
            elif pause_after is None:
                pending = entry_points.run(self.kernel, arguments)
            else:
                state = await_if_needed(
                    entry_points.pause(self.kernel, arguments, pause_after), self.loop
                )
                return wire.Finished("paused", state=_as_plain_data(state))
            returned = await_if_needed(pending, self.loop)
            text = str(returned)
            value = text if object_parts.counts_as_text(returned) else returned
        except SystemExit:
            raise
        except BaseException as error:
            return wire.Finished("failed", describe_error(error))
        return wire.Finished("completed", result=values.text(text), returned=values.encode(value))


def _as_plain_data(state: Any) -> Any:
    """Return a paused run's state after a round trip through JSON, or raise TypeError."""
    try:
        return json.loads(json.dumps(state))
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"the paused state is not plain data: {error}. "
            "`pause` must return a value that can be written as JSON"
        ) from None


def _load_translation(source: str) -> Any:
    """Execute a translated plan's source as a module, and return the module's `run` function."""
    # This entry lets a traceback quote the flow's lines.
    linecache.cache[FLOW_FILE] = (len(source), None, source.splitlines(True), FLOW_FILE)
    # The flow needs a real module: dataclasses and runtimes look up a class's module by name.
    module = sys.modules["_plandiff_flow"] = ModuleType("_plandiff_flow")
    exec(bytecode.compile_cached(source.encode(), FLOW_FILE), vars(module))
    return module.run
