"""Start worker processes, send them jobs, and collect the events that they send back.

A worker runs inside one side's environment, and exchanges lines of JSON with the host. Normally one
long-lived process forks for each job. Where there is no fork, each job gets a new process.
"""

import contextlib
import json
import os
import subprocess
import threading
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any, Protocol

from plandiff.worker import channel, ownership, placeholders, secrets, wire

_WORKER_SCRIPT = Path(channel.__file__).with_name("__main__.py")
_STOP_TIMEOUT_SECONDS = 5
_IMPORT_TIMEOUT_SECONDS = 300


@dataclass
class JobReply:
    """A `JobReply` holds all that a worker reported about one job."""

    events: list[wire.Event] = field(default_factory=list)
    job: wire.Job | None = None
    # The worker's greeting, or None if the worker never started.
    ready: wire.Ready | None = None
    # The reason why the worker itself failed, as opposed to the code that it ran, or else "".
    failure: str = ""

    def add_events_from_file(self) -> None:
        """Prepend the events that a program wrote to its events file. Other jobs have no file.

        An unfinished last line is dropped. If the file cannot be read, `failure` is set.
        """
        if self.job and self.job["work"]["kind"] == "program":
            try:
                lines = Path(wire.control_path(self.job, "events")).read_bytes().split(b"\n")[:-1]
                self.events[:0] = [decode_event(line)[1] for line in lines]
            except (OSError, ValueError, KeyError) as error:
                self.failure = f"the program's trace was lost or overwritten ({error})"


class Worker(Protocol):
    """A Worker runs jobs in one side's environment."""

    @property
    def is_usable(self) -> bool:
        """Check whether the worker can take another job."""

    def submit(self, job: wire.Job) -> Future[JobReply]:
        """Start a job, and return a future for its reply. A worker's failure is in the reply."""

    def stop(self) -> None:
        """Tell the worker to end, without waiting for it."""

    def wait(self) -> None:
        """Wait until a stopped worker has ended."""


def start_worker(
    python: Path, side: str, preload: Sequence[str], scratch: Path, tools: Path | None = None
) -> Worker:
    """Start a worker under `python`, and return without waiting for it to import the SDK.

    `preload` names the modules to import ahead of any job. `tools` is the folder of the packages
    that drive notebooks and web apps.
    """
    # -I would isolate the worker, but ignores PYTHONHASHSEED. -s and a clean environment do not.
    command = [str(python), "-s", str(_WORKER_SCRIPT), f"--scratch={scratch}", side, *preload]
    environment = worker_environment()
    if tools:
        environment[ownership.TOOLS_VARIABLE] = str(tools)
    if hasattr(os, "fork") and not os.environ.get("PLANDIFF_NO_FORK"):
        return _WorkerProcess(command, environment)
    return _ProcessPerJob([*command, "--once"], environment)


def worker_environment() -> dict[str, str]:
    """Return the environment variables for a worker.

    These are the host's variables, less its secrets and its settings for Python, OpenAI and
    plandiff. Placeholders stand in for the model's variables, and loopback bypasses any proxy.
    """
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("PYTHON", "OPENAI_", "PLANDIFF_", "VIRTUAL_ENV"))
        and not secrets.is_secret(name, value)
    }
    model_placeholders = placeholders.MODEL_PLACEHOLDERS
    no_proxy = "127.0.0.1"
    if inherited_no_proxy := os.environ.get("no_proxy") or os.environ.get("NO_PROXY"):
        no_proxy += f",{inherited_no_proxy}"
    return (
        model_placeholders
        | inherited
        | {
            placeholders.MADE_UP_NAMES_VARIABLE: " ".join(
                model_placeholders.keys() - inherited.keys()
            ),
            "PYTHONHASHSEED": "0",
            "PYTHONUTF8": "1",
            "PYTHONUNBUFFERED": "1",
            "NO_PROXY": no_proxy,
            "no_proxy": no_proxy,
            # macOS otherwise aborts a forked process at its first use of a system framework.
            "OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES",
        }
    )


