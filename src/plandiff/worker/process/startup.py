"""Taking over the wire, importing the SDK once, and saying that the worker is ready."""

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
    parser = argparse.ArgumentParser()
    parser.add_argument("side")
    parser.add_argument("preload", nargs="*")
    parser.add_argument("--scratch", required=True, help="removed when the worker ends")
    parser.add_argument("--once", action="store_true", help="run one job, without a fork")
    options = parser.parse_args(argv)
    jobs, events = _take_wire()
    faulthandler.enable()
    sys.path += ownership.TOOLS
    os.makedirs(options.scratch, exist_ok=True)

    # Full collections would slow the import. With none at all, its garbage would double the
    # worker's size, and a fork costs in proportion to that.
    usual = gc.get_threshold()
    gc.set_threshold(*usual[:2], 1_000_000)
    from ..run import execution
    from . import warming

    warming.prepare(options.side)
    bytecode.keep_in(os.path.join(options.scratch, "bytecode"))
    preloaded = _preload(options.preload)
    # Keeps a run's collections away from the SDK's objects, and their pages shared.
    gc.freeze()
    gc.set_threshold(*usual)

    Channel(events).send(wire.Ready(wire.PROTOCOL, release(), platform.python_version(), preloaded))
    if options.once:
        job = json.loads(os.fdopen(jobs, "rb").readline())
        execution.execute(job, Channel(events, job["id"]))
    else:
        from .supervisor import Supervisor

        Supervisor(jobs, events, options.scratch).serve()


def _preload(names: list[str]) -> list[str]:
    """Import them, and list the files among them that are the user's own, and so may be edited."""
    before = set(sys.modules)
    for name in names:
        try:
            importlib.import_module(name, __package__)
        except ModuleNotFoundError as error:
            sys.exit(
                f"{error}, so `{name}` cannot be preloaded. `preload` in the settings takes "
                "packages that both sides have installed, and not modules from `pythonpath`"
            )
    files = [getattr(sys.modules[name], "__file__", None) for name in sys.modules.keys() - before]
    installed = (sys.prefix, sys.base_prefix, ownership.WORKER, *ownership.TOOLS)
    return [f for f in files if isinstance(f, str) and not f.startswith(installed)]


def _take_wire() -> tuple[int, int]:
    """Move the wire off stdin and stdout, where a plugin's `input` or `print` would reach it."""
    jobs, events = os.dup(0), os.dup(1)
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    os.dup2(2, 1)
    return jobs, events
