"""Winding a run down: all that it has begun is done, and its memory and `observe` are read."""

import asyncio
import atexit
import concurrent.futures
import contextlib
import gc
import io
import logging
import os
import time
from collections.abc import Callable
from typing import Any

from . import background, bytecode, memory, usercode, values, wire

GRACE_SECONDS = 5.0
# Plain files are flushed, and the rest would only complain that they were left open.
_NEED_NO_FINALISER = ("builtins", "_io", "_asyncio", "asyncio", "_plandiff_worker", "openai")


def collect(
    job: wire.Job,
    store: memory.Store | None,
    observe: Callable[[], Any] | None,
    loop: asyncio.AbstractEventLoop,
    latest: float,
) -> dict[str, Any]:
    """`latest` is when the waiting must end, whatever is left of the grace."""
    deadline = min(time.monotonic() + GRACE_SECONDS, latest)
    # A run that is stopped in the middle of a call has the loop still.
    free_loop = None if loop.is_running() else loop
    background.wait(free_loop, deadline)
    effects: dict[str, Any] = {}
    if observe:
        _flush_files(job["folder"])
        effects["observed"] = values.encode(_observed(observe, free_loop))
    if store:
        effects["memory"] = values.encode(store.contents())
    # The process ends without Python's own shutdown, where such writes would happen.
    if atexit._ncallbacks():
        atexit._run_exitfuncs()
        background.wait(free_loop, deadline)
    logging.shutdown()
    _run_finalisers(job["folder"])
    _flush_files(job["folder"])
    return effects


def _observed(observe: Callable[[], Any], loop: asyncio.AbstractEventLoop | None) -> Any:
    if loop:
        return usercode.settle(observe(), loop)
    with concurrent.futures.ThreadPoolExecutor(1) as aside:
        return aside.submit(usercode.settle, observe(), asyncio.new_event_loop()).result()


def _run_finalisers(folder: str) -> None:
    """A shelf, an archive or a class of the user's may write only as it is destroyed."""
    if bytecode.has_finalisers or os.listdir(folder):
        _flush_files(folder)
        for candidate in gc.get_objects():
            kind = type(candidate)
            if hasattr(kind, "__del__") and not kind.__module__.startswith(_NEED_NO_FINALISER):
                with contextlib.suppress(Exception):
                    candidate.__del__()


def _flush_files(folder: str) -> None:
    if os.listdir(folder):
        for candidate in gc.get_objects():
            if issubclass(
                type(candidate), (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
            ):
                with contextlib.suppress(ValueError, OSError):
                    candidate.flush()
