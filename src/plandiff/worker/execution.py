"""One run on one side, from an empty folder to its last event. The process ends with it."""

import atexit
import os
import time
import traceback
from typing import NoReturn

from semantic_kernel.functions import KernelArguments

from . import (
    blind_spots,
    bytecode,
    contracts,
    drivers,
    effects,
    kernels,
    memory,
    model,
    shadowing,
    surroundings,
    usercode,
    values,
    wire,
)
from .failures import describe_error
from .tracer import Tracer

# Of a run's `timeout`, the share that may pass while its background work is waited for.
_PATIENCE = 0.8


def execute(job: wire.Job, channel: wire.Channel) -> NoReturn:
    try:
        _run(job, channel)
    except BaseException:
        channel.send("broken", message=values.text(traceback.format_exc()))
    os._exit(1)


def _run(job: wire.Job, channel: wire.Channel) -> NoReturn:
    def end(outcome: drivers.Outcome) -> NoReturn:
        channel.send("finished", **outcome, shadowed=shadowing.find(job), sources=bytecode.sources)
        os._exit(0)

    def wind_down(outcome: drivers.Outcome) -> NoReturn:
        outcome["seconds"] = time.monotonic() - loaded
        latest = started + _PATIENCE * job["timeout"]
        try:
            outcome["effects"] = effects.collect(job, store, observe, loop, latest)
        except (Exception, SystemExit) as error:
            end(_failure("observe", error))
        end(outcome)

    atexit._clear()
    values.current.aliases = wire.aliases(job)
    model.point_at(job["model"]["url"])
    started = time.monotonic()
    try:
        loop = surroundings.enter(job)
        blind_spots.watch(job, channel)
        usercode.open_paths(job["pythonpath"])
        tracer = Tracer(channel, job)
        store = memory.seed(job["memory"], loop) if job["memory"] else None
        tracer.activate()
        kernel = kernels.build(job, store, loop)
        describing = job["program"]["kind"] == "describe"
        drive = contracts.describe if describing else drivers.load(job["program"], loop)
        observe = usercode.load(job["observe"]) if job["observe"] else None
    except (Exception, SystemExit) as error:
        end(_failure("load", error))
    loaded = time.monotonic()
    channel.send("loaded", seconds=loaded - started, packages=usercode.slow_packages())

    tracer.stop = wind_down
    arguments = KernelArguments()
    arguments.update(job["arguments"])
    try:
        outcome = drive(kernel, arguments)
    except SystemExit as request:
        outcome = {"status": "crashed", "error": describe_error(request)}
    wind_down(outcome)


def _failure(stage: str, error: BaseException) -> drivers.Outcome:
    return {"status": "failed", "stage": stage, "error": describe_error(error, outermost=True)}
