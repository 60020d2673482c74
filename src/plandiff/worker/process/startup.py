"""Start a worker: take over the host's pipes, import the SDK once, and report readiness."""

import argparse
import faulthandler
import gc
import importlib
import json
import os
import platform
import sys

from .. import ownership, wire
from ..channel import Channel
from ..run import bytecode
from ..sdk.adapter import release


def main(argv: list[str]) -> None:
    """Warm up, send `Ready`, and serve jobs in forks. With `--once`, run one job without a fork."""
    parser = argparse.ArgumentParser()
    parser.add_argument("side")
    parser.add_argument("preload", nargs="*")
    parser.add_argument("--scratch", required=True, help="removed when the worker ends")
    parser.add_argument("--once", action="store_true", help="run one job, without a fork")
    options = parser.parse_args(argv)
    jobs, events = _take_over_pipes()
    faulthandler.enable()
    sys.path += ownership.TOOL_FOLDERS
    os.makedirs(options.scratch, exist_ok=True)

    # Full collections would slow the import. With none at all, its garbage would double the
    # worker's size, and a fork costs in proportion to that.
    usual_thresholds = gc.get_threshold()
    gc.set_threshold(*usual_thresholds[:2], 1_000_000)
    from ..run import execution
    from . import warming

    warming.warm_up(options.side)
    bytecode.install(os.path.join(options.scratch, "bytecode"))
    preloaded = _preload(options.preload)
    # Freezing keeps a run's collections away from the SDK's objects, so their pages stay shared.
    gc.freeze()
    gc.set_threshold(*usual_thresholds)

    Channel(events).send(wire.Ready(wire.PROTOCOL, release(), platform.python_version(), preloaded))
    if options.once:
        job = json.loads(os.fdopen(jobs, "rb").readline())
        execution.execute(job, Channel(events, job["id"]))
    else:
        from .supervisor import Supervisor

        Supervisor(jobs, events, options.scratch).serve()


def _preload(names: list[str]) -> list[str]:
    """Import the named modules, and return the newly loaded files that are the user's own.

    Those are the files that may be edited later. Exit with a message if a module is not found.
    """
    modules_before = set(sys.modules)
    for name in names:
        try:
            importlib.import_module(name, __package__)
        except ModuleNotFoundError as error:
            sys.exit(
                f"{error}, so `{name}` cannot be preloaded. `preload` in the settings takes "
                "packages that both sides have installed, and not modules from `pythonpath`"
            )
    files = [
        getattr(sys.modules[name], "__file__", None) for name in sys.modules.keys() - modules_before
    ]
    installed = (sys.prefix, sys.base_prefix, ownership.WORKER_FOLDER, *ownership.TOOL_FOLDERS)
    return [file for file in files if isinstance(file, str) and not file.startswith(installed)]


def _take_over_pipes() -> tuple[int, int]:
    """Move the host's pipes off stdin and stdout, and return them as (jobs, events).

    A plugin's `input` or `print` would otherwise reach the pipes. From here on, stdin is empty and
    stdout goes to stderr.
    """
    jobs, events = os.dup(0), os.dup(1)
    devnull = os.open(os.devnull, os.O_RDONLY)
    os.dup2(devnull, 0)
    os.close(devnull)
    os.dup2(2, 1)
    return jobs, events
