"""Winding a run down: all that it has begun is done, and its memory and `observe` are read."""

import asyncio
import atexit
import concurrent.futures
import contextlib
import gc
import io
import os
import time
from collections.abc import Callable, Mapping
from typing import Any

from .. import wire
from . import background, values

# Plain files are flushed, and the rest would only complain that they were left open.
_NEED_NO_FINALISER = ("builtins", "_io", "_asyncio", "asyncio", "_plandiff_worker", "openai")


def collect(
    folder: str,
    readers: Mapping[str, Callable[[], Any]],
    loop: asyncio.AbstractEventLoop,
    latest: float,
    *,
    has_finalisers: bool,
) -> dict[str, Any]:
    """`latest` is when the waiting must end, whatever is left of the grace."""
    deadline = min(time.monotonic() + wire.GRACE_SECONDS, latest)
    # A run that is stopped in the middle of a call has the loop still.
    free_loop = None if loop.is_running() or loop.is_closed() else loop
    background.wait(free_loop, deadline)
    effects = observe(folder, readers, free_loop)
    # The process ends without Python's own shutdown, where such writes would happen.
    atexit._run_exitfuncs()
    background.wait(free_loop, deadline)
    if has_finalisers or os.listdir(folder):
        _flush_files(folder)
        _run_finalisers()
        _flush_files(folder)
    return effects


def observe(
    folder: str, readers: Mapping[str, Callable[[], Any]], loop: asyncio.AbstractEventLoop | None
) -> dict[str, Any]:
    """Call each function that reports on the run's state, and encode what it returns."""
    if readers:
        _flush_files(folder)
    return {name: values.encode(_read(read, loop)) for name, read in readers.items()}


def _read(read: Callable[[], Any], loop: asyncio.AbstractEventLoop | None) -> Any:
    if loop:
        return background.settle(read(), loop)
    with concurrent.futures.ThreadPoolExecutor(1) as aside:
        return aside.submit(background.settle, read(), asyncio.new_event_loop()).result()


def _run_finalisers() -> None:
    """A shelf, an archive or a class of the user's may write only as it is destroyed."""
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
