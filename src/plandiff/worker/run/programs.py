"""Run the app's own entry point as Python would: a script, a module, a notebook or a web app."""

import contextlib
import os
import runpy
import signal
import sys
from collections.abc import Callable
from functools import partial
from importlib.machinery import SourceFileLoader
from types import ModuleType

from .. import wire
from ..sdk.adapter import sdk
from ..tracing.failures import describe_error
from . import bytecode, children, shutdown
from .recorder import Recorder

# This limits the size of each file, stdout too. A loop that prints could otherwise fill the disk.
FILE_BYTES = 512 * 2**20

# This keeps the worker's own `__main__` module alive once the program's has replaced it.
_replaced_main: list[ModuleType] = []


def load(job: wire.Job, work: wire.ProgramWork, recorder: Recorder) -> Callable[[], wire.Finished]:
    """Set this process up as if the program had been started, and return a function to run it.

    This sets the standard streams, the working folder, `sys.path` and `sys.argv`, and arranges for
    the program's children to be traced.
    """
    children.hand_job_to_children(job)
    _connect_streams(job, work)
    children.trace_process(job, recorder.send)
    # A worker that was started in the background has inherited a Ctrl-C that is ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.makedirs(work["cwd"], exist_ok=True)
    os.chdir(work["cwd"])
    os.environ["PWD"] = work["cwd"]
    entry = work["entry"]
    is_script = work["style"] == "script" and entry["kind"] == "file"
    if is_script:
        sys.path.insert(0, os.path.dirname(entry["location"]))
        script = os.path.relpath(entry["location"])
        sys.argv = [script, *work["args"]]
        command = [script]
    else:
        sys.path.insert(0, work["cwd"])
        sys.argv = ["-m", *work["args"]]
        command = ["-m", entry["location"]]
    # A server's reloader starts the program again from `sys.orig_argv`.
    sys.orig_argv = [sys.executable, *command, *work["args"]]
    return partial(_run, job, work, recorder)


def _connect_streams(job: wire.Job, work: wire.ProgramWork) -> None:
    """Feed the case's `stdin` to the program, send its stdout to a file, and limit file sizes."""
    with open(wire.control_path(job, "stdin"), "w+b", buffering=0) as stdin_file:
        stdin_file.write(work["stdin"].encode())
        stdin_file.seek(0)
        os.dup2(stdin_file.fileno(), 0)
    # A server's stdout is its log. `serving` keeps what the app itself prints.
    if not work["visitor"]:
        with open(wire.control_path(job, "stdout"), "ab", buffering=0) as stdout_file:
            os.dup2(stdout_file.fileno(), 1)
    # The old `sys.stdin` still takes descriptor 0 for the pipe that it was when Python started.
    sys.stdin = open(0, encoding="utf-8", closefd=False)  # noqa: SIM115
    # Windows has no such limits.
    with contextlib.suppress(ImportError, ValueError):
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (FILE_BYTES, FILE_BYTES))


def _run(job: wire.Job, work: wire.ProgramWork, recorder: Recorder) -> wire.Finished:
    """Run the program, wait for its threads, and return its outcome.

    A fork of the program that gets to the end exits here, so that only the first process reports.
    """
    first_pid = os.getpid()
    error = None
    try:
        _run_entry_point(job, work, recorder.send)
    except BaseException as raised:
        is_server_stopped = isinstance(raised, KeyboardInterrupt) and bool(work["visitor"])
        is_clean_exit = isinstance(raised, SystemExit) and not _exit_code(raised)
        if not (is_server_stopped or is_clean_exit):
            error = raised
    if error and not isinstance(error, SystemExit) and sys.excepthook is not sys.__excepthook__:
        with contextlib.suppress(Exception):
            sys.excepthook(type(error), error, error.__traceback__)
    shutdown.join_threads()
    if os.getpid() != first_pid:
        shutdown.run_exit_functions()
        os._exit(_exit_code(error) if error else 0)
    outcome = (
        wire.Finished("failed", _describe_failure(error)) if error else wire.Finished("completed")
    )
    outcome.cursor = sdk().cursor_of(recorder.last_plan)
    outcome.failed_to_load = isinstance(error, (ImportError, SyntaxError))
    return outcome


def _run_entry_point(
    job: wire.Job, work: wire.ProgramWork, send: Callable[[wire.Event], None]
) -> None:
    """Serve the web app, or else run the notebook, module or script as `__main__`."""
    location = work["entry"]["location"]
    if work["style"] == "web":
        from . import web

        web.serve(work["entry"])
        return
    _replaced_main.append(sys.modules["__main__"])
    main = sys.modules["__main__"] = ModuleType("__main__")
    if work["style"] == "notebook":
        from .. import notebooks

        notebooks.run(location, work["cells"], send, wire.control_path(job))
    elif work["entry"]["kind"] == "module":
        # `python -m` calls this too. `run_module` would take `__main__` away again at its end.
        runpy._run_module_as_main(location)  # type: ignore[attr-defined]
    else:
        main.__file__, main.__loader__ = location, SourceFileLoader("__main__", location)
        with open(location, "rb") as source:
            code = bytecode.compile_cached(source.read(), location)
        exec(code, vars(main))


def _exit_code(error: BaseException) -> int:
    """Return the exit code that Python gives a program that ends with this exception."""
    if not isinstance(error, SystemExit):
        return 1
    if error.code is None:
        return 0
    return error.code % 256 if isinstance(error.code, int) else 1


def _describe_failure(error: BaseException) -> wire.Failure:
    """Describe the exception that ended a program. A numeric exit is described by its code."""
    if isinstance(error, SystemExit) and isinstance(error.code, int):
        return wire.exit_failure(_exit_code(error))
    return describe_error(error)
