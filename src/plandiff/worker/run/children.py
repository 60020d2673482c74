"""Trace the Python processes that a program starts, both forks and fresh interpreters."""

import json
import os
import re
import shutil
import sys
from collections.abc import Callable, Sequence
from typing import Any

from .. import starting, wire
from ..channel import Channel, FileChannel
from ..sdk.successors import installed_successor
from ..tracing import (
    blind_spots,
    draws,
    lines,
    ordering,
    ports,
    sites,
    sqlite_rows,
    suites,
    tracer,
    values,
)
from ..tracing.patching import Function, around
from . import bytecode, hooks, isolation
from .recorder import LAST_CALL, ProgramRecorder

# This matches the options with which Python would not start the tracer.
_ISOLATING_OPTION = re.compile(r"-[A-Za-z]*[EIS]")


def open_channel(job: wire.Job) -> Channel:
    """Return a channel to the file of events that all of a program's processes share."""
    os.makedirs(wire.control_path(job), exist_ok=True)
    return FileChannel(wire.control_path(job, "events"), job["id"])


def hand_job_to_children(job: wire.Job) -> None:
    """Write the job to a file, and set the variables that make a child Python load that file.

    Call this before anything is audited.
    """
    assert job["work"]["kind"] == "program"
    work = {"kind": "program", "visitor": job["work"]["visitor"]}
    # The variables' values may be secrets, and a child inherits them, so the file leaves them out.
    childs_job = {**job, "work": work, "env": dict.fromkeys(job["env"]), "dotenv": {}}
    with open(wire.control_path(job, "job"), "w", encoding="utf-8") as file:
        json.dump(childs_job, file)
    os.environ.update(PYTHONDONTWRITEBYTECODE="1", PYTHONNOUSERSITE="1")
    paths = [*job["pythonpath"], os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(path for path in paths if path)
    os.environ.update(
        starting.startup_variables(sys.executable, "run.children", file.name, os.environ)
    )


def trace_process(job: wire.Job, send: Callable[[wire.Event], None]) -> None:
    """Install the hooks that trace this process's forks, waits, ports, output, tests and successor.

    In a server that is to be visited, also connect the process to the host.
    """

    def wait(original: Function, /, *args: Any) -> Any:
        """Call `os.waitpid`, and order later calls after those of the child that has ended."""
        pid, status = original(*args)
        ordering.join_calls([pid * wire.CALLS_PER_PROCESS] if pid else [])
        return pid, status

    around("os:waitpid", wait)
    blind_spots.is_process_traced = _will_be_traced
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: _set_up_child(job))
    ports.start_moving(wire.control_path(job, wire.PORTS_FOLDER))
    if job["work"]["kind"] == "program" and job["work"]["visitor"]:
        from . import serving

        serving.start(job, job["work"]["visitor"])
    sites.report_printing(wire.control_path(job, "stdout"), send)
    suites.watch(_SuiteListener(job, send))
    if successor := installed_successor():
        successor.trace_program(send)


class _SuiteListener(suites.Listener):
    """A _SuiteListener sends the host each test's outcome, and where pytest's own report lies."""

    def __init__(self, job: wire.Job, send: Callable[[wire.Event], None]) -> None:
        super().__init__(lambda name, outcome: send(wire.TestEnded(values.text(name), outcome)))
        self._job = job
        self._send = send
        self._report_start = 0

    def pytest_configure(self, config: Any) -> None:
        """Note where the report begins, and keep `tmp_path` inside the scratch folder."""
        super().pytest_configure(config)
        self._report_start = self._printed_size()
        # pytest's own choice is a numbered folder that the two sides would race for.
        if not config.option.basetemp:
            config.option.basetemp = os.path.join(self._job["folder"], "pytest-tmp")

    def pytest_unconfigure(self) -> None:
        """Tell the host which part of the output is the report."""
        self._send(wire.TestReportPrinted(self._report_start, self._printed_size()))

    def _printed_size(self) -> int:
        return sites.size_of(wire.control_path(self._job, "stdout"))


def start(job_file: str) -> None:
    """Start tracing in a freshly started child Python, before the first line of its program.

    `sitecustomize` calls this by name, with the file that `hand_job_to_children` wrote.
    """
    with open(job_file, encoding="utf-8") as file:
        job = json.load(file)
    hooks.install()
    values.current.aliases = wire.aliases(job)
    isolation.set_up_process(job)
    channel = open_channel(job)
    blind_spots.watch(job, channel, bytecode.cache_folder or job["folder"])
    sqlite_rows.watch(job, channel.send)
    tracer.consumer = ProgramRecorder(channel, job)
    ordering.join_calls([int(os.environ.get(LAST_CALL, "0"))])
    _set_up_child(job)
    trace_process(job, channel.send)
    lines.measure(job, channel.send)


def _set_up_child(job: wire.Job) -> None:
    """Give a new child its own call numbers and seed, and note that call order is uncertain."""
    assert isinstance(tracer.consumer, ProgramRecorder)
    tracer.consumer.move_to_child()
    isolation.seed_randomness(draws.seed_of_child(job["seed"], wire.control_path(job)))
    # A pipe or a queue may put the processes' calls in an order that the tracer cannot see.
    blind_spots.note("order")


def _will_be_traced(command: Sequence[str], environment: Any) -> bool:
    """Check whether a child with this command line and environment will be traced.

    An empty command stands for a fork, which always is. An `environment` of None is inherited.
    """
    if not command:
        return True
    variables = os.environ if environment is None else environment
    program = shutil.which(command[0], path=variables.get("PATH")) or ""
    folder, name = os.path.split(program)
    is_same_python = folder == os.path.dirname(sys.executable) and name.startswith("python")
    is_isolated = len(command) > 1 and _ISOLATING_OPTION.fullmatch(command[1]) is not None
    return is_same_python and not is_isolated and starting.is_enabled_in(variables)
