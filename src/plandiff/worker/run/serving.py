"""Tell the host, from inside a server, when the work that a visit has set off is done.

A visit is an HTTP request that the host sends to the server. Each of the server's processes keeps a
connection to the host, over which it is asked to wait for that work.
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
from ..channel import encode_line
from ..tracing import background, blind_spots, ordering, sites
from ..tracing.failures import describe_error
from ..tracing.patching import Function, around, listen_to

_POLL_SECONDS = 0.005
# A background worker that sleeps between its polls of a queue gets this long to poll again.
_POLLER_SECONDS = 1.0
# These tasks are the server itself. A process that starts late has had no "mark" order, and would
# otherwise count them as work.
_SERVER_TASKS = (
    *("Server.serve", "Server._serve", "LifespanOn.main"),
    *("UvicornWorker._serve", "ControlSocketServer._serve"),
)
# The child processes that these modules start are also the server itself.
_RELOADERS = ("werkzeug._reloader", "django.utils.autoreload")
# A thread whose innermost frame is in one of these modules waits for a connection or an event.
_EVENT_LOOPS = ("selectors", "asyncio.runners")
# These packages print on behalf of their caller. What any other library prints is the server's log.
_PRINTERS = ("pprint", "rich", "logging")
# An exception after a response was sent, or while the app shuts down, shows only in these logs.
_ASGI_ERROR_LOGS = ("uvicorn.error", "hypercorn.error")


class _Work(NamedTuple):
    """A _Work is a snapshot of a thread, a task, a timer or a child process."""

    key: object
    name: str
    # This is the work's innermost code object and line in the user's code, if it is in any.
    position: tuple[object, int] | None = None
    is_sleeping: bool = False


class _Agent:
    """An _Agent carries out the host's orders inside one of the server's processes."""

    def __init__(self) -> None:
        self.report = wire.VisitReport()
        self.children: weakref.WeakSet[subprocess.Popen[Any]] = weakref.WeakSet()
        # This holds the work that was under way before the first visit, as it stood then.
        self._marked_work: dict[object, _Work] = {}
        # These are the keys of the work that outlasted a wait, and is not waited for again.
        self._abandoned: set[object] = set()
        self._connection: socket.socket | None = None

    def connect(self, port: int) -> None:
        """Connect to the host at `port`, and start a thread that carries out its orders."""
        if self._connection:
            # This is a fork, and the connection is its parent's.
            os.close(self._connection.detach())
        self._connection = socket.create_connection(("127.0.0.1", port))
        self._connection.sendall(encode_line(os.getpgrp()))
        # `threading` does not know this thread, so the program neither sees nor joins it.
        _thread.start_new_thread(self._follow_orders, (self._connection,))

    def _follow_orders(self, connection: socket.socket) -> None:
        """Carry out each of the host's orders, and answer with what was seen since the last one.

        "mark" notes the work that is under way before the first visit. "wait" waits for a visit's
        work. "finish" waits too, but first gives any sleeping poller time to wake up.
        """
        for line in connection.makefile("rb"):
            order: wire.ServerOrder = json.loads(line)
            if order == "mark":
                self._marked_work = {work.key: work for work in self._current_work()}
            else:
                if order == "finish" and any(
                    work.is_sleeping for work in self._marked_work.values()
                ):
                    time.sleep(_POLLER_SECONDS)
                self._wait_until_idle()
            report, self.report = self.report, wire.VisitReport()
            connection.sendall(encode_line(report))

    def _wait_until_idle(self) -> None:
        """Wait until no work is busy. Work that outlasts the grace period becomes a blind spot."""
        deadline = time.monotonic() + wire.GRACE_SECONDS
        # A thread that has just been handed work still looks idle, so two polls must find nothing.
        quiet_polls = 0
        while quiet_polls < 2 and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            busy = [work for work in self._current_work() if self._is_busy(work)]
            quiet_polls = 0 if busy else quiet_polls + 1
        for work in busy:
            self._abandoned.add(work.key)
            blind_spots.note("work", f"{work.name} was still running long after its visit")

    def _is_busy(self, work: _Work) -> bool:
        """Check whether work is new or has moved since "mark", and has not been given up on."""
        if work.key in self._abandoned:
            return False
        at_mark = self._marked_work.get(work.key)
        return at_mark is None or at_mark.position != work.position

    def _current_work(self) -> Iterator[_Work]:
        """Yield a snapshot of each active thread, task, timer and child of this process."""
        yield from _active_threads()
        for loop in ordering.running_loops():
            yield from _active_tasks(loop)
        for child in list(self.children):
            if child.poll() is None:
                yield _Work(child, "a child process")
        for process in multiprocessing.active_children():
            yield _Work(process, "a child process")


def start(job: wire.Job, port: int) -> None:
    """Connect this process, and each fork of it, to the host's visitor at `port`.

    Also install the hooks that note the app's output, errors, children, handlers and file ETags.
    """
    agent = _Agent()
    make_record = logging.getLogRecordFactory()
    output_file = wire.control_path(job, "stdout")

    def note_error(*args: Any, **kwargs: Any) -> logging.LogRecord:
        """Make a log record, and note any exception that it reports."""
        # Servers and frameworks do nothing with a view's exception but log it.
        record = make_record(*args, **kwargs)
        if record.exc_info and record.exc_info[1] and not agent.report.error:
            agent.report.error = describe_error(record.exc_info[1])
        if record.name in _ASGI_ERROR_LOGS and (error_type := _logged_error_type(record)):
            _append_output(output_file, f"[the server logged {error_type}]\n")
        return record

    def note_child(original: Function, child: Any, /, *args: Any, **kwargs: Any) -> None:
        """Start a child process, and count it as work unless a server's reloader started it."""
        original(child, *args, **kwargs)
        callers = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
        if not any(caller in _RELOADERS for caller in callers):
            agent.children.add(child)

    def note_file_etag(set_headers: Function, response: Any, /, *args: Any) -> None:
        """Set a file response's headers, and note an ETag that Starlette made from the file."""
        had_etag = "etag" in response.headers
        set_headers(response, *args)
        if not had_etag:
            agent.report.file_etags.append(response.headers["etag"])

    def note_flask_view(dispatch: Function, app: Any, /, *args: Any) -> Any:
        """Note the view that Flask is about to call, and call it."""
        view = app.view_functions.get(sys.modules["flask"].request.endpoint)
        agent.report.handler = sites.site_of_function(view)
        return dispatch(app, *args)

    def note_starlette_endpoint(handle: Function, route: Any, /, *args: Any) -> Any:
        """Note the endpoint that Starlette or FastAPI is about to call, and call it."""
        agent.report.handler = sites.site_of_function(route.endpoint)
        return handle(route, *args)

    logging.setLogRecordFactory(note_error)
    around("flask.app:Flask.dispatch_request", note_flask_view)
    around("starlette.routing:Route.handle", note_starlette_endpoint)
    around("subprocess:Popen.__init__", note_child)
    around("starlette.responses:FileResponse.set_stat_headers", note_file_etag)
    _keep_own_output(output_file)
    blind_spots.host_ports.add(port)
    agent.connect(port)
    os.register_at_fork(after_in_child=lambda: agent.connect(port))


