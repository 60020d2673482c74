"""Fork the warm worker ahead of its jobs. Each fork runs one job, and then exits."""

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
    """A Fork holds a forked process's id, and the parent's ends of its pipes.

    `job_pipe` is open while the process waits for a job, and None afterwards.
    """

    pid: int
    events_pipe: int
    output_pipe: int
    job_pipe: int | None

    @property
    def pipes(self) -> list[int]:
        """Return the descriptors of the parent's ends, without the job's pipe once it is closed."""
        pipes = [self.events_pipe, self.output_pipe]
        if self.job_pipe is not None:
            pipes.append(self.job_pipe)
        return pipes

    def send_job(self, job: bytes) -> None:
        """Send the waiting process its job, as JSON, and close the job's pipe."""
        assert self.job_pipe is not None
        # A fork that has been killed meanwhile is reaped and reported like any other.
        with contextlib.suppress(BrokenPipeError):
            write_all(self.job_pipe, job + b"\n")
        os.close(self.job_pipe)
        self.job_pipe = None

    def close(self) -> None:
        """Close the parent's ends of the pipes. A fork that still waits for a job then exits."""
        for pipe in self.pipes:
            os.close(pipe)


def adopt_orphans() -> None:
    """Become the parent of orphaned descendants, on Linux, so that a plugin's daemon is found."""
    if _libc:
        _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1)


def fork(parent_descriptors: Iterable[int]) -> Fork:
    """Fork a process that waits for a job, and return the parent's handle on it.

    `parent_descriptors` are closed in the new process, since no run may hold them.
    """
    job_reader, job_pipe = os.pipe()
    events_pipe, events_writer = os.pipe()
    output_pipe, output_writer = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            _detach(output_writer, [job_pipe, events_pipe, output_pipe, *parent_descriptors])
            _await_job_and_run(job_reader, events_writer)
        finally:
            os._exit(1)
    for descriptor in (job_reader, events_writer, output_writer):
        os.close(descriptor)
    os.set_blocking(events_pipe, False)
    os.set_blocking(output_pipe, False)
    return Fork(pid, events_pipe, output_pipe, job_pipe)


def _detach(output: int, parent_descriptors: list[int]) -> None:
    """Cut a new fork loose from the worker's signal handlers, process group and descriptors.

    Its stdout and stderr go to `output`. On Linux, the fork is killed if the worker dies.
    """
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.set_wakeup_fd(-1)
    os.setpgid(0, 0)
    if _libc:
        _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    adopt_orphans()
    os.dup2(output, 1)
    os.dup2(output, 2)
    for descriptor in (output, *parent_descriptors):
        os.close(descriptor)


def _await_job_and_run(pipe: int, events: int) -> NoReturn:
    """Wait for a job on `pipe` and run it, or exit if the pipe is closed first."""
    received = bytearray()
    while not received.endswith(b"\n"):
        if not (data := os.read(pipe, 1 << 16)):
            os._exit(0)
        received += data
    os.close(pipe)
    job = json.loads(received.decode())
    execution.execute(job, Channel(events, job["id"]))


def use_huge_pages() -> None:
    """Move the worker's memory to huge pages, where Linux 6.1 or later allows it.

    A fork and an exit each visit every page of the process, and are quicker over a huge page. The
    move takes about a tenth of a second.
    """
    if _libc is None:
        return
    with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as maps:
        for start, end in _PRIVATE_MEMORY.findall(maps.read()):
            size = int(end, 16) - int(start, 16)
            _libc.madvise(ctypes.c_void_p(int(start, 16)), ctypes.c_size_t(size), _MADV_COLLAPSE)
