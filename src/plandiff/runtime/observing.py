"""Run the user's program for `plandiff capture`, with an observer inside it and no other change."""

import json
import math
import os
import selectors
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from plandiff import temporary
from plandiff.cases.case import Reference
from plandiff.cases.notebooks import read_cells
from plandiff.environments.tools import tools_for
from plandiff.errors import PlandiffError, UsageError
from plandiff.runtime.relay import Relay
from plandiff.worker import channel, ownership, starting, support, wire
from plandiff.worker.tracing.ports import Binding

_USAGE = "Write `-- app.py ARGS`, `-- -m module ARGS` or a notebook, without `python`."
_RUN_NOTEBOOK = "from _plandiff_worker.capture.entry import run_notebook; run_notebook({})"
# How long a child process that outlives the program may go on sending events or output.
_DAEMON_GRACE_SECONDS = 5
# The start of the event that a program sends when it binds a port.
_NEW_BINDING_PREFIX = b'[0,"Observed",{"kind":"bindings"'


def check_command(command: Sequence[str], folder: Path = Path()) -> None:
    """Raise UsageError unless the command starts with a file in `folder`, or `-m` and a module."""
    first = command[0]
    if first == "-m" and len(command) == 1:
        raise UsageError(f"-m needs a module's name.\n{_USAGE}")
    if first.startswith("-") and not first.startswith("-m"):
        raise UsageError(f"{first} is neither an option of capture nor a program.\n{_USAGE}")
    if not first.startswith("-") and not os.path.exists(folder / first):
        raise UsageError(f"there is no file {first}.\n{_USAGE}")


def check_interpreter(python: Path) -> None:
    """Raise an error if the interpreter cannot be started, or does not support the observer.

    Call this before the program has any real effect. Under an unsupported interpreter the program
    would run, and nothing would be captured.
    """
    try:
        completed = subprocess.run([python, "-I", support.__file__], capture_output=True, text=True)
    except OSError as error:
        raise PlandiffError(f"cannot start {python}: {error.strerror}") from error
    if completed.returncode:
        error_lines = completed.stderr.strip().splitlines()
        reason = error_lines[-1] if error_lines else ""
        raise UsageError(
            f"nothing can be captured with {python}: {reason}.\n"
            "Leave `interpreter` out under [old], and name the app's release as `sdk`."
        )


@dataclass
class ProgramOutcome:
    """A `ProgramOutcome` holds a captured program's exit code, and all that was seen of it."""

    code: int = 0
    # The observer's events, as lines of JSON. They are not yet redacted, and so are in no file.
    log: list[bytes] = field(default_factory=list)
    # The program's stdout, which is collected only when the whole program is captured.
    printed: bytearray = field(default_factory=bytearray)
    # The relay that has recorded the requests to the program, if that is a server.
    relay: Relay = field(default_factory=Relay)


