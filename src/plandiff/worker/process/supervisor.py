"""The warm worker: it gives each job a fork, relays the events, and leaves no process behind."""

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
from ..channel import Channel, Output, whole_lines, write_all
from ..tracing import background
from . import forks, warming

_CHUNK = 1 << 16
# Most runs end within this time, and their pipes are then read once instead of once an event.
_YOUNG_SECONDS = 0.1
_MOST_SPARES = 16
# From this many jobs on, it pays to spend time on making forks cheaper.
_LONG_SUITE = 50


@dataclass
class _Child:
    job: wire.Job
    fork: forks.Fork
    started: float
    unsent: bytearray = field(default_factory=bytearray)
    output: Output = field(default_factory=Output)
    is_young: bool = True
    timed_out: bool = False
    # Set once the process has ended. A program's children then get some time to end too.
    exit_code: int | None = None
    ended: float = math.inf

    def next_deadline(self) -> float:
        if self.exit_code is not None and not self.is_young:
            return min(self.ended + wire.GRACE_SECONDS, self.started + self.job["timeout"])
        if self.timed_out:
            return math.inf
        timeout = self.job["timeout"]
        return self.started + (min(_YOUNG_SECONDS, timeout) if self.is_young else timeout)


class Supervisor:
    def __init__(self, jobs: int, events: int, scratch: str) -> None:
        self._jobs = jobs
        self._events = events
        self._scratch = scratch
        self._unread = bytearray()
        self._children: dict[int, _Child] = {}
        self._spares: dict[int, forks.Fork] = {}
        self._jobs_begun = 0
        self._selector = selectors.PollSelector()
        self._woken, self._wake = os.pipe()

    def serve(self) -> NoReturn:
        """Run jobs until the host closes the wire, or dies and so closes it."""
        forks.adopt_orphans()
        os.set_blocking(self._wake, False)
        signal.set_wakeup_fd(self._wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: self._shut_down())
        self._selector.register(self._jobs, selectors.EVENT_READ, self._read_jobs)
        self._selector.register(self._woken, selectors.EVENT_READ, self._reap)
        try:
            while True:
                for key, _ in self._selector.select(self._time_to_next_deadline()):
                    # Handling one event may have closed the pipe of the next.
                    if self._selector.get_map().get(key.fd) is key:
                        key.data()
                self._meet_deadlines()
        except Exception:
            traceback.print_exc()
        finally:
            self._shut_down()

    def _read_jobs(self) -> None:
        data = os.read(self._jobs, _CHUNK)
        if not data:
            self._shut_down()
        for line in whole_lines(self._unread, data).splitlines():
            self._start(line)

    def _start(self, line: bytes) -> None:
        job = json.loads(line)
        if warming.import_for(job):
            while self._spares:
                self._spares.popitem()[1].close()
        if self._jobs_begun == _LONG_SUITE:
            forks.use_huge_pages()
        if not self._spares:
            warming.prepare_forks(like=job)
            self._fork_spares()
        fork = self._spares.pop(next(iter(self._spares)))
        fork.begin(line)
        self._children[fork.pid] = _Child(job, fork, time.monotonic())
        self._jobs_begun += 1

    def _fork_spares(self) -> None:
        """After a fork, each page that we write is copied. Forks in a row share that cost."""
        private = [self._jobs, self._events, self._wake, self._woken]
        for child in self._children.values():
            private += child.fork.pipes
        # Few at first, so that a small suite pays for none that it will not use.
        for _ in range(min(_MOST_SPARES, 1 + self._jobs_begun // 8)):
            spare = forks.fork(private)
            self._spares[spare.pid] = spare
            private += spare.pipes

    def _relay(self, child: _Child, pipe: int) -> bool:
        """Pass on what is waiting in one of a run's pipes, and say whether there was any."""
        try:
            data = os.read(pipe, _CHUNK)
        except BlockingIOError:
            return False
        if not data:
            self._forget(pipe)
        elif pipe == child.fork.output_pipe:
            child.output.add(data)
        else:
            write_all(self._events, whole_lines(child.unsent, data))
        return bool(data)

    def _forget(self, pipe: int) -> None:
        if pipe in self._selector.get_map():
            self._selector.unregister(pipe)

    def _reap(self) -> None:
        os.read(self._woken, _CHUNK)
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if child := self._children.get(ended[0]):
                    child.exit_code = os.waitstatus_to_exitcode(ended[1])
                    child.ended = time.monotonic()
                elif spare := self._spares.pop(ended[0], None):
                    spare.close()
        for child in [child for child in self._children.values() if child.exit_code is not None]:
            is_program = child.job["work"]["kind"] == "program"
            if child.timed_out or not (is_program and _has_survivors(child)):
                self._finish(child)

    def _finish(self, child: _Child) -> None:
        assert child.exit_code is not None
        del self._children[child.fork.pid]
        is_program = child.job["work"]["kind"] == "program"
        left_running = _kill(-child.fork.pid) or (is_program and _has_survivors(child))
        for pipe in (child.fork.events_pipe, child.fork.output_pipe):
            # Bounded, since a daemon that left the group may write for ever.
            for _ in range(32):
                if not self._relay(child, pipe):
                    break
            self._forget(pipe)
        child.fork.close()
        ending = wire.Exited(child.exit_code, child.timed_out, str(child.output), left_running)
        Channel(self._events, child.job["id"]).send(ending)

    def _time_to_next_deadline(self) -> float:
        deadlines = [child.next_deadline() for child in self._children.values()]
        return min([3600, *(deadline - time.monotonic() for deadline in deadlines)])

    def _meet_deadlines(self) -> None:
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
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        remaining = [*self._children, *self._spares]
        while remaining := remaining or background.child_processes():
            for pid in remaining:
                _kill(-pid)
                _kill(pid)
                with contextlib.suppress(ChildProcessError):
                    os.waitpid(pid, 0)
            remaining = []
        shutil.rmtree(self._scratch, ignore_errors=True)
        os._exit(0)


def _kill(pid: int, number: int = signal.SIGKILL) -> bool:
    """Send a signal, and return whether there was any process to get it."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)
        return True
    return False


def _has_survivors(child: _Child) -> bool:
    """Check whether a process that the run started is still there, in its group or outside it."""
    targets = [-child.fork.pid]
    with contextlib.suppress(OSError), open(wire.beside(child.job, wire.ORPHANS_FILE)) as orphans:
        targets += map(int, orphans.read().split())
    return any(_kill(target, 0) for target in targets)
