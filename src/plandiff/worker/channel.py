"""Writing to the wire: events, and what a run printed."""

import contextlib
import json
import os
import threading
from typing import Any

from . import wire

# How much of a run's stdout and stderr is kept, half from the start and half from the end.
OUTPUT_BYTES = 64 * 1024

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

    def __init__(self, descriptor: int, job_id: int = 0, *, from_forks: bool = False) -> None:
        self._descriptor = descriptor
        self._id = job_id
        # What forks share is a file, whose appends are whole. A lock might be held across a fork.
        self._lock = contextlib.nullcontext() if from_forks else threading.RLock()
        # A process that a plugin forks inherits this object, but is not the run.
        self._process = None if from_forks else os.getpid()

    def send(self, event: wire.Event) -> None:
        if self._process in (None, os.getpid()):
            line = encode([self._id, type(event).__name__, vars(event)])
            with self._lock:
                write_all(self._descriptor, line)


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
