"""All that is patched for a run: once in a warm worker, and anew in a program's child."""

import logging
from collections.abc import Callable

from .. import ownership
from ..sdk.adapter import sdk
from ..tracing import blind_spots, http, ordering, ports, rows, tracer
from . import isolation, variables


def install(then: Callable[[], object] = lambda: None) -> None:
    """`then` may import the SDK, at the best moment for that. Nothing else here does."""
    _drop_the_sdks_log_lines()
    tracer.consumer = isolation.Shelter()
    tracer.trace_libraries()
    http.trace_clients()
    isolation.disarm_model_clients()
    sdk().disarm_connectors(variables.is_made_up)
    sdk().trace_calls()
    sdk().trace_bodies()
    sdk().steady_names()
    sdk().trace_planners()
    then()
    # Later, so that the SDK keeps the real ones.
    ordering.follow_tasks()
    ports.install()
    rows.install()
    blind_spots.install()
    isolation.seed_uuids()


def _drop_the_sdks_log_lines() -> None:
    """They differ with each release, so they must not reach the user's handlers and files."""
    handle = logging.Logger.handle

    def unless_the_sdks(logger: logging.Logger, record: logging.LogRecord) -> None:
        if not ownership.is_the_sdks_log(record.name, record.pathname):
            handle(logger, record)

    logging.Logger.handle = unless_the_sdks  # type: ignore[method-assign,assignment]
