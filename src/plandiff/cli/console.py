"""Results go to stdout. Progress and complaints go to stderr."""

import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING, TextIO

from plandiff.errors import UsageError

if TYPE_CHECKING:
    from rich.console import Console

# GitHub's runner obeys `::` after any indentation, and `##[` anywhere in a line.
_COMMAND = re.compile(r"(?:^|[\r\n])[^\S\r\n]*(?=::)|##(?=\[)")


def under_github_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def defuse(text: str) -> str:
    """Put a backslash into whatever would act as a workflow command."""
    return _COMMAND.sub(r"\g<0>\\", text)


class _Stream(io.TextIOWrapper):
    """All text passes here last, after wrapping, whether rich, typer or a traceback prints it."""

    def write(self, text: str) -> int:
        with self._failing_once():
            super().write(defuse(text) if text and under_github_actions() else text)
        return len(text)

    def flush(self) -> None:
        with self._failing_once():
            super().flush()

    @contextmanager
    def _failing_once(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # What is still in the buffer would fail again as the interpreter exits.
            _discard(self)
            if isinstance(error, BrokenPipeError):
                raise
            raise UsageError(f"cannot write the output: {error.strerror}") from error


def open_streams() -> None:
    sys.stdout, sys.stderr = _guarded(sys.stdout), _guarded(sys.stderr)


def _guarded(stream: TextIO | None) -> TextIO:
    if stream is None:
        # The shell closed it, as with `>&-`.
        return open(os.devnull, "w", encoding="utf-8", errors="ignore")
    return _Stream(stream.buffer, stream.encoding, "backslashreplace", line_buffering=True)


def discard_output() -> None:
    _discard(sys.stdout)
    _discard(sys.stderr)


def _discard(stream: TextIO) -> None:
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def send_workflow_command(line: str) -> None:
    """As bytes, which is the one way past the defusing."""
    sys.stdout.flush()
    sys.stdout.buffer.write(f"{line}\n".encode())


@cache
def stdout() -> "Console":
    from rich.console import Console

    return Console(markup=False, emoji=False, highlight=False)


def progress(message: str) -> None:
    print(_printable(message), file=sys.stderr, flush=True)


def complain(message: str) -> None:
    # If nobody is reading, the exit code must still tell.
    with suppress(BrokenPipeError, UsageError):
        progress(f"error: {message}")


def _printable(message: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in message)
