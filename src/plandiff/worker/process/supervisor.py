"""Give each job a fork of the warm worker, relay its events, and leave no process behind."""

import contextlib
import json
import math
import os
import selectors
import shutil
import signal
import time
import traceback
from dataclasses import dataclass, field
from functools import partial
from typing import NoReturn

from .. import wire
from ..channel import Channel, TruncatedOutput, take_complete_lines, write_all
from ..tracing import background
from . import forks, warming

_CHUNK_BYTES = 1 << 16
# A run's pipes are not watched for this long. Most runs end sooner, and their pipes are then read
# once instead of once for each event.
_YOUNG_SECONDS = 0.1
_MAX_SPARES = 16
# From this many jobs on, it pays to spend time on making forks cheaper.
_LONG_SUITE_JOBS = 50


@dataclass
class _Child:
    """A _Child holds the state of a fork that has been given a job."""

    job: wire.Job
    fork: forks.Fork
    started: float
    # This is the start of an event whose line is not yet complete.
    unsent: bytearray = field(default_factory=bytearray)
    output: TruncatedOutput = field(default_factory=TruncatedOutput)
    # This is true until the supervisor starts to watch the run's pipes.
    is_young: bool = True
    timed_out: bool = False
    # This is set once the process has ended. A program's children then get some time to end too.
    exit_code: int | None = None
    ended: float = math.inf

    def next_deadline(self) -> float:
        """Return the monotonic time at which the supervisor must next act on this run.

        That is when to start watching its pipes, when to kill it, or when to stop waiting for its
        children. The time is infinite while a killed run has yet to be reaped.
        """
        if self.exit_code is not None and not self.is_young:
            return min(self.ended + wire.GRACE_SECONDS, self.started + self.job["timeout"])
        if self.timed_out:
            return math.inf
        timeout = self.job["timeout"]
        if self.is_young:
            return self.started + min(_YOUNG_SECONDS, timeout)
        return self.started + timeout


