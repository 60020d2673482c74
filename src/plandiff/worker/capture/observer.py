"""What is observed alike, whether plans are captured or a whole program."""

import sys
import traceback

from .. import wire
from ..tracing import ports, tracer
from . import log


class Observer(tracer.Consumer):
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

    It will not if the program asks itself, nor if it asks for a token, which a run makes up.
    """
    stack = traceback.walk_stack(sys._getframe())
    modules = (str(frame.f_globals.get("__name__")) for frame, _ in stack)
    asks_for_a_token = any(module.startswith("azure.identity") for module in modules)
    return not (asks_for_a_token or ports.serves(request.url))
