"""Install the patches that a run needs: once in a warm worker, and anew in a program's child."""

import logging
from collections.abc import Callable

from .. import ownership
from ..sdk.adapter import sdk
from ..tracing import blind_spots, http, ordering, ports, sqlite_rows, tracer
from . import isolation, variables


def install(import_sdk: Callable[[], object] = lambda: None) -> None:
    """Patch the SDK, the HTTP clients and the standard library, to trace and isolate runs.

    `import_sdk` is called at the best moment for importing the SDK. Nothing else here imports it.
    """
    _drop_the_sdks_log_lines()
    tracer.consumer = isolation.IsolatingConsumer()
    tracer.trace_libraries()
    http.trace_clients()
    isolation.adapt_clients_to_loopback()
    sdk().patch_connectors(variables.is_made_up)
    sdk().trace_calls()
    sdk().trace_bodies()
    sdk().stabilise_generated_names()
    sdk().trace_planners()
    import_sdk()
    # These patches come after the SDK's import, so that the SDK keeps the unpatched objects.
    ordering.trace_tasks()
    ports.install()
    sqlite_rows.install()
    blind_spots.install()
    isolation.seed_uuids()


def _drop_the_sdks_log_lines() -> None:
    """Keep the SDK's log lines, which differ with each release, from the user's log handlers."""
    handle = logging.Logger.handle

    def handle_unless_from_sdk(logger: logging.Logger, record: logging.LogRecord) -> None:
        if not ownership.is_sdk_log_record(record.name, record.pathname):
            handle(logger, record)

    logging.Logger.handle = handle_unless_from_sdk  # type: ignore[method-assign,assignment]
