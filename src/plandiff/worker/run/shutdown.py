"""End a program as the interpreter would.

Threads that are not daemons are joined, and the `atexit` functions run. Nothing waits for a daemon
thread or for a task that nobody awaits, so their work is lost here as it is in production.
"""

import atexit
import contextlib
import ctypes
import gc
import io
import os
import signal
import sys
import threading
from types import GeneratorType
from typing import NoReturn

from .. import ownership, wire
from ..tracing import background

# The finalisers in these packages only release a resource, or warn that it was left open.
_WITHOUT_EFFECTS = (
    *("builtins", "_io", "_asyncio", "asyncio", "socket", "http", "subprocess"),
    *("_plandiff_worker", "openai"),
)
_BUFFERED_FILES = io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom


def join_threads() -> None:
    """Wait for all threads that are not daemons."""
    # A second Ctrl-C ends the wait, and the interpreter then goes on with its shutdown.
    with contextlib.suppress(KeyboardInterrupt):
        threading._shutdown()  # type: ignore[attr-defined]


def run_exit_functions() -> None:
    """Run the `atexit` functions, ignore Ctrl-C from then on, and flush stdout."""
    atexit._run_exitfuncs()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with contextlib.suppress(Exception):
        sys.stdout.flush()


def exit_process(job: wire.Job) -> NoReturn:
    """Record the ids of any children that are left, destroy the program's objects, and exit.

    The interpreter's own teardown takes several times as long as a small program does, because it
    destroys the SDK too. So it is skipped when no object of the run could do anything in it.
    """
    if children := background.child_processes():
        with open(wire.control_path(job, wire.ORPHANS_FILE), "w", encoding="ascii") as file:
            file.write(" ".join(map(str, children)))
    if any(map(_acts_when_destroyed, gc.get_objects())):
        gc.unfreeze()
        ctypes.pythonapi.Py_Exit(0)
    os._exit(0)


def _acts_when_destroyed(candidate: object) -> bool:
    """Check whether destroying an object could have an effect, such as flushing a file."""
    candidate_class = type(candidate)
    if not hasattr(candidate_class, "__del__"):
        return False
    if isinstance(candidate, GeneratorType):
        is_suspended = candidate.gi_frame is not None and not candidate.gi_running
        return is_suspended and ownership.is_user_code(candidate.gi_code.co_filename)
    if isinstance(candidate, _BUFFERED_FILES):
        # A detached file raises when it is asked anything.
        with contextlib.suppress(ValueError):
            return not candidate.closed and candidate.writable()
    return candidate_class.__module__.partition(".")[0] not in _WITHOUT_EFFECTS
