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

from . import background, memory, usercode, values, wire

GRACE_SECONDS = 5.0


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
    _flush_files(job["folder"])
    return effects


def _observed(observe: Callable[[], Any], loop: asyncio.AbstractEventLoop | None) -> Any:
    if loop:
        return usercode.settle(observe(), loop)
    with concurrent.futures.ThreadPoolExecutor(1) as aside:
        return aside.submit(usercode.settle, observe(), asyncio.new_event_loop()).result()


def _flush_files(folder: str) -> None:
    if os.listdir(folder):
        for candidate in gc.get_objects():
            if issubclass(
                type(candidate), (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
            ):
                with contextlib.suppress(ValueError, OSError):
                    candidate.flush()
