"""One run on one side, from an empty folder to its last event. The process ends with it."""

import atexit
import os
import time
import traceback
from typing import NoReturn

from semantic_kernel.functions import KernelArguments

from . import (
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


def execute(job: wire.Job, channel: wire.Channel) -> NoReturn:
    code = 0
    try:
        outcome = _run(job, channel)
        channel.send("finished", **outcome, shadowed=shadowing.find(job), sources=bytecode.sources)
    except SystemExit as request:
        channel.send("finished", status="crashed", error=describe_error(request))
    except BaseException:
        channel.send("broken", message=values.text(traceback.format_exc()))
        code = 1
    os._exit(code)


def _run(job: wire.Job, channel: wire.Channel) -> drivers.Outcome:
    atexit._clear()
    values.hide(wire.aliases(job))
    model.point_at(job["model"]["url"])
    started = time.perf_counter()
    try:
        loop = surroundings.enter(job)
        usercode.open_paths(job["pythonpath"])
        tracer = Tracer(channel, job)
        store = memory.seed(job["memory"], loop) if job["memory"] else None
        tracer.activate()
        kernel = kernels.build(job, store, loop)
        describing = job["program"]["kind"] == "describe"
        drive = contracts.describe if describing else drivers.load(job["program"], loop)
        observe = usercode.load(job["observe"]) if job["observe"] else None
    except (Exception, SystemExit) as error:
        return _failure("load", error)
    channel.send("loaded", seconds=time.perf_counter() - started, packages=usercode.slow_packages())

    arguments = KernelArguments()
    arguments.update(job["arguments"])
    started = time.perf_counter()
    outcome = drive(kernel, arguments)
    outcome["seconds"] = time.perf_counter() - started

    try:
        return outcome | {"effects": effects.collect(job, store, observe, loop)}
    except Exception as error:
        return _failure("observe", error)


def _failure(stage: str, error: BaseException) -> drivers.Outcome:
    return {"status": "failed", "stage": stage, "error": describe_error(error, outermost=True)}
