"""The tracer's consumer when a whole program is captured: all that its case will have to supply."""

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
from ..tracing import ports, tracer
from ..tracing.patching import Function, around, listen_to
from ..tracing.tracer import Call, PlanRun
from . import inputs, log, observer, stubs
from .data import split_plain

_is_in_a_plan: ContextVar[bool] = ContextVar("is_in_a_plan", default=False)
_is_the_sdks_log: ContextVar[bool] = ContextVar("is_the_sdks_log", default=False)


def install(options: wire.CaptureOptions) -> None:
    tracer.consumer = _ProgramObserver()
    inputs.watch(options["started"], options["seed"])
    _watch_the_sdks_logs()
    ports.install()
    ports.move_from_now(os.path.join(log.folder(), wire.PORTS_FOLDER), _announce)


def _watch_the_sdks_logs() -> None:
    """Note the SDK's log lines that reach stdout. A run drops them, so `expect` must lack them."""

    def handle(original: Function, logger: logging.Logger, record: logging.LogRecord) -> None:
        token = _is_the_sdks_log.set(ownership.is_the_sdks_log(record.name, record.pathname))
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


def _announce(binding: ports.Binding) -> None:
    """Have the host listen on the real port, and pass each visit on."""
    log.send(wire.Observed("bindings", binding))


def trace_sdk() -> None:
    log.send_once("release", release())
    sdk().steady_names()


class _ProgramObserver(observer.Observer):
    def __init__(self) -> None:
        self._has_asked = False
        self._steps: dict[Call, str] = {}
        # What each stepwise planner has called so far.
        self._chosen: dict[int, list[dict[str, Any]]] = {}

    def see_dotenv(self, path: str, values: dict[str, str | None]) -> dict[str, str | None]:
        with log.harmless():
            log.send_once("dotenv", (os.path.abspath(path), values))
        return super().see_dotenv(path, values)

    def see_goal(self, goal: str) -> str:
        self._has_asked = True
        return wire.PLAN_CALL + goal

    def see_http(self, request: wire.Outgoing) -> tracer.Passage:
        if not observer.is_replayed(request):
            return tracer.UNTRACED
        contact = wire.SeenContact(request)
        if (label := tracer.planners_label()).startswith(wire.PLAN_CALL):
            contact.goal = label.removeprefix(wire.PLAN_CALL)
        log.send(event := wire.Happened(log.new_id(), contact=contact))

        def keep_head(answer: wire.Incoming) -> None:
            contact.answer = answer
            log.send(event)

        def keep_piece(data: bytes) -> None:
            log.send(wire.Piece(event.id, base64.b64encode(data).decode()))

        return tracer.Passage(keeper=tracer.Keeper(keep_head, keep_piece))

    @log.harmless()
    def start(self, call: Call) -> None:
        log.show_values(dict(call.arguments))
        super().start(call)
        self._steps[call] = self._steps[call.parent] if call.parent else log.new_id()
        if not call.parent:
            log.send(wire.Happened(self._steps[call], has_failed=False))
        if (planner := tracer.planning.get()) and planner[0] is call.parent:
            given = dict(dict.items(call.arguments))
            plain, _ = split_plain({name: given[name] for name in call.declared if name in given})
            step = {"function": call.name.replace("-", "."), "args": plain}
            self._chosen.setdefault(id(planner), []).append(step)

    @log.harmless()
    def succeed(self, call: Call, value: Any, result: Any) -> None:
        log.show_values(value)
        super().succeed(call, value, result)

    @log.harmless()
    def fail(self, call: Call, error: BaseException) -> None:
        super().fail(call, error)
        if not stubs.is_inside():
            log.send(wire.Happened(self._steps[call], has_failed=True))
            log.note_failure(call.name, error)

    @log.harmless()
    def see_answer(self, goal: str, answer: str) -> None:
        self._has_asked = True
        reply = {"input": goal, "subtasks": self._chosen.pop(id(tracer.planning.get()), [])}
        plan = wire.SeenPlan(json.dumps(reply, ensure_ascii=False), [], goal, False, "basic")
        log.send(wire.Happened(log.new_id(), plan=plan, answer=answer))

    @contextlib.contextmanager
    def following(self, run: PlanRun) -> Iterator[None]:
        with log.harmless():
            is_own = not (self._has_asked or _is_in_a_plan.get() or tracer.current_call.get())
            if is_own and sdk().why_not_captured(run.plan) is None:
                log.send(wire.Happened(log.new_id(), plan=sdk().read_plan(run, [])))
        token = _is_in_a_plan.set(True)
        try:
            yield
        finally:
            _is_in_a_plan.reset(token)
