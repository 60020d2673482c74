"""This module waits for the tasks, threads and processes that outlive a run's flow.

Without that wait, a late write would be missed on both sides, and a difference in it would pass.
"""

import asyncio
import concurrent.futures
import contextlib
import gc
import inspect
import os
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Any

from .. import ownership
from . import blind_spots

_POLL_SECONDS = 0.005


def await_if_needed(result: Any, loop: asyncio.AbstractEventLoop) -> Any:
    """Return the result of a plain or an async function, awaiting it on `loop` if need be."""
    return loop.run_until_complete(result) if inspect.isawaitable(result) else result


def wait_for_work(loop: asyncio.AbstractEventLoop | None, deadline: float) -> None:
    """Wait until all background work is done, and report what is left at `deadline`.

    `deadline` is a monotonic time. Without a loop, tasks cannot go on, and are left out.
    """
    while (pending := list(_pending_work(loop))) and time.monotonic() < deadline:
        if loop:
            loop.run_until_complete(asyncio.sleep(_POLL_SECONDS))
        else:
            time.sleep(_POLL_SECONDS)
    for description in pending:
        blind_spots.note("work", f"{description} was still running at the end")


def _pending_work(loop: asyncio.AbstractEventLoop | None) -> Iterator[str]:
    """Yield descriptions of the tasks, timers, threads and child processes that are not done."""
    if loop:
        for task in asyncio.all_tasks(loop):
            yield f"the task {getattr(task.get_coro(), '__qualname__', '')}"
    for _, name in user_timers(loop):
        yield f"the callback {name}"
    if threading.active_count() > 1 and (thread_work := _describe_busy_thread()):
        yield thread_work
        return
    if loop and asyncio.all_tasks(loop):
        return
    # Children are checked only now, because the check could take an exit code that a task or a
    # thread is waiting for.
    if _reap_and_check_children():
        yield "a child process"


def user_timers(loop: asyncio.AbstractEventLoop | None) -> Iterator[tuple[object, str]]:
    """Yield each timer of a loop that is to call the user's code, with that function's name.

    A library's timers, such as those that close idle connections, would never let a wait end.
    """
    for timer in list(getattr(loop, "_scheduled", ())):
        # The callback may be a `functools.partial`.
        function = getattr(timer._callback, "func", timer._callback)
        code = getattr(function, "__code__", None)
        if code and ownership.is_user_code(code.co_filename):
            yield timer, code.co_name


def _describe_busy_thread() -> str | None:
    """Return a description of the first thread or pool that is busy, or None if all are idle.

    The current thread and the main thread do not count.
    """
    frames = sys._current_frames()
    has_pool = False
    for thread in threading.enumerate():
        if thread in (threading.current_thread(), threading.main_thread()):
            continue
        frame = frames.get(thread.ident or 0)
        if frame and frame.f_globals.get("__name__") == "concurrent.futures.thread":
            has_pool = True
        elif not (frame and is_idle(thread, frame)):
            return f"the thread {thread.name}"
    # A pool's threads never end, so the pool counts as busy only while a future is not done.
    if has_pool:
        futures = (item for item in gc.get_objects() if type(item) is concurrent.futures.Future)
        if not all(future.done() for future in futures):
            return "a thread pool's work"
    return None


def is_idle(thread: threading.Thread, frame: FrameType) -> bool:
    """Check whether a thread, whose innermost frame is `frame`, has no work to finish.

    A thread is idle if it waits with no timeout, as on an empty queue. A library's own daemon
    thread is idle even if its wait has a timeout.
    """
    if frame.f_code is not threading.Condition.wait.__code__:
        return False
    wait_locals = frame.f_locals
    # A thread that has been notified is no longer among the waiters, and is about to go on.
    if wait_locals.get("waiter") not in wait_locals["self"]._waiters:
        return False
    files = (caller.f_code.co_filename for caller, _ in traceback.walk_stack(frame))
    is_user_thread = isinstance(thread, threading.Timer) or any(map(ownership.is_user_code, files))
    return wait_locals["timeout"] is None or (thread.daemon and not is_user_thread)


def child_processes() -> list[int]:
    """Return the ids of this process's children. The list is empty on a system without /proc."""
    # This raises if there are no children, which saves the search through /proc.
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except (ChildProcessError, AttributeError):
        return []
    children = []
    for stat_file in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            # The state and the parent's id follow the program's name, which is in parentheses.
            fields = stat_file.read_bytes().rpartition(b")")[2].split()
            if int(fields[1]) == os.getpid():
                children.append(int(stat_file.parent.name))
    return children


def _reap_and_check_children() -> bool:
    """Reap the child processes that have ended, and return whether any is still running."""
    # Windows has no WNOHANG, and so always seems to have no children.
    with contextlib.suppress(ChildProcessError, AttributeError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
        return True
    return False
