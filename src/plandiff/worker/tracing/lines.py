"""This module reports which lines of the changed files run, and which changed prompts are opened.

The host hands these lines to coverage.py, which knows what a statement is and what is excluded.
Its own collector is not used here, for two reasons. It saves its data at exit, and a run may end by
a signal or `os._exit`. And it keeps no order, which is needed to say what ran before a difference.
"""

import os
import sys
import threading
from collections import Counter
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from .. import wire
from ..ownership import is_user_code
from . import sites
from .failures import is_sdk_code
from .patching import Function

_Send = Callable[[wire.Event], None]
_CodeFilter = Callable[[CodeType], bool]
_LineListener = Callable[[CodeType, int], None]

# Python sets the ids 0, 1, 2 and 5 of `sys.monitoring` aside for debuggers, coverage and the like.
_MONITORING_TOOL = 4
_STARTS_TOOL = 3
# Later calls of one function are not reported, since it may be in a tight loop.
_MOST_STARTS = 200


def measure(job: wire.Job, send: _Send) -> None:
    """Start to report the job's measured lines and prompts, in every thread of this process."""
    if job["measured_prompts"]:
        _report_opened_prompts(set(job["measured_prompts"]), send)
    if not job["measured_code"]:
        return
    names = set(job["measured_code"])

    def is_measured(code: CodeType) -> bool:
        source = sites.cell_sources.get(code.co_filename)
        file = source.notebook if source else code.co_filename
        return os.path.basename(file) in names and is_user_code(file)

    def report(code: CodeType, line: int) -> None:
        if site := sites.site_at(code.co_filename, line):
            send(wire.LineRan(site))

    if hasattr(sys, "monitoring"):
        _monitor_lines(sys.monitoring, is_measured, report)
    else:
        _trace_lines(is_measured, report)


def _monitor_lines(monitoring: Any, is_measured: _CodeFilter, report: _LineListener) -> None:
    """Report the lines of measured code as they first run."""

    def on_line(code: CodeType, line: int) -> object:
        report(code, line)
        return monitoring.DISABLE

    monitor(monitoring, _MONITORING_TOOL, monitoring.events.LINE, is_measured, on_line)


def monitor(
    monitoring: Any, tool: int, event: int, is_watched: _CodeFilter, callback: Function
) -> None:
    """Send one kind of `sys.monitoring` event to a callback, for the code that a filter accepts.

    The filter is asked once for each module or cell. All other code keeps its full speed.
    """

    def watch(code: CodeType) -> None:
        """Turn the event on for some code, and for the functions and classes inside it."""
        monitoring.set_local_events(tool, code, event)
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                watch(constant)

    def on_audit_event(name: str, arguments: tuple[Any, ...]) -> None:
        # A script, an import, pytest and IPython all raise this event before they run their code.
        if name == "exec" and isinstance(arguments[0], CodeType) and is_watched(arguments[0]):
            watch(arguments[0])

    monitoring.use_tool_id(tool, "plandiff")
    monitoring.register_callback(tool, event, callback)
    sys.addaudithook(on_audit_event)


def _trace_lines(is_measured: _CodeFilter, report: _LineListener) -> None:
    """Report the same lines through a trace function, which is all that Python had before 3.12."""
    reported: set[tuple[str, int]] = set()
    measured_files: dict[str, bool] = {}

    def on_call(frame: FrameType, event: str, argument: Any) -> Function | None:
        file = frame.f_code.co_filename
        if file not in measured_files:
            measured_files[file] = is_measured(frame.f_code)
        return on_line if measured_files[file] else None

    def on_line(frame: FrameType, event: str, argument: Any) -> Function:
        line = frame.f_code.co_filename, frame.f_lineno
        if event == "line" and line not in reported:
            reported.add(line)
            report(frame.f_code, frame.f_lineno)
        return on_line

    threading.settrace(on_call)
    sys.settrace(on_call)


def report_function_starts(send: _Send) -> None:
    """Report the calls of the user's Python functions, by their names alone.

    A function that the old side called through a kernel may be a plain function on a successor.
    """
    counts: Counter[CodeType] = Counter()

    def is_users(code: CodeType) -> bool:
        return is_user_code(code.co_filename)

    def report(code: CodeType) -> bool:
        """Report one call, and return whether further calls of the function are of interest."""
        counts[code] += 1
        is_wanted = counts[code] <= _MOST_STARTS and code.co_name.isidentifier()
        if is_wanted:
            send(wire.FunctionStarted(code.co_name))
        return is_wanted

    def on_profile_event(frame: FrameType, event: str, argument: Any) -> None:
        # A coroutine also gets this event as it resumes. Only its first RESUME has the argument 0.
        code = frame.f_code
        if event == "call" and is_users(code) and code.co_code[frame.f_lasti + 1] == 0:
            report(code)

    if monitoring := getattr(sys, "monitoring", None):

        def on_start(code: CodeType, offset: int) -> object:
            return None if report(code) else monitoring.DISABLE

        monitor(monitoring, _STARTS_TOOL, monitoring.events.PY_START, is_users, on_start)
    else:
        threading.setprofile(on_profile_event)
        sys.setprofile(on_profile_event)


def _report_opened_prompts(names: set[str], send: _Send) -> None:
    """Send an event whenever a file with one of these base names is opened for reading."""

    def on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or isinstance(arguments[0], int) or arguments[2] & os.O_WRONLY:
            return
        path = os.fsdecode(arguments[0])
        if os.path.basename(path) in names:
            site = wire.Site(os.path.abspath(path), 1, None, sites.now())
            send(wire.PromptOpened(site, _is_called_by_sdk()))

    sys.addaudithook(on_audit_event)


def _is_called_by_sdk() -> bool:
    """Check whether the stack has a frame of the SDK below the innermost one of the user's."""
    frame: FrameType | None = sys._getframe(1)
    while frame and not is_user_code(frame.f_code.co_filename):
        if is_sdk_code(frame.f_code):
            return True
        frame = frame.f_back
    return False
