"""The inside of a server that is being visited.

The host sends the visits. Each of the server's processes keeps a connection to the host, over which
it is asked to wait until the work that a visit has set off is done.
"""

import _thread
import asyncio
import concurrent.futures
import gc
import json
import logging
import multiprocessing
import os
import re
import socket
import subprocess
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

from .. import ownership, wire
from ..channel import encode
from ..tracing import background, blind_spots, ordering
from ..tracing.failures import describe_error
from ..tracing.patching import Function, around, listen_to

_POLL_SECONDS = 0.005
# A worker that sleeps between its looks at a queue gets this long to come round.
_POLLER_SECONDS = 1.0
# These tasks are a server itself. A process that joins late has them without having been marked.
_SERVER_TASKS = (
    *("Server.serve", "Server._serve", "LifespanOn.main"),
    *("UvicornWorker._serve", "ControlSocketServer._serve"),
)
# The children that these modules start are the server itself too.
_SUPERVISORS = ("werkzeug._reloader", "django.utils.autoreload")
# A thread whose innermost frame is in one of these modules waits for a connection or an event.
_EVENT_LOOPS = ("selectors", "asyncio.runners")
# These print on behalf of their caller. What any other library prints is the server's log.
_PRINTERS = ("pprint", "rich", "logging")
# An exception after a response was sent, or while the app shuts down, shows only in these logs.
_ASGI_ERROR_LOGS = ("uvicorn.error", "hypercorn.error")


class _Work(NamedTuple):
    """A thread, a task, a timer or a child process, as it is at one moment."""

    key: object
    name: str
    # Where it is in the user's code, if it is in any.
    position: tuple[object, int] | None = None
    is_sleeping: bool = False


class _Agent:
    def __init__(self) -> None:
        self.report = wire.VisitReport()
        self.children: weakref.WeakSet[subprocess.Popen[Any]] = weakref.WeakSet()
        # Whatever was under way before the first visit, and where it stood.
        self._resting: dict[object, _Work] = {}
        self._abandoned: set[object] = set()
        self._connection: socket.socket | None = None

    def connect(self, port: int) -> None:
        if self._connection:
            # This is a fork, and the connection is its parent's.
            os.close(self._connection.detach())
        self._connection = socket.create_connection(("127.0.0.1", port))
        self._connection.sendall(encode(os.getpgrp()))
        # `threading` does not know this thread, so the program neither sees nor joins it.
        _thread.start_new_thread(self._obey, (self._connection,))

    def _obey(self, connection: socket.socket) -> None:
        for line in connection.makefile("rb"):
            order: wire.ServerOrder = json.loads(line)
            if order == "mark":
                self._resting = {work.key: work for work in self._work()}
            elif order == "finish" and any(work.is_sleeping for work in self._resting.values()):
                time.sleep(_POLLER_SECONDS)
            if order != "mark":
                self._wait()
            report, self.report = self.report, wire.VisitReport()
            connection.sendall(encode(report))

    def _wait(self) -> None:
        deadline = time.monotonic() + wire.GRACE_SECONDS
        # A worker that has just been handed a job still looks idle, so it takes two looks.
        quiet_looks = 0
        while quiet_looks < 2 and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            busy = [work for work in self._work() if self._is_busy(work)]
            quiet_looks = 0 if busy else quiet_looks + 1
        for work in busy:
            self._abandoned.add(work.key)
            blind_spots.note("work", f"{work.name} was still running long after its visit")

    def _is_busy(self, work: _Work) -> bool:
        if work.key in self._abandoned:
            return False
        resting = self._resting.get(work.key)
        return resting is None or resting.position != work.position

    def _work(self) -> Iterator[_Work]:
        yield from _threads()
        for loop in ordering.running_loops():
            yield from _tasks(loop)
        for child in list(self.children):
            if child.poll() is None:
                yield _Work(child, "a child process")
        for process in multiprocessing.active_children():
            yield _Work(process, "a child process")


