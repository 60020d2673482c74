"""One run on one side, from an empty folder to its last event. The process ends with it."""

import atexit
import os
import time
import traceback
from typing import NoReturn

from semantic_kernel.functions import KernelArguments

from . import (
    contracts,
    drivers,
    effects,
    kernels,
    memory,
    model,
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
        _run(job, channel)
    except SystemExit as request:
        channel.send("finished", status="crashed", error=describe_error(request))
    except BaseException:
        channel.send("broken", message=values.text(traceback.format_exc()))
        code = 1
    os._exit(code)


def _run(job: wire.Job, channel: wire.Channel) -> None:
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
        failure = describe_error(error, outermost=True)
        channel.send("finished", status="failed", stage="load", error=failure)
        return
    channel.send("loaded", seconds=time.perf_counter() - started, packages=usercode.slow_packages())

    arguments = KernelArguments()
    arguments.update(job["arguments"])
    started = time.perf_counter()
    outcome = drive(kernel, arguments)
    outcome["seconds"] = time.perf_counter() - started

    try:
        left_behind = effects.collect(job, store, observe, loop)
    except Exception as error:
        failure = describe_error(error, outermost=True)
        channel.send("finished", status="failed", stage="observe", error=failure)
    else:
        channel.send("finished", **outcome, effects=left_behind)
