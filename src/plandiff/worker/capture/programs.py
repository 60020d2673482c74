"""Capture a whole program: report all that its case will have to supply."""

import base64
import contextlib
import json
import logging
import os
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from .. import ownership, wire
from ..sdk.adapter import release, sdk
from ..tracing import ports, suites, tracer
from ..tracing.patching import Function, around, listen_to
from ..tracing.tracer import Call, PlanRun
from . import call_sites, inputs, log, observer, stubs
from .data import split_plain

_is_in_a_plan: ContextVar[bool] = ContextVar("is_in_a_plan", default=False)
_is_the_sdks_log: ContextVar[bool] = ContextVar("is_the_sdks_log", default=False)


def install(options: wire.CaptureOptions) -> None:
    """Make the program's observer the tracer's consumer, and watch all that its case needs."""
    tracer.consumer = _ProgramObserver()
    inputs.watch(options["started"], options["seed"])
    _watch_the_sdks_logs()
    suites.watch(suites.Listener(lambda *test: log.send(wire.Observed("tests", test))))
    call_sites.watch()
    ports.install()
    ports.start_moving(os.path.join(log.capture_folder(), wire.PORTS_FOLDER), _report_binding)


def _watch_the_sdks_logs() -> None:
    """Report the SDK's log lines that reach stdout. A run drops them, so `expect` must too."""

    def handle(original: Function, logger: logging.Logger, record: logging.LogRecord) -> None:
        token = _is_the_sdks_log.set(ownership.is_sdk_log_record(record.name, record.pathname))
        try:
            original(logger, record)
        finally:
            _is_the_sdks_log.reset(token)

    def note(text: str) -> None:
        if _is_the_sdks_log.get():
            log.send(wire.Observed("sdk_logs", text))

    around("logging:Logger.handle", handle)
    if sys.stdout:
        listen_to(sys.stdout, note)


def _report_binding(binding: ports.Binding) -> None:
    """Have the host listen on the real port, and pass each visit on."""
    log.send(wire.Observed("bindings", binding))


def trace_sdk() -> None:
    """Report the SDK's release, and make the names that the SDK generates repeatable."""
    log.send_once("release", release())
    sdk().stabilise_generated_names()


class _ProgramObserver(observer.Observer):
    """A _ProgramObserver reports a program's steps, plans, requests and `.env` files."""

    def __init__(self) -> None:
        self._has_used_planner = False
        # This maps each call to the id of the step that it is, or is part of.
        self._step_ids: dict[Call, str] = {}
        # This holds the steps that each stepwise planner has called so far.
        self._chosen_steps: dict[int, list[dict[str, Any]]] = {}

    def on_dotenv(self, path: str, values: dict[str, str | None]) -> dict[str, str | None]:
        """Report a `.env` file's path and entries, and return the entries unchanged."""
        with log.contain_errors():
            log.send_once("dotenv", (os.path.abspath(path), values))
        return super().on_dotenv(path, values)

    def on_goal(self, goal: str) -> str:
        """Note that a planner is in use, and return a label that ties its requests to the goal."""
        self._has_used_planner = True
        return wire.PLAN_CALL + goal

    def on_http_request(self, request: wire.OutgoingRequest) -> tracer.RequestHandling:
        """Report a request, and its answer as that arrives, if a run will need the answer."""
        if not observer.is_replayed(request):
            return tracer.UNTRACED
        contact = wire.SeenExchange(request)
        label = tracer.current_planner_label()
        if label.startswith(wire.PLAN_CALL):
            contact.goal = label.removeprefix(wire.PLAN_CALL)
        event = wire.ProgramActed(log.new_id(), contact=contact)
        log.send(event)

        def keep_head(answer: wire.IncomingResponse) -> None:
            contact.answer = answer
            log.send(event)

        def keep_piece(data: bytes) -> None:
            log.send(wire.ResponseChunk(event.id, base64.b64encode(data).decode()))

        return tracer.RequestHandling(keeper=tracer.ResponseKeeper(keep_head, keep_piece))

    @log.contain_errors()
    def start(self, call: Call) -> None:
        """Report a top-level call as a step, and note a call that a stepwise planner chose."""
        log.report_values(dict(call.arguments))
        super().start(call)
        self._step_ids[call] = self._step_ids[call.parent] if call.parent else log.new_id()
        if not call.parent:
            log.send(wire.ProgramActed(self._step_ids[call], has_failed=False))
        if (planner := tracer.planning.get()) and planner[0] is call.parent:
            arguments = dict(dict.items(call.arguments))
            plain, _ = split_plain(
                {name: arguments[name] for name in call.declared if name in arguments}
            )
            step = {"function": call.name.replace("-", "."), "args": plain}
            self._chosen_steps.setdefault(id(planner), []).append(step)

    @log.contain_errors()
    def succeed(self, call: Call, value: Any, result: Any) -> None:
        """Report a call's value, which may hold secrets, and finish any recording of its stub."""
        log.report_values(value)
        super().succeed(call, value, result)

    @log.contain_errors()
    def fail(self, call: Call, error: BaseException) -> None:
        """Report the call's step as failed and warn the user, unless a stubbed function made it."""
        super().fail(call, error)
        if not stubs.is_in_stubbed_call():
            log.send(wire.ProgramActed(self._step_ids[call], has_failed=True))
            log.note_failure(call.name, error)

    @log.contain_errors()
    def on_final_answer(self, goal: str, answer: str) -> None:
        """Report a stepwise planner's answer, with the steps that it chose as a basic plan."""
        self._has_used_planner = True
        reply = {"input": goal, "subtasks": self._chosen_steps.pop(id(tracer.planning.get()), [])}
        plan = wire.SeenPlan(json.dumps(reply, ensure_ascii=False), [], goal, False, "basic")
        log.send(wire.ProgramActed(log.new_id(), plan=plan, answer=answer))

    @contextlib.contextmanager
    def around_plan(self, run: PlanRun) -> Iterator[None]:
        """Report an outermost plan, if the program has not asked a planner for any so far."""
        with log.contain_errors():
            is_programs_own_plan = not (
                self._has_used_planner or _is_in_a_plan.get() or tracer.current_call.get()
            )
            if is_programs_own_plan and sdk().why_not_captured(run.plan) is None:
                log.send(wire.ProgramActed(log.new_id(), plan=sdk().read_plan(run, [])))
        token = _is_in_a_plan.set(True)
        try:
            yield
        finally:
            _is_in_a_plan.reset(token)