def start(job: wire.Job, port: int) -> None:
    """Connect this process, and each fork of it, to the host's visitor at `port`."""
    agent = _Agent()
    make_record = logging.getLogRecordFactory()
    output_file = wire.beside(job, "stdout")

    def note_error(*args: Any, **kwargs: Any) -> logging.LogRecord:
        # Servers and frameworks do nothing with a view's exception but log it.
        record = make_record(*args, **kwargs)
        if record.exc_info and record.exc_info[1] and not agent.report.error:
            agent.report.error = describe_error(record.exc_info[1])
        if record.name in _ASGI_ERROR_LOGS and (error_type := _logged_error_type(record)):
            _add_output(output_file, f"[the server logged {error_type}]\n")
        return record

    def note_child(start: Function, child: Any, /, *args: Any, **kwargs: Any) -> None:
        start(child, *args, **kwargs)
        callers = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
        if not any(caller in _SUPERVISORS for caller in callers):
            agent.children.add(child)

    def note_file_etag(set_headers: Function, response: Any, /, *args: Any) -> None:
        had_etag = "etag" in response.headers
        set_headers(response, *args)
        if not had_etag:
            agent.report.file_etags.append(response.headers["etag"])

    logging.setLogRecordFactory(note_error)
    around("subprocess:Popen.__init__", note_child)
    around("starlette.responses:FileResponse.set_stat_headers", note_file_etag)
    _keep_own_output(output_file)
    blind_spots.host_ports.add(port)
    agent.connect(port)
    os.register_at_fork(after_in_child=lambda: agent.connect(port))


def _keep_own_output(path: str) -> None:
    """Copy what the app's own code prints to a file. The server's log is on stdout too."""

    def keep(text: str) -> None:
        caller: Any = sys._getframe(2)
        while caller and _prints_for_its_caller(caller):
            caller = caller.f_back
        if caller and ownership.is_the_users(caller.f_code.co_filename):
            _add_output(path, text)

    listen_to(sys.stdout, keep)


def _prints_for_its_caller(frame: FrameType) -> bool:
    is_a_hook = frame.f_code.co_filename.startswith(ownership.WORKER)
    return is_a_hook or ownership.package_of(frame) in _PRINTERS


def _add_output(path: str, text: str) -> None:
    with open(path, "ab") as file:
        file.write(text.encode(errors="surrogateescape"))


def _logged_error_type(record: logging.LogRecord) -> str:
    """Return the name of the exception that a log record reports, or "" if it reports none."""
    if record.exc_info and isinstance(record.exc_info[1], Exception):
        return type(record.exc_info[1]).__name__
    # A lifespan hands its failure to the server as the text of a traceback.
    names = re.findall(r"(?m)^[\w.]*?(\w+)(?::|$)", str(record.msg))
    is_a_traceback = str(record.msg).startswith("Traceback")
    if is_a_traceback and names and names[-1] not in ("CancelledError", "KeyboardInterrupt"):
        return str(names[-1])
    return ""


def _threads() -> Iterator[_Work]:
    frames = sys._current_frames()
    has_pool = False
    for thread in threading.enumerate():
        if (frame := frames.get(thread.ident or 0)) is None:
            continue
        module = frame.f_globals.get("__name__")
        if module == "concurrent.futures.thread":
            has_pool = True
            continue
        is_listening = module in _EVENT_LOOPS or frame.f_code is socket.socket.accept.__code__
        if not (is_listening or background.is_idle(thread, frame)):
            stack = [caller for caller, _ in traceback.walk_stack(frame)]
            position = _position(stack)
            is_in_a_wait = frame.f_code is threading.Condition.wait.__code__
            is_in_a_sleep = "sleep" in (frame.f_code.co_name, *frame.f_code.co_names)
            sleeps = position is not None and (is_in_a_wait or is_in_a_sleep)
            is_main = thread is threading.main_thread()
            if position or not is_main:
                yield _Work(thread, f"the thread {thread.name}", position, sleeps and not is_main)
    if has_pool:
        for candidate in gc.get_objects():
            if type(candidate) is concurrent.futures.Future and not candidate.done():
                yield _Work(candidate, "a thread pool's work")


def _tasks(loop: asyncio.AbstractEventLoop) -> Iterator[_Work]:
    for task in asyncio.all_tasks(loop):
        coroutine: Any = task.get_coro()
        name = getattr(coroutine, "__qualname__", "")
        stack: list[FrameType] = []
        while frame := getattr(coroutine, "cr_frame", None):
            if not frame.f_code.co_filename.startswith(ownership.WORKER):
                stack.insert(0, frame)
            coroutine = coroutine.cr_await
        position = _position(stack)
        sleeps = len(stack) > 1 and stack[0].f_code is asyncio.tasks.sleep.__code__
        if name not in _SERVER_TASKS:
            is_users_sleep = sleeps and ownership.is_the_users(stack[1].f_code.co_filename)
            yield _Work(task, f"the task {name}", position, is_users_sleep)
    for timer, name in background.users_timers(loop):
        yield _Work(id(timer), f"the callback {name}")


def _position(stack: list[FrameType]) -> tuple[object, int] | None:
    """Return the innermost place in the user's code, of a stack that has its innermost first."""
    for frame in stack:
        if ownership.is_the_users(frame.f_code.co_filename):
            return frame.f_code, frame.f_lineno
    return None
