"""This module handles the output streams. Results go to stdout, progress and errors to stderr."""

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
_WORKFLOW_COMMAND = re.compile(r"(?:^|[\r\n])[^\S\r\n]*(?=::)|##(?=\[)")


def under_github_actions() -> bool:
    """Check whether this process runs in a GitHub Actions job."""
    return os.environ.get("GITHUB_ACTIONS") == "true"


def escape_workflow_commands(text: str) -> str:
    """Return the text with a backslash in whatever GitHub would obey as a workflow command."""
    return _WORKFLOW_COMMAND.sub(r"\g<0>\\", text)


class _GuardedStream(io.TextIOWrapper):
    """A _GuardedStream escapes workflow commands under GitHub Actions, and handles write errors.

    All text passes through it last, after any wrapping, whether rich, typer or a traceback prints
    the text.
    """

    def write(self, text: str) -> int:
        with self._handling_write_errors():
            super().write(
                escape_workflow_commands(text) if text and under_github_actions() else text
            )
        return len(text)

    def flush(self) -> None:
        with self._handling_write_errors():
            super().flush()

    @contextmanager
    def _handling_write_errors(self) -> Iterator[None]:
        """Discard all further output if a write fails, and raise the failure as a UsageError.

        A BrokenPipeError is raised as it is.
        """
        try:
            yield
        except OSError as error:
            # What is still in the buffer would fail again as the interpreter exits.
            _redirect_to_null(self)
            if isinstance(error, BrokenPipeError):
                raise
            raise UsageError(f"cannot write the output: {error.strerror}") from error


def guard_standard_streams() -> None:
    """Replace `sys.stdout` and `sys.stderr` with guarded streams."""
    sys.stdout, sys.stderr = _guarded_stream(sys.stdout), _guarded_stream(sys.stderr)


def _guarded_stream(stream: TextIO | None) -> TextIO:
    """Return a line-buffered `_GuardedStream` over the stream, or the null device for None."""
    if stream is None:
        # The shell closed the stream, as with `>&-`.
        return open(os.devnull, "w", encoding="utf-8", errors="ignore")
    return _GuardedStream(stream.buffer, stream.encoding, "backslashreplace", line_buffering=True)


def discard_output() -> None:
    """Send all further output on stdout and stderr to the null device."""
    _redirect_to_null(sys.stdout)
    _redirect_to_null(sys.stderr)


def _redirect_to_null(stream: TextIO) -> None:
    """Point the stream's file descriptor at the null device."""
    with open(os.devnull, "wb") as null_device:
        os.dup2(null_device.fileno(), stream.fileno())


def send_workflow_command(line: str) -> None:
    """Write a workflow command to stdout, for GitHub's runner to obey.

    The line is written as bytes, which is the only way past the escaping in `_GuardedStream`.
    Earlier text is flushed first, to keep the order. The line itself is not flushed.
    """
    sys.stdout.flush()
    sys.stdout.buffer.write(f"{line}\n".encode())


@cache
def stdout() -> "Console":
    """Return the shared rich console for stdout, which takes no text as markup."""
    from rich.console import Console

    return Console(markup=False, emoji=False, highlight=False)


def progress(message: str) -> None:
    """Print a message to stderr at once, with unprintable characters escaped."""
    print(_escape_unprintable(message), file=sys.stderr, flush=True)


def print_error(message: str) -> None:
    """Print a message to stderr after "error: ", and ignore any failure to write it."""
    # The command must end with the error's own exit code, even if nobody reads stderr.
    with suppress(BrokenPipeError, UsageError):
        progress(f"error: {message}")


def _escape_unprintable(message: str) -> str:
    """Return the message with each unprintable character but a newline as a backslash escape."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in message)
