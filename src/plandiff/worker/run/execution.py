"""Carry out one run on one side, from an empty folder to its last event, and end the process."""

import asyncio
import os
import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from .. import wire
from ..channel import Channel
from ..sdk.adapter import has_kernel, release, sdk
from ..sdk.services import CONNECTOR_MODULE
from ..tracing import blind_spots, effects, lines, ports, sdk_returns, sqlite_rows, tracer, values
from ..tracing.failures import describe_error
from . import (
    bytecode,
    children,
    imports,
    isolation,
    kernels,
    programs,
    shadowing,
    shutdown,
    usercode,
)
from .drivers import Driver
from .recorder import ProgramRecorder, Recorder

# The wait for background work ends once this share of the run's `timeout` has passed.
_WAITING_SHARE = 0.8


def execute(job: wire.Job, channel: Channel) -> NoReturn:
    """Run a job, send its events, and exit. An error in the worker is reported as a crash."""
    try:
        is_program = job["work"]["kind"] == "program"
        _run(job, children.open_channel(job) if is_program else channel)
    except BaseException:
        problem = f"the worker failed, which is a bug in plandiff:\n{traceback.format_exc()}"
        channel.send(wire.Finished("crashed", breakdown=values.text(problem)))
    os._exit(1)


def _run(job: wire.Job, channel: Channel) -> NoReturn:
    """Set up the run, load the user's code, drive it, report the outcome, and exit."""

    def report(outcome: wire.Finished) -> None:
        """Send the outcome, with the files and modules that were loaded and any shadowed import."""
        outcome.sources = bytecode.loaded_files
        outcome.imports = imports.import_seconds
        outcome.breakdown = shadowing.find_wrong_import(job) or outcome.breakdown
        channel.send(outcome)

    def report_and_exit(outcome: wire.Finished) -> NoReturn:
        report(outcome)
        os._exit(0)

    def wind_down(outcome: wire.Finished) -> NoReturn:
        """Wait for background work, collect the run's effects, report the outcome, and exit."""
        has_finalisers = bytecode.has_finalisers
        collect = partial(effects.collect, job["folder"], readers, loop, wait_deadline)
        report_and_exit(_with_effects(outcome, lambda: collect(has_finalisers=has_finalisers)))

    imports.current_job = job
    values.current.aliases = wire.aliases(job)
    wait_deadline = time.monotonic() + _WAITING_SHARE * job["timeout"]
    if job["work"]["kind"] != "program" and not has_kernel():
        problem = (
            f"a plan or a flow needs a kernel, and {release()} has none. "
            "Capture the app with --program, or run this case with a --modern-sdk that has one"
        )
        report_and_exit(wire.Finished("crashed", breakdown=problem))
    memory = None
    memory_readers = {}
    try:
        loop = isolation.set_up_run(job)
        blind_spots.watch(job, channel, bytecode.cache_folder)
        if job["is_offline"]:
            # Moving the ports lets a plugin still connect to a server that it has started.
            ports.start_moving(wire.control_path(job, wire.PORTS_FOLDER))
        sqlite_rows.watch(job, channel.send)
        usercode.set_up_imports(job["pythonpath"])
        recorder_class = ProgramRecorder if job["work"]["kind"] == "program" else Recorder
        recorder = tracer.consumer = recorder_class(channel, job)
        if job["memory"]:
            recorder.is_setting_up = True
            memory, read_memory = loop.run_until_complete(sdk().seed_memory(job["memory"]))
            memory_readers["memory"] = read_memory
            recorder.is_setting_up = False
        lines.measure(job, channel.send)
        drive = _load(job, memory, recorder, loop)
        # Each reader is a function that reports on some state once the run is over.
        readers: dict[str, Callable[[], Any]] = {}
        if job["observe"]:
            readers["observed"] = usercode.load(job["observe"])
        readers.update(memory_readers)
    except (Exception, SystemExit) as error:
        report_and_exit(wire.Finished("failed", describe_error(error, outermost=True)))
    channel.send(wire.Loaded())

    recorder.stop = wind_down
    if job["note_answers"]:
        sdk_returns.watch(channel)
    try:
        outcome = drive()
    except SystemExit as exit_request:
        outcome = wire.Finished("crashed", describe_error(exit_request))
    if job["work"]["kind"] != "program":
        wind_down(outcome)
    outcome = _with_effects(outcome, lambda: effects.observe(job["folder"], readers, loop))
    shutdown.run_exit_functions()
    report(outcome)
    readers.clear()
    recorder.release_objects()
    shutdown.exit_process(job)


def _with_effects(
    outcome: wire.Finished, read_effects: Callable[[], dict[str, Any]]
) -> wire.Finished:
    """Return `outcome` with the run's effects added, or a failed outcome if reading them fails."""
    try:
        outcome.effects = read_effects()
    except (Exception, SystemExit) as error:
        outcome = wire.Finished("failed", describe_error(error, outermost=True))
        outcome.breakdown = f"the run's effects could not be read: {outcome.error}"
    return outcome


def _load(
    job: wire.Job, memory: Any, recorder: Recorder, loop: asyncio.AbstractEventLoop
) -> Callable[[], wire.Finished]:
    """Prepare the job's program, plan or flow, and return a function that runs it."""
    if job["work"]["kind"] == "program":
        return programs.load(job, job["work"], recorder)
    kernel = kernels.build(job, memory, loop)
    if sdk().has_model(kernel):
        # The connector's first use is slow even if the SDK has imported it, so have it warmed.
        imports.import_seconds.setdefault(CONNECTOR_MODULE, 0)
    return Driver(job, kernel, recorder, loop).load()
