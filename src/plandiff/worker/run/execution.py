"""One run on one side, from an empty folder to its last event. The process ends with it."""

import asyncio
import os
import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from .. import wire
from ..channel import Channel
from ..sdk.adapter import sdk
from ..sdk.services import CONNECTOR
from ..tracing import answers, blind_spots, effects, ports, rows, tracer, values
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

# Of a run's `timeout`, the share that may pass while its background work is waited for.
_PATIENCE = 0.8


def execute(job: wire.Job, channel: Channel) -> NoReturn:
    try:
        _run(job, children.open_channel(job) if job["work"]["kind"] == "program" else channel)
    except BaseException:
        problem = f"the worker failed, which is a bug in plandiff:\n{traceback.format_exc()}"
        channel.send(wire.Finished("crashed", breakdown=values.text(problem)))
    os._exit(1)


def _run(job: wire.Job, channel: Channel) -> NoReturn:
    def report(outcome: wire.Finished) -> None:
        outcome.sources, outcome.imports = bytecode.sources, imports.seconds
        outcome.breakdown = shadowing.find(job) or outcome.breakdown
        channel.send(outcome)

    def end(outcome: wire.Finished) -> NoReturn:
        report(outcome)
        os._exit(0)

    def wind_down(outcome: wire.Finished) -> NoReturn:
        has_finalisers = bytecode.has_finalisers
        collect = partial(effects.collect, job["folder"], readers, loop, latest)
        end(_with_effects(outcome, lambda: collect(has_finalisers=has_finalisers)))

    imports.job = job
    values.current.aliases = wire.aliases(job)
    latest = time.monotonic() + _PATIENCE * job["timeout"]
    memory, stored = None, {}
    try:
        loop = isolation.enter(job)
        blind_spots.watch(job, channel, bytecode.store)
        if job["is_offline"]:
            # So that a plugin may still connect to a server of its own.
            ports.move_from_now(wire.beside(job, wire.PORTS_FOLDER))
        rows.watch(job, channel.send)
        usercode.open_paths(job["pythonpath"])
        kind = ProgramRecorder if job["work"]["kind"] == "program" else Recorder
        recorder = tracer.consumer = kind(channel, job)
        if job["memory"]:
            recorder.is_setting_up = True
            memory, contents = loop.run_until_complete(sdk().seed_memory(job["memory"]))
            stored, recorder.is_setting_up = {"memory": contents}, False
        drive = _load(job, memory, recorder, loop)
        readers = ({"observed": usercode.load(job["observe"])} if job["observe"] else {}) | stored
    except (Exception, SystemExit) as error:
        end(wire.Finished("failed", describe_error(error, outermost=True)))
    channel.send(wire.Loaded())

    recorder.stop = wind_down
    if job["note_answers"]:
        answers.watch(channel)
    try:
        outcome = drive()
    except SystemExit as request:
        outcome = wire.Finished("crashed", describe_error(request))
    if job["work"]["kind"] != "program":
        wind_down(outcome)
    outcome = _with_effects(outcome, lambda: effects.observe(job["folder"], readers, loop))
    shutdown.run_exit_functions()
    report(outcome)
    readers.clear()
    recorder.release_objects()
    shutdown.leave(job)


def _with_effects(outcome: wire.Finished, read: Callable[[], dict[str, Any]]) -> wire.Finished:
    try:
        outcome.effects = read()
    except (Exception, SystemExit) as error:
        outcome = wire.Finished("failed", describe_error(error, outermost=True))
        outcome.breakdown = f"the run's effects could not be read: {outcome.error}"
    return outcome


def _load(
    job: wire.Job, memory: Any, recorder: Recorder, loop: asyncio.AbstractEventLoop
) -> Callable[[], wire.Finished]:
    if job["work"]["kind"] == "program":
        return programs.load(job, job["work"], recorder)
    kernel = kernels.build(job, memory, loop)
    if sdk().has_model(kernel):
        # Even where the SDK has imported it already, its first use is slow.
        imports.seconds.setdefault(CONNECTOR, 0)
    return Driver(job, kernel, recorder, loop).load()
