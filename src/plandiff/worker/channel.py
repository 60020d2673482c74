"""This module sends a worker's events to the host, and collects what a run printed."""

import json
import os
import threading
from typing import Any

from . import wire

# This much of a run's stdout and stderr is kept, half from the start and half from the end.
OUTPUT_BYTES = 64 * 1024

_APPEND_FLAGS = os.O_WRONLY | os.O_APPEND | os.O_CREAT
_ENCODER = json.JSONEncoder(separators=(",", ":"), default=vars)


def encode_line(message: Any) -> bytes:
    """Return a message as one line of JSON. An object is written as a dict of its attributes."""
    return _ENCODER.encode(message).encode() + b"\n"


def write_all(descriptor: int, data: bytes) -> None:
    """Write all of `data` to a file descriptor, even if that takes several writes."""
    unwritten = memoryview(data)
    while unwritten:
        written = os.write(descriptor, unwritten)
        unwritten = unwritten[written:]


def take_complete_lines(buffer: bytearray, data: bytes) -> bytes:
    """Add `data` to `buffer`, then remove the complete lines and return them as one bytes value.

    The result ends in a newline, or is empty if no line is complete. An unfinished last line stays
    in `buffer` for the next call.
    """
    head, newline, tail = data.rpartition(b"\n")
    lines = b""
    if newline:
        lines = bytes(buffer) + head + newline
        buffer.clear()
    buffer += tail
    return lines


class Channel:
    """A Channel sends one job's events to the host, through a pipe or a socket.

    Nothing is buffered, so the host gets every event that came before a crash.
    """

    def __init__(self, descriptor: int, job_id: int = 0) -> None:
        self._descriptor = descriptor
        self._job_id = job_id
        self._lock = threading.RLock()
        self._owner_pid = os.getpid()

    def send(self, event: wire.Event) -> None:
        """Write an event as one line, or do nothing in a fork of the channel's process."""
        # A process that a plugin forks inherits this object, but is not the run.
        if self._owner_pid == os.getpid():
            line = _encode_event(self._job_id, event)
            with self._lock:
                write_all(self._descriptor, line)


class FileChannel(Channel):
    """A FileChannel appends events to a file that all of a program's processes share.

    The system writes each append whole, so no lock is needed. That matters because a fork might
    inherit a lock while it is held.
    """

    def __init__(self, path: str, job_id: int) -> None:
        super().__init__(os.open(path, _APPEND_FLAGS), job_id)
        self._path = path
        self._file_status = os.fstat(self._descriptor)

    def send(self, event: wire.Event) -> None:
        """Append an event as one line, from any process, and reopen the file if it was closed."""
        # A child process may close all its descriptors, as before it runs another program.
        if not self._is_open():
            self._descriptor = os.open(self._path, _APPEND_FLAGS)
        write_all(self._descriptor, _encode_event(self._job_id, event))

    def _is_open(self) -> bool:
        """Check whether the descriptor is still open, and still refers to the file of events."""
        try:
            return os.path.samestat(os.fstat(self._descriptor), self._file_status)
        except OSError:
            return False


def _encode_event(job_id: int, event: wire.Event) -> bytes:
    """Return the line of JSON for an event: the job's id, the class's name and the fields."""
    return encode_line([job_id, type(event).__name__, vars(event)])


class TruncatedOutput:
    """This buffer collects what a run printed, and drops the middle if there is too much."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self._dropped_count = 0

    def add(self, data: bytes) -> None:
        """Append printed bytes, and drop from the middle whatever exceeds `OUTPUT_BYTES`."""
        self._kept += data
        excess = len(self._kept) - OUTPUT_BYTES
        if excess > 0:
            middle = OUTPUT_BYTES // 2
            del self._kept[middle : middle + excess]
            self._dropped_count += excess

    def __str__(self) -> str:
        """Return the output as text, with a line that says how many bytes were dropped, if any."""
        notice = b""
        if self._dropped_count:
            notice = f"\n[{self._dropped_count:,} bytes left out]\n".encode()
        middle = OUTPUT_BYTES // 2
        return (self._kept[:middle] + notice + self._kept[middle:]).decode(errors="replace")