def run_observed(
    python: Path,
    command: Sequence[str],
    pythonpath: Sequence[Path],
    on_progress: Callable[[str], None],
    capture_options: wire.CaptureOptions,
    folder: Path,
) -> ProgramOutcome:
    """Run a Python command in `folder` under the observer, and return what was collected.

    The observer gets `capture_options`, whose `address` is filled in here. Raise PlandiffError if
    the interpreter cannot be started.
    """
    environment = dict(os.environ) | {"PWD": str(folder)}
    is_whole = capture_options["is_whole"]
    if pythonpath and is_whole:
        folders = [str(path) for path in pythonpath]
        if inherited := environment.get("PYTHONPATH"):
            folders.append(inherited)
        environment["PYTHONPATH"] = os.pathsep.join(folders)
    with ExitStack() as stack:
        address = str(stack.enter_context(temporary.folder()) / "log")
        server = stack.enter_context(socket.create_server(address, family=socket.AF_UNIX))
        argument = json.dumps(capture_options | {"address": address})
        environment |= starting.startup_variables(
            str(python), "capture.entry", argument, environment
        )
        popen_options: dict[str, Any] = {"cwd": folder}
        if is_whole:
            popen_options["stdout"] = subprocess.PIPE
            # A run is unbuffered too, and a prompt must be on the screen before input is read.
            environment["PYTHONUNBUFFERED"] = "1"
            # A run has this hash seed too, so that a set is printed in the same order.
            environment.setdefault("PYTHONHASHSEED", "0")
        if is_notebook(command):
            environment[ownership.TOOLS_VARIABLE] = str(tools_for(python, on_progress))
            cells = stack.enter_context(tempfile.TemporaryFile("w+"))
            notebook = folder / command[0]
            json.dump([str(notebook), read_cells(notebook, command[0])], cells)
            cells.seek(0)
            popen_options |= {"pass_fds": [cells.fileno()], "cwd": (folder / command[0]).parent}
            command = ["-c", _RUN_NOTEBOOK.format(cells.fileno()), *command[1:]]
        try:
            process = subprocess.Popen([python, *command], env=environment, **popen_options)
        except OSError as error:
            raise PlandiffError(f"cannot start {python}: {error.strerror}") from error
        stack.enter_context(process)
        stack.enter_context(_forwarding_signals(process))
        return _collect_until_exit(process, server)


def is_notebook(command: Sequence[str]) -> bool:
    """Check whether a command names a notebook."""
    return Reference("file", command[0]).is_notebook


def _collect_until_exit(process: subprocess.Popen[bytes], server: socket.socket) -> ProgramOutcome:
    """Collect the program's events and output until it has ended and all that it sent is read.

    Output that is collected is also passed on to this process's stdout.
    """
    ending, deadline = ProgramOutcome(), math.inf
    with selectors.DefaultSelector() as selector, ExitStack() as connections:
        connections.callback(ending.relay.close)
        selector.register(server, selectors.EVENT_READ)
        if process.stdout:
            selector.register(process.stdout, selectors.EVENT_READ)
        while time.monotonic() < deadline:
            has_ended = process.poll() is not None
            ready = selector.select(0 if has_ended else 0.05)
            if has_ended and not ready:
                break
            if has_ended:
                deadline = min(deadline, time.monotonic() + _DAEMON_GRACE_SECONDS)
            for key, _ in ready:
                if key.fileobj is server:
                    connection = connections.enter_context(server.accept()[0])
                    selector.register(connection, selectors.EVENT_READ, bytearray())
                elif not (data := os.read(key.fd, 1 << 16)):
                    selector.unregister(key.fileobj)
                    # A connection's `data` is its buffer, which may hold an unfinished line.
                    if key.data:
                        ending.log.append(bytes(key.data))
                elif key.fileobj is process.stdout:
                    ending.printed += data
                    with suppress(OSError):
                        channel.write_all(sys.stdout.fileno(), data)
                else:
                    for line in channel.take_complete_lines(key.data, data).splitlines():
                        _handle_event_line(ending, line)
    ending.code = process.wait()
    return ending


def _handle_event_line(ending: ProgramOutcome, line: bytes) -> None:
    """Start relaying a port if the event says that the program bound it, or else log the event."""
    if line.startswith(_NEW_BINDING_PREFIX):
        ending.relay.listen_for(Binding(*json.loads(line)[2]["content"]))
    else:
        ending.log.append(line)


def exit_like(code: int) -> NoReturn:
    """Exit the way the program did. A negative code is the signal that ended the program."""
    if code < 0:
        # SIGKILL has no handler to reset.
        with suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    sys.exit(code)


@contextmanager
def _forwarding_signals(process: subprocess.Popen[bytes]) -> Iterator[None]:
    """Let the program handle termination signals, so that the host lives to save the capture."""

    def forward(number: int, _: object) -> None:
        # The terminal has already sent SIGINT and SIGQUIT to the program.
        if number not in (signal.SIGINT, signal.SIGQUIT):
            process.send_signal(number)

    numbers = signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP
    handlers = {number: signal.signal(number, forward) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
