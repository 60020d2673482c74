"""Running the user's own program, with an observer inside it and nothing else changed."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from plandiff import worker
from plandiff.errors import PlandiffError, UsageError
from plandiff.worker import support

_STARTUP = Path(worker.__file__).parent / "capture" / "startup"
_USAGE = "Write `-- app.py ARGS` or `-- -m module ARGS`, without `python`."


def check_command(command: Sequence[str]) -> None:
    first = command[0]
    if first == "-m" and len(command) == 1:
        raise UsageError(f"-m needs a module's name.\n{_USAGE}")
    if first.startswith("-") and not first.startswith("-m"):
        raise UsageError(f"{first} is neither an option of capture nor a program.\n{_USAGE}")
    if not first.startswith("-") and not os.path.exists(first):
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


def run_observed(python: Path, command: Sequence[str]) -> tuple[int, bytes]:
    """The program's return code, and the observer's log."""
    # The log is not yet redacted, so it is a file without a name, which cannot be left behind.
    with tempfile.TemporaryFile("a+b") as log:
        own_path = os.environ.get("PYTHONPATH")
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(filter(None, [str(_STARTUP), own_path])),
            "PLANDIFF_CAPTURE": json.dumps([log.fileno(), own_path]),
        }
        try:
            process = subprocess.Popen([python, *command], env=environment, pass_fds=[log.fileno()])
        except OSError as error:
            raise PlandiffError(f"cannot start {python}: {error.strerror}") from error
        code = _outlast(process)
        log.seek(0)
        return code, log.read()


def exit_like(code: int) -> NoReturn:
    """End as the program did. A negative code is the signal that ended it."""
    if code < 0:
        # SIGKILL has no handler to reset.
        with suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    sys.exit(code)


def _outlast(process: subprocess.Popen[bytes]) -> int:
    """Leave signals to the program, so that what it did before one is still saved."""

    def forward(number: int, _: object) -> None:
        # The terminal has already sent these two to the program.
        if number not in (signal.SIGINT, signal.SIGQUIT):
            process.send_signal(number)

    numbers = signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP
    handlers = {number: signal.signal(number, forward) for number in numbers}
    try:
        return process.wait()
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
