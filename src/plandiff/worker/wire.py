"""The contract between host and worker: one JSON object a line, each way.

The worker speaks first, with `ready`. The host then sends jobs. Every event of a job carries the
job's `id`, and its last event is `exit`. docs/architecture.md lists the events and their keys.
"""

import json
import os
import re
import threading
from collections.abc import Mapping
from typing import Any, Literal, TypedDict

PROTOCOL = 1

# How much of a run's stdout and stderr is kept, half from the start and half from the end.
OUTPUT_BYTES = 64 * 1024

# Tells the loopback model which call a request belongs to.
CALL_HEADER = "X-Plandiff-Call"
SETUP_CALL = "setup"

Status = Literal["completed", "failed", "rejected", "timeout", "crashed", "paused"]
Event = dict[str, Any]

# Python's own wordings alone: any other address may be the user's data. A prompt escapes `<`.
_DEFAULT_REPR = re.compile(
    r"(<|&lt;)(?:[\w.<>]{1,200}\.)?(\w+ object(?: [\w.<>]{1,200})?|function [\w.<>]{1,200})"
    r" at 0x[0-9a-fA-F]{9,16}(?=>|&gt;)"
)
_ENCODER = json.JSONEncoder(separators=(",", ":"))


class Reference(TypedDict):
    kind: Literal["file", "module", "folder"]
    location: str
    name: str


class Plugin(TypedDict):
    use: Reference
    arguments: dict[str, Any]


class Fault(TypedDict):
    """Fail `times` calls of `function`, from its `first` on. None means all of them."""

    index: int
    function: str
    top_level_only: bool
    first: int
    times: int | None
    error: str
    message: str
    when: Literal["before", "after"]


class Resume(TypedDict):
    state: Any
    answer: str | dict[str, str]
    # The steps and the number of calls before the pause, which faults and call numbers go on from.
    steps: list[str]
    calls: int


class Program(TypedDict, total=False):
    """What to run. `kind` names the driver, and each driver reads its own keys."""

    kind: str
    text: str
    goal: str
    allow_missing_functions: bool
    flow: Reference
    pause_after: int
    resume: Resume


class Model(TypedDict):
    url: str
    name: str
    # A hint that the connector is worth importing once, ahead of the runs.
    expected: bool


class Job(TypedDict):
    id: int
    timeout: float
    retry_limit: int
    program: Program
    arguments: dict[str, Any]
    pythonpath: list[str]
    # Where each side has its own code for something: this side's folder, and the other's.
    counterparts: list[tuple[str, str]]
    plugins: dict[str, Plugin]
    kernel: Reference | None
    observe: Reference | None
    faults: list[Fault]
    stubs: dict[str, Any]
    model: Model
    memory: dict[str, Any] | None
    folder: str
    run_key: str
    files: dict[str, str]
    env: dict[str, str]
    clock: float | None
    seed: int


def aliases(job: Job) -> dict[str, str]:
    """The texts that differ between the sides by design, and what stands for each in a trace."""
    return {job["folder"]: "<scratch>", job["run_key"]: "<run-key>"}


def steady(text: str, aliases: Mapping[str, str]) -> str:
    """Without what differs from one process to the next, whatever the code does."""
    for hidden, alias in aliases.items():
        text = text.replace(hidden, alias)
    return _DEFAULT_REPR.sub(r"\1\2", text) if " at 0x" in text else text


def encode(message: Any) -> bytes:
    return _ENCODER.encode(message).encode() + b"\n"


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


class Channel:
    """Sends one job's events. Nothing is buffered, so a crash keeps all that came before it."""

    def __init__(self, descriptor: int, job_id: int) -> None:
        self._descriptor = descriptor
        self._id = job_id
        self._lock = threading.Lock()
        self._process = os.getpid()

    def send(self, event: str, **fields: Any) -> None:
        # A process that a plugin forks inherits this object, but is not the run.
        if os.getpid() == self._process:
            line = encode({"id": self._id, "event": event, **fields})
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
