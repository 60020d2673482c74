"""Running the app's own entry point, as Python would: a script, a module, a notebook, a web app."""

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

# Of any one file, stdout among them. A loop that prints would otherwise fill the disk.
FILE_BYTES = 512 * 2**20

# The worker's own `__main__`, which the program's displaces.
_displaced: list[ModuleType] = []


def load(job: wire.Job, work: wire.ProgramWork, recorder: Recorder) -> Callable[[], wire.Finished]:
    children.leave_word(job)
    _connect_streams(job, work)
    children.follow(job)
    # A worker that was started in the background has inherited a Ctrl-C that is ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.makedirs(work["cwd"], exist_ok=True)
    os.chdir(work["cwd"])
    os.environ["PWD"] = work["cwd"]
    entry = work["entry"]
    is_script = work["style"] == "script" and entry["kind"] == "file"
    sys.path.insert(0, os.path.dirname(entry["location"]) if is_script else work["cwd"])
    sys.argv = [os.path.relpath(entry["location"]) if is_script else "-m", *work["args"]]
    # A server's reloader starts the program again from this.
    command = sys.argv[:1] if is_script else ["-m", entry["location"]]
    sys.orig_argv = [sys.executable, *command, *work["args"]]
    return partial(_run, job, work, recorder)


def _connect_streams(job: wire.Job, work: wire.ProgramWork) -> None:
    with open(wire.beside(job, "stdin"), "w+b", buffering=0) as typed:
        typed.write(work["stdin"].encode())
        typed.seek(0)
        os.dup2(typed.fileno(), 0)
    # A server's stdout is its log. `serving` keeps what the app itself prints.
    if not work["visitor"]:
        with open(wire.beside(job, "stdout"), "ab", buffering=0) as printed:
            os.dup2(printed.fileno(), 1)
    # Python noted at its start that this was a pipe.
    sys.stdin = open(0, encoding="utf-8", closefd=False)  # noqa: SIM115
    # Windows has no such limits.
    with contextlib.suppress(ImportError, ValueError):
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (FILE_BYTES, FILE_BYTES))


def _run(job: wire.Job, work: wire.ProgramWork, recorder: Recorder) -> wire.Finished:
    process, error = os.getpid(), None
    try:
        _enter(job, work, recorder.send)
    except BaseException as raised:
        is_stopped = isinstance(raised, KeyboardInterrupt) and bool(work["visitor"])
        is_done = isinstance(raised, SystemExit) and not _code_of(raised)
        error = None if is_stopped or is_done else raised
    if error and not isinstance(error, SystemExit) and sys.excepthook is not sys.__excepthook__:
        with contextlib.suppress(Exception):
            sys.excepthook(type(error), error, error.__traceback__)
    shutdown.join_threads()
    if os.getpid() != process:
        shutdown.run_exit_functions()
        os._exit(_code_of(error) if error else 0)
    outcome = wire.Finished("failed" if error else "completed", _failure(error) if error else None)
    outcome.cursor = sdk().cursor_of(recorder.last_plan)
    outcome.failed_to_load = isinstance(error, (ImportError, SyntaxError))
    return outcome


def _enter(job: wire.Job, work: wire.ProgramWork, send: Callable[[wire.Event], None]) -> None:
    location = work["entry"]["location"]
    if work["style"] == "web":
        from . import web

        web.serve(work["entry"])
        return
    _displaced.append(sys.modules["__main__"])
    main = sys.modules["__main__"] = ModuleType("__main__")
    if work["style"] == "notebook":
        from .. import notebooks

        notebooks.run(work["cells"], send, wire.beside(job))
    elif work["entry"]["kind"] == "module":
        # What `python -m` calls. `run_module` would take `__main__` away again at its end.
        runpy._run_module_as_main(location)  # type: ignore[attr-defined]
    else:
        main.__file__, main.__loader__ = location, SourceFileLoader("__main__", location)
        with open(location, "rb") as source:
            code = bytecode.compiled(source.read(), location)
        exec(code, vars(main))


def _code_of(error: BaseException) -> int:
    code = error.code if isinstance(error, SystemExit) else 1
    return 0 if code is None else code % 256 if isinstance(code, int) else 1


def _failure(error: BaseException) -> wire.Failure:
    if isinstance(error, SystemExit) and isinstance(error.code, int):
        return wire.exit_failure(_code_of(error))
    return describe_error(error)