def _keep_own_output(path: str) -> None:
    """Copy what the app's own code prints to a file, without the server's log on stdout."""

    def keep(text: str) -> None:
        """Append text that was written to stdout to the file, if the user's code wrote it."""
        caller: Any = sys._getframe(2)
        while caller and _prints_for_its_caller(caller):
            caller = caller.f_back
        if caller and ownership.is_user_code(caller.f_code.co_filename):
            _append_output(path, text)

    listen_to(sys.stdout, keep)


def _prints_for_its_caller(frame: FrameType) -> bool:
    """Check whether a frame only passes text on, as a worker's hook or `logging` does."""
    is_a_hook = frame.f_code.co_filename.startswith(ownership.WORKER_FOLDER)
    return is_a_hook or ownership.package_of(frame) in _PRINTERS


def _append_output(path: str, text: str) -> None:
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


def _active_threads() -> Iterator[_Work]:
    """Yield each thread that is neither idle nor listening, and each unfinished pool future.

    The main thread counts only while it is in the user's code.
    """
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
            position = _position_in_user_code(stack)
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


def _active_tasks(loop: asyncio.AbstractEventLoop) -> Iterator[_Work]:
    """Yield a loop's tasks, except the server's own, and its timers that call the user's code."""
    for task in asyncio.all_tasks(loop):
        coroutine: Any = task.get_coro()
        name = getattr(coroutine, "__qualname__", "")
        stack: list[FrameType] = []
        while frame := getattr(coroutine, "cr_frame", None):
            if not frame.f_code.co_filename.startswith(ownership.WORKER_FOLDER):
                stack.insert(0, frame)
            coroutine = coroutine.cr_await
        position = _position_in_user_code(stack)
        sleeps = len(stack) > 1 and stack[0].f_code is asyncio.tasks.sleep.__code__
        if name not in _SERVER_TASKS:
            is_users_sleep = sleeps and ownership.is_user_code(stack[1].f_code.co_filename)
            yield _Work(task, f"the task {name}", position, is_users_sleep)
    for timer, name in background.user_timers(loop):
        yield _Work(id(timer), f"the callback {name}")


def _position_in_user_code(stack: list[FrameType]) -> tuple[object, int] | None:
    """Return the code object and line number of the innermost frame in the user's code, or None.

    `stack` has its innermost frame first.
    """
    for frame in stack:
        if ownership.is_user_code(frame.f_code.co_filename):
            return frame.f_code, frame.f_lineno
    return None
