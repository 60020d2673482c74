"""Writing to the wire: events, and what a run printed."""

import json
import os
import threading
from typing import Any

from . import wire

# How much of a run's stdout and stderr is kept, half from the start and half from the end.
OUTPUT_BYTES = 64 * 1024

_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT
_ENCODER = json.JSONEncoder(separators=(",", ":"), default=vars)


def encode(message: Any) -> bytes:
    return _ENCODER.encode(message).encode() + b"\n"


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def whole_lines(buffer: bytearray, data: bytes) -> bytes:
    """Add `data` to `buffer`, and take out the lines that are now complete."""
    head, newline, tail = data.rpartition(b"\n")
    lines = bytes(buffer) + head + newline if newline else b""
    if newline:
        buffer.clear()
    buffer += tail
    return lines


class Channel:
    """Sends one job's events. Nothing is buffered, so a crash keeps all that came before it."""

    def __init__(self, descriptor: int, job_id: int = 0) -> None:
        self._descriptor = descriptor
        self._id = job_id
        self._lock = threading.RLock()
        self._process = os.getpid()

    def send(self, event: wire.Event) -> None:
        # A process that a plugin forks inherits this object, but is not the run.
        if self._process == os.getpid():
            line = _line(self._id, event)
            with self._lock:
                write_all(self._descriptor, line)


class FileChannel(Channel):
    """Appends events to a file that all of a program's processes share.

    An append is written whole, so this needs no lock, which a fork might inherit while it is held.
    """

    def __init__(self, path: str, job_id: int) -> None:
        super().__init__(os.open(path, _APPEND), job_id)
        self._path = path
        self._file = os.fstat(self._descriptor)

    def send(self, event: wire.Event) -> None:
        # A child may close all its descriptors, as one does before it runs another program.
        if not self._is_open():
            self._descriptor = os.open(self._path, _APPEND)
        write_all(self._descriptor, _line(self._id, event))

    def _is_open(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self._descriptor), self._file)
        except OSError:
            return False


def _line(job_id: int, event: wire.Event) -> bytes:
    return encode([job_id, type(event).__name__, vars(event)])


class Output:
    """What a run printed, without its middle if it is long."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self._dropped = 0

    def add(self, data: bytes) -> None:
        self._kept += data
        if (excess := len(self._kept) - OUTPUT_BYTES) > 0:
            del self._kept[OUTPUT_BYTES // 2 : OUTPUT_BYTES // 2 + excess]
            self._dropped += excess

    def __str__(self) -> str:
        cut = f"\n[{self._dropped:,} bytes left out]\n".encode() if self._dropped else b""
        half = OUTPUT_BYTES // 2
        return (self._kept[:half] + cut + self._kept[half:]).decode(errors="replace")
