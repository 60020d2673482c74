"""Waiting for the tasks, threads and processes that outlive a run's flow.

A write that nobody waits for would be missed on both sides, and so pass.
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


def settle(result: Any, loop: asyncio.AbstractEventLoop) -> Any:
    """The user's functions may be plain or async."""
    return loop.run_until_complete(result) if inspect.isawaitable(result) else result


def wait(loop: asyncio.AbstractEventLoop | None, deadline: float) -> None:
    """Until all is done, or time is up. Without a loop, tasks cannot go on and are left out."""
    while (work := list(_work(loop))) and time.monotonic() < deadline:
        if loop:
            loop.run_until_complete(asyncio.sleep(_POLL_SECONDS))
        else:
            time.sleep(_POLL_SECONDS)
    for name in work:
        blind_spots.note("work", f"{name} was still running at the end")


def _work(loop: asyncio.AbstractEventLoop | None) -> Iterator[str]:
    for task in asyncio.all_tasks(loop) if loop else ():
        yield f"the task {getattr(task.get_coro(), '__qualname__', '')}"
    for _, name in users_timers(loop):
        yield f"the callback {name}"
    threads = list(_busy_threads()) if threading.active_count() > 1 else []
    yield from threads
    # Not sooner, or we would take an exit code that a task or a thread is waiting for.
    if not (threads or (loop and asyncio.all_tasks(loop))) and _has_children():
        yield "a child process"


def users_timers(loop: asyncio.AbstractEventLoop | None) -> Iterator[tuple[object, str]]:
    """Yield each timer of a loop that is to call the user's code, with that function's name.

    A library's timers, such as those that close idle connections, would never let a wait end.
    """
    for timer in list(getattr(loop, "_scheduled", ())):
        code = getattr(getattr(timer._callback, "func", timer._callback), "__code__", None)
        if code and ownership.is_the_users(code.co_filename):
            yield timer, code.co_name


def _busy_threads() -> Iterator[str]:
    frames, has_pool = sys._current_frames(), False
    for thread in threading.enumerate():
        if thread in (threading.current_thread(), threading.main_thread()):
            continue
        frame = frames.get(thread.ident or 0)
        if frame and frame.f_globals.get("__name__") == "concurrent.futures.thread":
            has_pool = True
        elif not (frame and is_idle(thread, frame)):
            yield f"the thread {thread.name}"
            return
    # A pool's threads wait for work for ever, so it is the work that is waited for.
    futures = (f for f in gc.get_objects() if type(f) is concurrent.futures.Future)
    if has_pool and not all(future.done() for future in futures):
        yield "a thread pool's work"


def is_idle(thread: threading.Thread, frame: FrameType) -> bool:
    """Whether it waits to be woken, as on an empty queue, or is a library's own timekeeper."""
    if frame.f_code is not threading.Condition.wait.__code__:
        return False
    waiting = frame.f_locals
    if waiting.get("waiter") not in waiting["self"]._waiters:
        return False
    files = (caller.f_code.co_filename for caller, _ in traceback.walk_stack(frame))
    is_the_users = isinstance(thread, threading.Timer) or any(map(ownership.is_the_users, files))
    return waiting["timeout"] is None or (thread.daemon and not is_the_users)


def child_processes() -> list[int]:
    """Return the ids of this process's children, on a system that has /proc."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except (ChildProcessError, AttributeError):
        return []
    children = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                children.append(int(stat.parent.name))
    return children


def _has_children() -> bool:
    # Windows cannot be asked, and has no WNOHANG.
    with contextlib.suppress(ChildProcessError, AttributeError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
        return True
    return False