class Supervisor:
    """A Supervisor runs the host's jobs in forks, and enforces their timeouts."""

    def __init__(self, jobs: int, events: int, scratch: str) -> None:
        self._jobs = jobs
        self._events = events
        self._scratch = scratch
        self._unread = bytearray()
        self._children: dict[int, _Child] = {}
        self._spares: dict[int, forks.Fork] = {}
        self._jobs_begun = 0
        self._selector = selectors.PollSelector()
        # A signal writes a byte to this pipe, which ends the selector's wait.
        self._wakeup_reader, self._wakeup_writer = os.pipe()

    def serve(self) -> NoReturn:
        """Run jobs until the host closes the jobs' pipe or dies, then clean up and exit."""
        forks.adopt_orphans()
        os.set_blocking(self._wakeup_writer, False)
        signal.set_wakeup_fd(self._wakeup_writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: self._shut_down())
        self._selector.register(self._jobs, selectors.EVENT_READ, self._read_jobs)
        self._selector.register(self._wakeup_reader, selectors.EVENT_READ, self._reap)
        try:
            while True:
                for key, _ in self._selector.select(self._time_to_next_deadline()):
                    # Handling one event may have closed the pipe of the next.
                    if self._selector.get_map().get(key.fd) is key:
                        key.data()
                self._handle_deadlines()
        except Exception:
            traceback.print_exc()
        finally:
            self._shut_down()

    def _read_jobs(self) -> None:
        """Start each job that has fully arrived, or shut down if the host has closed the pipe."""
        data = os.read(self._jobs, _CHUNK_BYTES)
        if not data:
            self._shut_down()
        for line in take_complete_lines(self._unread, data).splitlines():
            self._start_job(line)

    def _start_job(self, line: bytes) -> None:
        """Import what a job needs ahead of it, and hand the job to a spare fork."""
        job = json.loads(line)
        if warming.import_ahead(job):
            # The spares were forked before these imports, and so lack them.
            while self._spares:
                _, spare = self._spares.popitem()
                spare.close()
        if self._jobs_begun == _LONG_SUITE_JOBS:
            forks.use_huge_pages()
        if not self._spares:
            warming.prepare_forks(like=job)
            self._fork_spares()
        oldest_pid = next(iter(self._spares))
        fork = self._spares.pop(oldest_pid)
        fork.send_job(line)
        self._children[fork.pid] = _Child(job, fork, time.monotonic())
        self._jobs_begun += 1

    def _fork_spares(self) -> None:
        """Fork a batch of spare processes that wait for jobs.

        After a fork, each page that this process writes is copied. Forks in a row share that cost.
        """
        parent_descriptors = [self._jobs, self._events, self._wakeup_writer, self._wakeup_reader]
        for child in self._children.values():
            parent_descriptors += child.fork.pipes
        # The first batches are small, so that a small suite pays for no fork that it will not use.
        for _ in range(min(_MAX_SPARES, 1 + self._jobs_begun // 8)):
            spare = forks.fork(parent_descriptors)
            self._spares[spare.pid] = spare
            parent_descriptors += spare.pipes

    def _relay(self, child: _Child, pipe: int) -> bool:
        """Read once from one of a run's pipes, and return whether there was any data.

        Complete events go on to the host. Output is kept until the run ends.
        """
        try:
            data = os.read(pipe, _CHUNK_BYTES)
        except BlockingIOError:
            return False
        if not data:
            self._unwatch(pipe)
        elif pipe == child.fork.output_pipe:
            child.output.add(data)
        else:
            write_all(self._events, take_complete_lines(child.unsent, data))
        return bool(data)

    def _unwatch(self, pipe: int) -> None:
        """Stop watching a pipe, if it is being watched."""
        if pipe in self._selector.get_map():
            self._selector.unregister(pipe)

    def _reap(self) -> None:
        """Collect the processes that have exited, and finish their runs.

        A program whose children are still alive is finished later, unless it has timed out.
        """
        os.read(self._wakeup_reader, _CHUNK_BYTES)
        with contextlib.suppress(ChildProcessError):
            while True:
                pid, status = os.waitpid(-1, os.WNOHANG)
                if not pid:
                    break
                if child := self._children.get(pid):
                    child.exit_code = os.waitstatus_to_exitcode(status)
                    child.ended = time.monotonic()
                elif spare := self._spares.pop(pid, None):
                    spare.close()
        exited = [child for child in self._children.values() if child.exit_code is not None]
        for child in exited:
            is_program = child.job["work"]["kind"] == "program"
            if child.timed_out or not (is_program and _has_survivors(child)):
                self._finish(child)

    def _finish(self, child: _Child) -> None:
        """Kill what is left of a run's process group, drain its pipes, and send `Exited`."""
        assert child.exit_code is not None
        del self._children[child.fork.pid]
        is_program = child.job["work"]["kind"] == "program"
        left_running = _kill(-child.fork.pid) or (is_program and _has_survivors(child))
        for pipe in (child.fork.events_pipe, child.fork.output_pipe):
            # The reads are limited, since a daemon that left the group may write for ever.
            for _ in range(32):
                if not self._relay(child, pipe):
                    break
            self._unwatch(pipe)
        child.fork.close()
        ending = wire.Exited(child.exit_code, child.timed_out, str(child.output), left_running)
        Channel(self._events, child.job["id"]).send(ending)

    def _time_to_next_deadline(self) -> float:
        """Return the seconds until any run's next deadline, and at most an hour."""
        deadlines = [child.next_deadline() for child in self._children.values()]
        return min([3600, *(deadline - time.monotonic() for deadline in deadlines)])

    def _handle_deadlines(self) -> None:
        """Act on each run whose deadline has come: watch its pipes, finish it, or kill it."""
        for child in list(self._children.values()):
            if child.next_deadline() > time.monotonic():
                continue
            if child.is_young:
                child.is_young = False
                for pipe in (child.fork.events_pipe, child.fork.output_pipe):
                    relay = partial(self._relay, child, pipe)
                    self._selector.register(pipe, selectors.EVENT_READ, relay)
            elif child.exit_code is not None:
                self._finish(child)
            else:
                child.timed_out = True
                _kill(child.fork.pid)

    def _shut_down(self) -> NoReturn:
        """Kill all forks and their descendants, remove the scratch folder, and exit."""
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        remaining = [*self._children, *self._spares] or background.child_processes()
        while remaining:
            for pid in remaining:
                _kill(-pid)
                _kill(pid)
                with contextlib.suppress(ChildProcessError):
                    os.waitpid(pid, 0)
            # The orphans of those processes have now become this worker's children.
            remaining = background.child_processes()
        shutil.rmtree(self._scratch, ignore_errors=True)
        os._exit(0)


def _kill(pid: int, signal_number: int = signal.SIGKILL) -> bool:
    """Send a signal, and return whether any process got it. A negative `pid` names a group."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, signal_number)
        return True
    return False


def _has_survivors(child: _Child) -> bool:
    """Check whether a process that the run started is still there, in its group or outside it."""
    pids = [-child.fork.pid]
    with (
        contextlib.suppress(OSError),
        open(wire.control_path(child.job, wire.ORPHANS_FILE)) as orphans,
    ):
        pids += map(int, orphans.read().split())
    return any(_kill(pid, 0) for pid in pids)
