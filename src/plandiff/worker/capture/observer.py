"""Observe what is needed in both kinds of capture: that of plans, and that of a whole program."""

import sys
import traceback
from typing import Any

from .. import wire
from ..tracing import ports, tracer
from ..tracing.tracer import Call
from . import log, stubs


class Observer(tracer.Consumer):
    """An Observer records stubbed calls, and reports what may hold secrets: headers and `.env`."""

    @log.contain_errors()
    def start(self, call: Call) -> None:
        stubs.start_recording(call)

    @log.contain_errors()
    def succeed(self, call: Call, value: Any, result: Any) -> None:
        stubs.finish_recording(call, value)

    @log.contain_errors()
    def fail(self, call: Call, error: BaseException) -> None:
        stubs.finish_recording(call, error=error)

    @log.contain_errors()
    def on_model_request(self, request: tracer.ModelClientRequest) -> None:
        log.report_values(dict(request.headers))

    def on_dotenv(self, path: str, values: dict[str, str | None]) -> dict[str, str | None]:
        # The SDK reads its keys from `.env` without putting them into the environment.
        with log.contain_errors():
            log.report_variables(values)
        return values


def is_replayed(request: wire.OutgoingRequest) -> bool:
    """Check whether a run will need the answer to a request that is being sent.

    A run will not if the program sends the request to its own server, if a stub replaces the code
    that sends it, or if the request is for an Azure token, which a run makes up.
    """
    stack = traceback.walk_stack(sys._getframe())
    modules = (str(frame.f_globals.get("__name__")) for frame, _ in stack)
    asks_for_a_token = any(module.startswith("azure.identity") for module in modules)
    return not (asks_for_a_token or stubs.is_in_stubbed_call() or ports.is_own_url(request.url))
