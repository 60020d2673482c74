"""Capture each plan that a program runs, from its start to its end."""

import base64
import contextlib
import os
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from .. import wire
from ..sdk.adapter import sdk
from ..tracing import tracer
from ..tracing.tracer import Call, PlanRun
from . import constructors, log, observer, plugins, stubs
from .data import split_plain

# This is the capture of the running plan, if there is one.
_current_capture: ContextVar["_PlanCapture | None"] = ContextVar("progress", default=None)
# This is true while a plan runs that cannot be captured.
_is_left_out: ContextVar[bool] = ContextVar("is_left_out", default=False)
# This is the reply to the last prompt outside any plan, which a planner goes on to parse.
_last_reply: ContextVar[str] = ContextVar("last_reply", default="")


def install(_: wire.CaptureOptions) -> None:
    """Make the observer of plans the tracer's consumer."""
    tracer.consumer = _PlanObserver()


def trace_sdk() -> None:
    """Hook the SDK's planning, its plugin loaders, and its decorator for kernel functions."""
    sdk().trace_plan_sources(_note_outside_plans, _last_reply.get)
    sdk().trace_loaders(plugins.note_loaded)
    sdk().trace_decorator(constructors.watch_class)


def _note_outside_plans(text: str) -> None:
    """Send the user a warning, unless a plan is running."""
    if not (_current_capture.get() or _is_left_out.get()):
        log.note(text)


class _PlanObserver(observer.Observer):
    """A _PlanObserver passes each call and request on to the capture of the running plan."""

    @contextlib.contextmanager
    def around_plan(self, run: PlanRun) -> Iterator[None]:
        """Capture an outermost plan while it runs, or leave it out with all the plans inside it."""
        # A step is a Plan too, and a plan that a step's body runs is part of that step.
        if _current_capture.get() or _is_left_out.get():
            yield
        elif capture := _begin_capture(run):
            with capture.running():
                yield
        else:
            token = _is_left_out.set(True)
            try:
                yield
            finally:
                _is_left_out.reset(token)

    @log.contain_errors()
    def start(self, call: Call) -> None:
        """Add a call to the running plan's capture, unless a stubbed function made the call."""
        is_replayed = not stubs.is_in_stubbed_call()
        super().start(call)
        if is_replayed and (capture := _current_capture.get()):
            capture.add_call(call)
            log.report_values(dict(call.arguments))

    @log.contain_errors()
    def succeed(self, call: Call, value: Any, result: Any) -> None:
        """Report a value from inside a plan. Outside a plan, keep text as a planner's reply."""
        super().succeed(call, value, result)
        if _current_capture.get():
            log.report_values(value)
        elif isinstance(value, str):
            _last_reply.set(value)

    def fail(self, call: Call, error: BaseException) -> None:
        """Mark the step that a failed call belongs to as failed, and warn the user."""
        super().fail(call, error)
        if (capture := _current_capture.get()) and call in capture.steps:
            log.note_failure(call.name, error)
            capture.failed_steps.add(capture.steps[call])

    def on_http_request(self, request: wire.OutgoingRequest) -> tracer.RequestHandling:
        """Keep a request and its answer with the running plan, if a run will need the answer."""
        capture = _current_capture.get()
        if not capture or not observer.is_replayed(request):
            return tracer.UNTRACED
        # The request reaches the host later, as part of its plan's record.
        contact = wire.SeenExchange(request)
        capture.record.contacts.append(contact)

        def keep_head(answer: wire.IncomingResponse) -> None:
            contact.answer = answer

        def keep_piece(data: bytes) -> None:
            assert contact.answer is not None
            contact.answer.pieces.append(base64.b64encode(data).decode())

        return tracer.RequestHandling(keeper=tracer.ResponseKeeper(keep_head, keep_piece))


@log.contain_errors()
def _begin_capture(run: PlanRun) -> "_PlanCapture | None":
    """Start and return the capture of a plan, or return None if it cannot be captured.

    The user is told the reason, if the SDK's adapter gives one.
    """
    reason = sdk().why_not_captured(run.plan)
    if reason:
        log.note(reason)
    return _PlanCapture(run) if reason is None else None


class _PlanCapture:
    """A _PlanCapture builds the record of a running plan, and sends it at the start and the end."""

    def __init__(self, run: PlanRun) -> None:
        # This maps each call to the number of the step that it is, or is part of.
        self.steps: dict[Call, int] = {}
        self.failed_steps: set[int] = set()
        self._run = run
        self._steps_run = 0
        # This holds the functions that the plan uses, by plugin name and then by function name.
        self._used_functions: dict[str, dict[str, Any]] = {}
        todos: list[str] = []
        steps = sdk().read_plan(run, todos)
        self.record = wire.Invocation(log.new_id(), steps, _plain_arguments(run, todos), todos)
        planned = [] if run.plan is None else sdk().functions_of_plan(run.plan)
        self._registered = set(map(id, sdk().registered_functions(run.kernel, planned)))
        for function in planned:
            self._note_function(function)
        self._send()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Make this the current capture while the plan runs, and then send the plan's outcome."""
        capture_token = _current_capture.set(self)
        invocation_token = log.invocation.set(self.record)
        try:
            yield
        except Exception:
            self._end("rejected" if self.record.plan.planner == "basic" else "failed")
            raise
        finally:
            _current_capture.reset(capture_token)
            log.invocation.reset(invocation_token)
        self._end("completed")

    def add_call(self, call: Call) -> None:
        """Record a call as a new step or as part of its parent's step, and note its plugin.

        A step of a sequential plan gets a TODO for each parameter that nothing has filled in.
        """
        # A function that the kernel lacks is made by the body that calls it, also in a run.
        if id(call.function) in self._registered:
            self._note_function(call.function)
        if call.parent in self.steps:
            self.steps[call] = self.steps[call.parent]
            return
        self._steps_run += 1
        self.steps[call] = self._steps_run
        if self.record.plan.planner == "sequential" and not call.is_operation:
            self.record.todos += [
                f"nothing gave {call.name} its {name}, where a parsed plan passes its default; "
                "build the plan in a flow for the old side"
                for name in sdk().always_passed_parameters(call.function)
                if name not in call.arguments
            ]

    @log.contain_errors()
    def _end(self, status: str) -> None:
        """Add the plan's outcome to its record, in the terms of `expect`, and send the record."""
        cursor = sdk().cursor_of(self._run.plan)
        outcome: dict[str, Any] = {"status": status}
        if status == "completed":
            outcome["result"] = sdk().text_of(self._run.result)
        outcome["steps"] = self._steps_run
        if cursor is not None:
            outcome["cursor"] = cursor
        outcome["failed_steps"] = sorted(self.failed_steps)
        self.record.outcome = outcome
        self._send()

    def _send(self) -> None:
        """Send the host the current variables, and the plan's record as it stands."""
        log.report_variables(os.environ)
        log.send(self.record)

    def _note_function(self, function: Any) -> None:
        """Note that the plan uses a function, and update the description of its plugin."""
        plugin = sdk().plugin_of(function) or function.name
        functions = self._used_functions.setdefault(plugin, {})
        if function.name not in functions:
            functions[function.name] = function
            self.record.plugins[plugin] = plugins.describe(plugin, list(functions.values()))


def _plain_arguments(run: PlanRun, todos: list[str]) -> dict[str, Any]:
    """Return the plan's arguments that are plain data, and add a TODO for each of the others."""
    plain, rest = split_plain({} if run.plan is None else sdk().arguments_of(run, todos))
    for name, type_name in rest.items():
        todos.append(f"the argument {name} ({type_name}) is not plain data; make it in a flow")
    return plain
