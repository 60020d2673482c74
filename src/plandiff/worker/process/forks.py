"""Copies of the warm worker, made ahead of their jobs. Each runs one job, and ends with it."""

import contextlib
import ctypes
import json
import os
import re
import signal
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NoReturn

from ..channel import Channel, write_all
from ..run import execution

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_MADV_COLLAPSE = 25
_PRIVATE_MEMORY = re.compile(rb"^(\w+)-(\w+) rw-p \w+ 00:00 0 *(?:\[heap\])?$", re.MULTILINE)
_libc = ctypes.CDLL(None) if sys.platform == "linux" else None


@dataclass
class Fork:
    """A process, and the parent's ends of its pipes. The job's pipe is open while it waits."""

    pid: int
    events_pipe: int
    output_pipe: int
    job_pipe: int | None

    @property
    def pipes(self) -> list[int]:
        return [p for p in (self.events_pipe, self.output_pipe, self.job_pipe) if p is not None]

    def begin(self, job: bytes) -> None:
        assert self.job_pipe is not None
        # One that has been killed is reaped, and reported, like any other.
        with contextlib.suppress(BrokenPipeError):
            write_all(self.job_pipe, job + b"\n")
        os.close(self.job_pipe)
        self.job_pipe = None

    def close(self) -> None:
        """One that is still waiting takes this as the sign to end."""
        for pipe in self.pipes:
            os.close(pipe)


def adopt_orphans() -> None:
    """A daemon that a plugin starts then stays a child of ours, and can be found."""
    if _libc:
        _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1)


def fork(private: Iterable[int]) -> Fork:
    """`private` are the parent's descriptors, which no run may hold."""
    job, job_pipe = os.pipe()
    events_pipe, events = os.pipe()
    output_pipe, output = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            _detach(output, [job_pipe, events_pipe, output_pipe, *private])
            _run_when_told(job, events)
        finally:
            os._exit(1)
    for descriptor in (job, events, output):
        os.close(descriptor)
    os.set_blocking(events_pipe, False)
    os.set_blocking(output_pipe, False)
    return Fork(pid, events_pipe, output_pipe, job_pipe)


def _detach(output: int, private: list[int]) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.set_wakeup_fd(-1)
    os.setpgid(0, 0)
    if _libc:
        _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    adopt_orphans()
    os.dup2(output, 1)
    os.dup2(output, 2)
    for descriptor in (output, *private):
        os.close(descriptor)


def _run_when_told(pipe: int, events: int) -> NoReturn:
    received = bytearray()
    while not received.endswith(b"\n"):
        if not (data := os.read(pipe, 1 << 16)):
            os._exit(0)
        received += data
    os.close(pipe)
    job = json.loads(received.decode())
    execution.execute(job, Channel(events, job["id"]))


def use_huge_pages() -> None:
    """Make forks cheaper, where Linux 6.1 or later allows. It takes about a tenth of a second.

    A fork and an exit each visit every page of the process, and are quicker over a huge page.
    """
    if _libc is None:
        return
    with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as maps:
        for start, end in _PRIVATE_MEMORY.findall(maps.read()):
            size = int(end, 16) - int(start, 16)
            _libc.madvise(ctypes.c_void_p(int(start, 16)), ctypes.c_size_t(size), _MADV_COLLAPSE)
