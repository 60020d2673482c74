"""This module winds a run down: it finishes the run's pending work, and reads its final state.

The final state is what the memory store holds and what the case's `observe` function returns.
"""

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

# Objects from these modules are not finalised. Plain files are flushed anyway, and the other
# objects would only complain that they were left open.
_UNFINALISED_MODULES = ("builtins", "_io", "_asyncio", "asyncio", "_plandiff_worker", "openai")
_BUFFERED_FILE_TYPES = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)


def collect(
    folder: str,
    readers: Mapping[str, Callable[[], Any]],
    loop: asyncio.AbstractEventLoop,
    hard_deadline: float,
    *,
    has_finalisers: bool,
) -> dict[str, Any]:
    """Wait for a run's background work, and return the encoded value of each of the `readers`.

    After the reading, this runs the exit functions and finalisers and flushes open files, so that
    their writes reach the scratch `folder`. The waiting takes at most `wire.GRACE_SECONDS`, and
    ends by the monotonic time `hard_deadline` in any case.
    """
    deadline = min(time.monotonic() + wire.GRACE_SECONDS, hard_deadline)
    # The loop is still running if the run was stopped in the middle of a call.
    idle_loop = None if loop.is_running() or loop.is_closed() else loop
    background.wait_for_work(idle_loop, deadline)
    effects = observe(folder, readers, idle_loop)
    # The process ends without Python's own shutdown, so the work of that shutdown is done here.
    atexit._run_exitfuncs()
    background.wait_for_work(idle_loop, deadline)
    if has_finalisers or os.listdir(folder):
        _flush_files(folder)
        _run_finalisers()
        _flush_files(folder)
    return effects


def observe(
    folder: str, readers: Mapping[str, Callable[[], Any]], loop: asyncio.AbstractEventLoop | None
) -> dict[str, Any]:
    """Call each function that reports on the run's state, and return the encoded values by name.

    Open files are flushed first, so that the functions find all that was written to `folder`.
    """
    if readers:
        _flush_files(folder)
    return {name: values.encode(_call_reader(reader, loop)) for name, reader in readers.items()}


def _call_reader(reader: Callable[[], Any], loop: asyncio.AbstractEventLoop | None) -> Any:
    """Return a plain or async function's result. With no `loop`, another thread awaits it."""
    if loop:
        return background.await_if_needed(reader(), loop)
    with concurrent.futures.ThreadPoolExecutor(1) as executor:
        return executor.submit(
            background.await_if_needed, reader(), asyncio.new_event_loop()
        ).result()


def _run_finalisers() -> None:
    """Call `__del__` on each live object that may need it, and ignore any errors.

    A shelf, an archive or an object of the user's may write its data only as it is destroyed.
    """
    for live_object in gc.get_objects():
        cls = type(live_object)
        if hasattr(cls, "__del__") and not cls.__module__.startswith(_UNFINALISED_MODULES):
            with contextlib.suppress(Exception):
                live_object.__del__()


def _flush_files(folder: str) -> None:
    """Flush every open file of this process, unless the scratch `folder` is empty."""
    if not os.listdir(folder):
        return
    for live_object in gc.get_objects():
        # `isinstance` would also read `__class__`, which runs code on a lazy proxy.
        if issubclass(type(live_object), _BUFFERED_FILE_TYPES):
            with contextlib.suppress(ValueError, OSError):
                live_object.flush()
