"""Worker processes, and the host's end of the wire."""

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

_ENTRY = Path(channel.__file__).with_name("__main__.py")
_STOP_SECONDS = 5
_IMPORT_SECONDS = 300


@dataclass
class Reply:
    """All that a worker said of one job. `failure` is set if the worker itself gave out."""

    events: list[wire.Event] = field(default_factory=list)
    job: wire.Job | None = None
    ready: wire.Ready | None = None
    failure: str = ""

    def add_kept_events(self) -> None:
        """A program's are in a file. Its last line may have been cut short."""
        if self.job and self.job["work"]["kind"] == "program":
            try:
                lines = Path(wire.beside(self.job, "events")).read_bytes().split(b"\n")[:-1]
                self.events[:0] = [decode(line)[1] for line in lines]
            except (OSError, ValueError, KeyError) as error:
                self.failure = f"the program's trace was lost or overwritten ({error})"


class Worker(Protocol):
    @property
    def is_usable(self) -> bool: ...

    def submit(self, job: wire.Job) -> Future[Reply]: ...

    def stop(self) -> None: ...

    def wait(self) -> None: ...


def start_worker(
    python: Path, side: str, preload: Sequence[str], scratch: Path, tools: Path | None = None
) -> Worker:
    # -I would do for isolation, but it also ignores PYTHONHASHSEED. So -s, and a clean environment.
    command = [str(python), "-s", str(_ENTRY), f"--scratch={scratch}", side, *preload]
    environment = worker_environment() | ({ownership.TOOLS_VARIABLE: str(tools)} if tools else {})
    if hasattr(os, "fork") and not os.environ.get("PLANDIFF_NO_FORK"):
        return _Process(command, environment)
    return _ProcessPerJob([*command, "--once"], environment)


def worker_environment() -> dict[str, str]:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("PYTHON", "OPENAI_", "PLANDIFF_", "VIRTUAL_ENV"))
        and not secrets.is_secret(name, value)
    }
    made_up = placeholders.MODEL_PLACEHOLDERS
    direct = ",".join(
        filter(None, ["127.0.0.1", os.environ.get("no_proxy") or os.environ.get("NO_PROXY")])
    )
    return (
        made_up
        | inherited
        | {
            placeholders.MADE_UP: " ".join(made_up.keys() - inherited.keys()),
            "PYTHONHASHSEED": "0",
            "PYTHONUTF8": "1",
            "PYTHONUNBUFFERED": "1",
            "NO_PROXY": direct,
            "no_proxy": direct,
            # macOS otherwise aborts a forked process at its first use of a system framework.
            "OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES",
        }
    )


class _Process:
    """One worker process. It runs every job at once, so the caller decides how many to send."""

    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        # In a session of its own, so that Ctrl-C reaches only the host, which then stops it.
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environment,
            start_new_session=True,
        )
        self.has_started = threading.Event()
        self.output = channel.Output()
        self._ready: wire.Ready | None = None
        self._failure = ""
        self._sources: dict[str, float | None] = {}
        self._pending: dict[int, tuple[Reply, Future[Reply]]] = {}
        self._lock = threading.Lock()
        self._output_reader = threading.Thread(target=self._read_output, daemon=True)
        self._output_reader.start()
        threading.Thread(target=self._read_events, daemon=True).start()
        self._import_limit = threading.Timer(_IMPORT_SECONDS, self.process.kill)
        self._import_limit.daemon = True
        self._import_limit.start()

    @property
    def is_usable(self) -> bool:
        """Not once it has ended, nor once a file that it preloaded has been saved again."""
        return not self._failure and self._sources == _versions(self._sources)

    def submit(self, job: wire.Job) -> Future[Reply]:
        future: Future[Reply] = Future()
        with self._lock:
            if self._failure:
                future.set_result(Reply(job=job, ready=self._ready, failure=self._failure))
                return future
            self._pending[job["id"]] = Reply(job=job), future
        assert self.process.stdin is not None
        # If the worker is gone, the reader says why.
        with contextlib.suppress(OSError, ValueError):
            self.process.stdin.write(channel.encode(job))
            self.process.stdin.flush()
        return future

    def stop(self) -> None:
        self.process.terminate()

    def wait(self) -> None:
        try:
            self.process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        assert self.process.stdin is not None
        with contextlib.suppress(OSError):
            self.process.stdin.close()

    def _read_output(self) -> None:
        assert self.process.stderr is not None
        with self.process.stderr as stream:
            while data := os.read(stream.fileno(), 1 << 16):
                self.output.add(data)

    def _read_events(self) -> None:
        assert self.process.stdout is not None
        problem = ""
        try:
            with self.process.stdout as stream:
                for line in stream:
                    if line.endswith(b"\n"):
                        self._receive(*decode(line))
        except (ValueError, KeyError, TypeError) as error:
            problem = f"it broke the protocol ({error}); "
            self.stop()
        self._give_up(problem)

    def _receive(self, job: int, event: wire.Event) -> None:
        if isinstance(event, wire.Ready):
            self._ready, self._sources = event, _versions(event.sources)
            self._import_limit.cancel()
            self.has_started.set()
            return
        reply, future = self._pending[job]
        reply.events.append(event)
        if isinstance(event, wire.Exited):
            reply.add_kept_events()
            del self._pending[job]
            reply.ready = self._ready
            future.set_result(reply)

    def _give_up(self, problem: str) -> None:
        code = self.process.wait()
        self._import_limit.cancel()
        self._output_reader.join(1)
        last_words = "".join(str(self.output).strip().splitlines()[-1:]) or f"exit code {code}"
        what = "stopped" if self._ready else f"could not start with {self.process.args[0]!s}"  # type: ignore[index]
        with self._lock:
            self._failure = f"the worker {what}: {problem}{last_words}"
        for reply, future in self._pending.values():
            reply.ready, reply.failure = self._ready, self._failure
            future.set_result(reply)
        self.has_started.set()


class _ProcessPerJob:
    """Where there is no fork, each job pays for a process and an import of its own."""

    is_usable = True

    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        self._start = partial(_Process, command, environment)
        self._threads = ThreadPoolExecutor(64)
        self._running: set[_Process] = set()
        self._lock = threading.Lock()

    def submit(self, job: wire.Job) -> Future[Reply]:
        worker = self._start()
        with self._lock:
            self._running.add(worker)
        return self._threads.submit(self._see_through, worker, job)

    def stop(self) -> None:
        with self._lock:
            for worker in self._running:
                _kill_tree(worker.process)

    def wait(self) -> None:
        self._threads.shutdown()

    def _see_through(self, worker: _Process, job: wire.Job) -> Reply:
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
            reply.add_kept_events()
        return reply


def _versions(files: Iterable[str]) -> dict[str, float | None]:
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
    with contextlib.suppress(OSError):
        if hasattr(os, "killpg"):
            os.killpg(process.pid, 9)
        else:
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)


def decode(line: bytes) -> tuple[int, wire.Event]:
    """The job's id and the event. Raises ValueError or KeyError."""
    match json.loads(line):
        case [0, "Ready", {"protocol": wire.PROTOCOL} as fields]:
            # It may come while the main thread is still importing pydantic.
            return 0, wire.Ready(**fields)
        case [int(job), str(name), dict(fields)] if name != "Ready":
            return job, _reader(name).validate_python(fields)
    raise ValueError(f"this is not version {wire.PROTOCOL}")


@cache
def _reader(name: str) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter({kind.__name__: kind for kind in wire.Event.__subclasses__()}[name])
