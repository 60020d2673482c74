"""What is observed alike, whether plans are captured or a whole program."""

import sys
import traceback
from typing import Any

from .. import wire
from ..tracing import ports, tracer
from ..tracing.tracer import Call
from . import log, stubs


class Observer(tracer.Consumer):
    @log.harmless()
    def start(self, call: Call) -> None:
        stubs.begin(call)

    @log.harmless()
    def succeed(self, call: Call, value: Any, result: Any) -> None:
        stubs.end(call, value)

    @log.harmless()
    def fail(self, call: Call, error: BaseException) -> None:
        stubs.end(call, error=error)

    @log.harmless()
    def see_request(self, request: tracer.Asking) -> None:
        log.show_values(dict(request.headers))

    def see_dotenv(self, path: str, values: dict[str, str | None]) -> dict[str, str | None]:
        # The SDK reads its keys from `.env` without putting them into the environment.
        with log.harmless():
            log.show_variables(values)
        return values


def is_replayed(request: wire.Outgoing) -> bool:
    """Check whether a run will need the answer to a request that is being sent.

    It will not if the program asks itself, if a stub takes the place of the code that asks, or if
    it asks for a token, which a run makes up.
    """
    stack = traceback.walk_stack(sys._getframe())
    modules = (str(frame.f_globals.get("__name__")) for frame, _ in stack)
    asks_for_a_token = any(module.startswith("azure.identity") for module in modules)
    return not (asks_for_a_token or stubs.is_inside() or ports.serves(request.url))
