"""Running the user's own program, with an observer inside it and nothing else changed."""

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
# How long one that outlives the program may go on talking.
_DAEMON_SECONDS = 5
_NEW_BINDING = b'[0,"Observed",{"kind":"bindings"'


def check_command(command: Sequence[str], folder: Path = Path()) -> None:
    first = command[0]
    if first == "-m" and len(command) == 1:
        raise UsageError(f"-m needs a module's name.\n{_USAGE}")
    if first.startswith("-") and not first.startswith("-m"):
        raise UsageError(f"{first} is neither an option of capture nor a program.\n{_USAGE}")
    if not first.startswith("-") and not os.path.exists(folder / first):
        raise UsageError(f"there is no file {first}.\n{_USAGE}")


def check_interpreter(python: Path) -> None:
    """Before the program does anything for real. In a wrong one, nothing would be seen of it."""
    try:
        done = subprocess.run([python, "-I", support.__file__], capture_output=True, text=True)
    except OSError as error:
        raise PlandiffError(f"cannot start {python}: {error.strerror}") from error
    if done.returncode:
        reason = "".join(done.stderr.strip().splitlines()[-1:])
        raise UsageError(
            f"nothing can be captured with {python}: {reason}.\n"
            "Leave `interpreter` out under [old], and name the app's release as `sdk`."
        )


@dataclass
class Ending:
    code: int = 0
    # It is not yet redacted, and so is in no file.
    log: list[bytes] = field(default_factory=list)
    # Of a whole program alone.
    printed: bytearray = field(default_factory=bytearray)
    relay: Relay = field(default_factory=Relay)


def run_observed(
    python: Path,
    command: Sequence[str],
    pythonpath: Sequence[Path],
    say: Callable[[str], None],
    told: wire.CaptureOptions,
    folder: Path,
) -> Ending:
    """Run a command in `folder`. `told` is for its observer, whose `address` is filled in here."""
    environment, is_whole = dict(os.environ) | {"PWD": str(folder)}, told["is_whole"]
    if pythonpath and is_whole:
        folders = [*map(str, pythonpath), *filter(None, [environment.get("PYTHONPATH")])]
        environment["PYTHONPATH"] = os.pathsep.join(folders)
    with ExitStack() as stack:
        address = str(stack.enter_context(temporary.folder()) / "log")
        server = stack.enter_context(socket.create_server(address, family=socket.AF_UNIX))
        argument = json.dumps(told | {"address": address})
        environment |= starting.variables(str(python), "capture.entry", argument, environment)
        options: dict[str, Any] = {"cwd": folder}
        if is_whole:
            # As in a run, and so that a question is on the screen before its answer is read.
            environment["PYTHONUNBUFFERED"], options["stdout"] = "1", subprocess.PIPE
            # As in a run too, so that a set is printed in the same order.
            environment.setdefault("PYTHONHASHSEED", "0")
        if is_notebook(command):
            environment[ownership.TOOLS_VARIABLE] = str(tools_for(python, say))
            cells = stack.enter_context(tempfile.TemporaryFile("w+"))
            json.dump(read_cells(folder / command[0], command[0]), cells)
            cells.seek(0)
            options |= {"pass_fds": [cells.fileno()], "cwd": (folder / command[0]).parent}
            command = ["-c", _RUN_NOTEBOOK.format(cells.fileno()), *command[1:]]
        try:
            process = subprocess.Popen([python, *command], env=environment, **options)
        except OSError as error:
            raise PlandiffError(f"cannot start {python}: {error.strerror}") from error
        stack.enter_context(process)
        stack.enter_context(_signals_left_to(process))
        return _listen(process, server)


def is_notebook(command: Sequence[str]) -> bool:
    return Reference("file", command[0]).is_notebook


def _listen(process: subprocess.Popen[bytes], server: socket.socket) -> Ending:
    """Until the program has ended, and all that it sent by then is read."""
    ending, deadline = Ending(), math.inf
    with selectors.DefaultSelector() as selector, ExitStack() as connections:
        connections.callback(ending.relay.close)
        for source in filter(None, [server, process.stdout]):
            selector.register(source, selectors.EVENT_READ)
        while time.monotonic() < deadline:
            has_ended = process.poll() is not None
            if not (ready := selector.select(0 if has_ended else 0.05)) and has_ended:
                break
            if has_ended:
                deadline = min(deadline, time.monotonic() + _DAEMON_SECONDS)
            for key, _ in ready:
                if key.fileobj is server:
                    connection = connections.enter_context(server.accept()[0])
                    selector.register(connection, selectors.EVENT_READ, bytearray())
                elif not (data := os.read(key.fd, 1 << 16)):
                    selector.unregister(key.fileobj)
                    ending.log += [bytes(key.data)] if key.data else []
                elif key.fileobj is process.stdout:
                    ending.printed += data
                    with suppress(OSError):
                        channel.write_all(sys.stdout.fileno(), data)
                else:
                    for line in channel.whole_lines(key.data, data).splitlines():
                        _take(ending, line)
    ending.code = process.wait()
    return ending


def _take(ending: Ending, line: bytes) -> None:
    """Keep a line of the log for later, unless it says that the program waits for visitors."""
    if line.startswith(_NEW_BINDING):
        ending.relay.listen_for(Binding(*json.loads(line)[2]["content"]))
    else:
        ending.log.append(line)


def exit_like(code: int) -> NoReturn:
    """End as the program did. A negative code is the signal that ended it."""
    if code < 0:
        # SIGKILL has no handler to reset.
        with suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    sys.exit(code)


@contextmanager
def _signals_left_to(process: subprocess.Popen[bytes]) -> Iterator[None]:
    """So that what it did before one is still saved."""

    def forward(number: int, _: object) -> None:
        # The terminal has already sent these two to the program.
        if number not in (signal.SIGINT, signal.SIGQUIT):
            process.send_signal(number)

    numbers = signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP
    handlers = {number: signal.signal(number, forward) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