class _WorkerProcess:
    """A _WorkerProcess is the host's handle on one worker process.

    The process starts every job as it arrives, so the caller decides how many run at once.
    """

    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        self._python = command[0]
        # The worker gets its own session, so that Ctrl-C reaches only the host, which stops it.
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environment,
            start_new_session=True,
        )
        # This event is set once the worker is ready, or has failed.
        self.has_started = threading.Event()
        self.output = channel.TruncatedOutput()
        self._ready: wire.Ready | None = None
        self._failure = ""
        self._source_times: dict[str, float | None] = {}
        self._pending: dict[int, tuple[JobReply, Future[JobReply]]] = {}
        self._lock = threading.Lock()
        self._output_reader = threading.Thread(target=self._read_output, daemon=True)
        self._output_reader.start()
        threading.Thread(target=self._read_events, daemon=True).start()
        self._import_timer = threading.Timer(_IMPORT_TIMEOUT_SECONDS, self.process.kill)
        self._import_timer.daemon = True
        self._import_timer.start()

    @property
    def is_usable(self) -> bool:
        """Check that the worker has not ended, and that no file that it preloaded has changed."""
        return not self._failure and self._source_times == _modification_times(self._source_times)

    def submit(self, job: wire.Job) -> Future[JobReply]:
        future: Future[JobReply] = Future()
        with self._lock:
            if self._failure:
                future.set_result(JobReply(job=job, ready=self._ready, failure=self._failure))
                return future
            self._pending[job["id"]] = JobReply(job=job), future
        assert self.process.stdin is not None
        # If the worker is gone, the thread that reads its events fails the job and says why.
        with contextlib.suppress(OSError, ValueError):
            self.process.stdin.write(channel.encode_line(job))
            self.process.stdin.flush()
        return future

    def stop(self) -> None:
        self.process.terminate()

    def wait(self) -> None:
        try:
            self.process.wait(_STOP_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        assert self.process.stdin is not None
        with contextlib.suppress(OSError):
            self.process.stdin.close()

    def _read_output(self) -> None:
        """Collect the worker's stderr until it closes."""
        assert self.process.stderr is not None
        with self.process.stderr as stream:
            while data := os.read(stream.fileno(), 1 << 16):
                self.output.add(data)

    def _read_events(self) -> None:
        """Handle the worker's events until its stdout closes, and then fail any unfinished jobs."""
        assert self.process.stdout is not None
        problem = ""
        try:
            with self.process.stdout as stream:
                for line in stream:
                    if line.endswith(b"\n"):
                        self._receive(*decode_event(line))
        except (ValueError, KeyError, TypeError) as error:
            problem = f"it broke the protocol ({error}); "
            self.stop()
        self._fail_pending_jobs(problem)

    def _receive(self, job_id: int, event: wire.Event) -> None:
        """Note that the worker is ready, or add an event to its job's reply.

        A job's `Exited` event completes its future.
        """
        if isinstance(event, wire.Ready):
            self._ready, self._source_times = event, _modification_times(event.sources)
            self._import_timer.cancel()
            self.has_started.set()
            return
        reply, future = self._pending[job_id]
        reply.events.append(event)
        if isinstance(event, wire.Exited):
            reply.add_events_from_file()
            del self._pending[job_id]
            reply.ready = self._ready
            future.set_result(reply)

    def _fail_pending_jobs(self, problem: str) -> None:
        """Wait for the process to end, and fail every unfinished job with the reason."""
        code = self.process.wait()
        self._import_timer.cancel()
        self._output_reader.join(1)
        output_lines = str(self.output).strip().splitlines()
        reason = output_lines[-1] if output_lines else f"exit code {code}"
        outcome = "stopped" if self._ready else f"could not start with {self._python}"
        with self._lock:
            self._failure = f"the worker {outcome}: {problem}{reason}"
        for reply, future in self._pending.values():
            reply.ready, reply.failure = self._ready, self._failure
            future.set_result(reply)
        self.has_started.set()


class _ProcessPerJob:
    """A _ProcessPerJob stands in for a worker where there is no fork.

    Each job starts a new process, and so pays for importing the SDK.
    """

    is_usable = True

    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        self._start = partial(_WorkerProcess, command, environment)
        self._threads = ThreadPoolExecutor(64)
        self._running: set[_WorkerProcess] = set()
        self._lock = threading.Lock()

    def submit(self, job: wire.Job) -> Future[JobReply]:
        worker = self._start()
        with self._lock:
            self._running.add(worker)
        return self._threads.submit(self._run_to_completion, worker, job)

    def stop(self) -> None:
        with self._lock:
            for worker in self._running:
                _kill_tree(worker.process)

    def wait(self) -> None:
        self._threads.shutdown()

    def _run_to_completion(self, worker: _WorkerProcess, job: wire.Job) -> JobReply:
        """Run one job in `worker`, enforce the job's timeout, and return the reply.

        The worker's whole process tree is killed afterwards.
        """
        pending = worker.submit(job)
        worker.has_started.wait()
        timed_out = False
        try:
            worker.process.wait(job["timeout"])
        except subprocess.TimeoutExpired:
            timed_out = True
        if job["work"]["kind"] == "program" and not timed_out:
            _wait_for_group(worker.process)
        _kill_tree(worker.process)
        worker.wait()
        with self._lock:
            self._running.remove(worker)
        reply = pending.result()
        if reply.ready:
            code = worker.process.returncode
            reply.events.append(wire.Exited(code, timed_out, str(worker.output)))
            reply.failure = ""
            reply.add_events_from_file()
        return reply


def _modification_times(files: Iterable[str]) -> dict[str, float | None]:
    """Return each file's modification time, or None for a file that does not exist."""
    return {file: os.path.getmtime(file) if os.path.exists(file) else None for file in files}


def _wait_for_group(process: subprocess.Popen[bytes]) -> None:
    """Give the processes that a program has left running some time to end."""
    deadline = time.monotonic() + wire.GRACE_SECONDS
    # Windows has no process groups.
    with contextlib.suppress(OSError, AttributeError):
        while time.monotonic() < deadline:
            os.killpg(process.pid, 0)
            time.sleep(0.01)


def _kill_tree(process: subprocess.Popen[bytes]) -> None:
    """Kill a process and its process group, or on Windows its descendants."""
    with contextlib.suppress(OSError):
        if hasattr(os, "killpg"):
            os.killpg(process.pid, 9)
        else:
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)


def decode_event(line: bytes) -> tuple[int, wire.Event]:
    """Parse one line from a worker, and return the job's id and the event.

    Raise ValueError for a malformed line or another protocol version, and KeyError for an unknown
    event.
    """
    match json.loads(line):
        case [0, "Ready", {"protocol": wire.PROTOCOL} as fields]:
            # `Ready` skips validation, as the main thread may still be importing pydantic.
            return 0, wire.Ready(**fields)
        case [int(job_id), str(name), dict(fields)] if name != "Ready":
            return job_id, _event_validator(name).validate_python(fields)
    raise ValueError(f"a line is not an event of protocol version {wire.PROTOCOL}")


@cache
def _event_validator(name: str) -> Any:
    """Return the pydantic validator for the event class of this name, or raise KeyError."""
    from pydantic import TypeAdapter

    return TypeAdapter({kind.__name__: kind for kind in wire.Event.__subclasses__()}[name])
