"""The tracer's consumer in a captured program: it follows each plan from start to end."""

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

_progress: ContextVar["_Progress | None"] = ContextVar("progress", default=None)
_is_left_out: ContextVar[bool] = ContextVar("is_left_out", default=False)
# What the last prompt outside any plan was answered, which is what a planner goes on to parse.
_last_reply: ContextVar[str] = ContextVar("last_reply", default="")


def install(_: wire.CaptureOptions) -> None:
    tracer.consumer = _PlanObserver()


def trace_sdk() -> None:
    sdk().trace_planning(_note_outside_plans, _last_reply.get)
    sdk().trace_loaders(plugins.note_loaded)
    sdk().trace_marks(constructors.watch_class)


def _note_outside_plans(text: str) -> None:
    if not (_progress.get() or _is_left_out.get()):
        log.note(text)


class _PlanObserver(observer.Observer):
    @contextlib.contextmanager
    def following(self, run: PlanRun) -> Iterator[None]:
        # A step is a Plan too, and a plan that a step's body runs is part of that step.
        if _progress.get() or _is_left_out.get():
            yield
        elif progress := _begin(run):
            with progress.running():
                yield
        else:
            token = _is_left_out.set(True)
            try:
                yield
            finally:
                _is_left_out.reset(token)

    @log.harmless()
    def start(self, call: Call) -> None:
        is_replayed = not stubs.is_inside()
        super().start(call)
        if is_replayed and (progress := _progress.get()):
            progress.enter(call)
            log.show_values(dict(call.arguments))

    @log.harmless()
    def succeed(self, call: Call, value: Any, result: Any) -> None:
        super().succeed(call, value, result)
        if _progress.get():
            log.show_values(value)
        elif isinstance(value, str):
            _last_reply.set(value)

    def fail(self, call: Call, error: BaseException) -> None:
        super().fail(call, error)
        if (progress := _progress.get()) and call in progress.steps:
            log.note_failure(call.name, error)
            progress.failed.add(progress.steps[call])

    def see_http(self, request: wire.Outgoing) -> tracer.Passage:
        if not (progress := _progress.get()) or not observer.is_replayed(request):
            return tracer.UNTRACED
        # It is sent with its plan.
        progress.seen.contacts.append(contact := wire.SeenContact(request))

        def keep_head(answer: wire.Incoming) -> None:
            contact.answer = answer

        def keep_piece(data: bytes) -> None:
            assert contact.answer is not None
            contact.answer.pieces.append(base64.b64encode(data).decode())

        return tracer.Passage(keeper=tracer.Keeper(keep_head, keep_piece))


@log.harmless()
def _begin(run: PlanRun) -> "_Progress | None":
    reason = sdk().why_not_captured(run.plan)
    if reason:
        log.note(reason)
    return _Progress(run) if reason is None else None


class _Progress:
    def __init__(self, run: PlanRun) -> None:
        # The step that each call is, or is part of.
        self.steps: dict[Call, int] = {}
        self.failed: set[int] = set()
        self._run = run
        self._steps_run = 0
        self._used: dict[str, dict[str, Any]] = {}
        todos: list[str] = []
        steps = sdk().read_plan(run, todos)
        self.seen = wire.Invocation(log.new_id(), steps, _arguments(run, todos), todos)
        planned = [] if run.plan is None else sdk().functions_of_plan(run.plan)
        self._registered = set(map(id, sdk().registered(run.kernel, planned)))
        for function in planned:
            self._use(function)
        self._send()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        tokens = _progress.set(self), log.invocation.set(self.seen)
        try:
            yield
        except Exception:
            self._end("rejected" if self.seen.plan.planner == "basic" else "failed")
            raise
        finally:
            _progress.reset(tokens[0])
            log.invocation.reset(tokens[1])
        self._end("completed")

    def enter(self, call: Call) -> None:
        # Any other function is made by the body that calls it, and will be again.
        if id(call.function) in self._registered:
            self._use(call.function)
        if call.parent in self.steps:
            self.steps[call] = self.steps[call.parent]
            return
        self.steps[call] = self._steps_run = self._steps_run + 1
        if self.seen.plan.planner == "sequential" and not call.is_operation:
            self.seen.todos += [
                f"nothing gave {call.name} its {name}, where a parsed plan passes its default; "
                "build the plan in a flow for the old side"
                for name in sdk().needed_by(call.function)
                if name not in call.arguments
            ]

    @log.harmless()
    def _end(self, status: str) -> None:
        cursor = sdk().cursor_of(self._run.plan)
        self.seen.outcome = {
            "status": status,
            **({"result": sdk().text_of(self._run.result)} if status == "completed" else {}),
            "steps": self._steps_run,
            **({} if cursor is None else {"cursor": cursor}),
            "failed_steps": sorted(self.failed),
        }
        self._send()

    def _send(self) -> None:
        log.show_variables(os.environ)
        log.send(self.seen)

    def _use(self, function: Any) -> None:
        name = sdk().plugin_of(function) or function.name
        used = self._used.setdefault(name, {})
        if function.name not in used:
            used[function.name] = function
            self.seen.plugins[name] = plugins.describe(name, list(used.values()))


def _arguments(run: PlanRun, todos: list[str]) -> dict[str, Any]:
    plain, rest = split_plain({} if run.plan is None else sdk().arguments_of(run, todos))
    for name, kind in rest.items():
        todos.append(f"the argument {name} ({kind}) is not plain data; make it in a flow")
    return plain
