"""What is done once, before any fork, so that no run has to. None of it is the user's code."""

import asyncio
import contextlib
import gc
import os
import sys
import time
from importlib import import_module
from importlib.machinery import PathFinder
from urllib.parse import urljoin

from .. import wire
from ..run import hooks, imports, isolation
from ..sdk.adapter import sdk
from ..sdk.services import CONNECTOR
from ..tracing import tracer

_SETTLED_SECONDS = 2
_tried: set[str] = set()


def prepare(side: str) -> None:
    hooks.install(then=sdk().new_kernel)
    imports.install()
    # Last, since patching a class empties the interpreter's caches for it.
    asyncio.run(_rehearse(side))
    sdk().made_up_names.clear()


def import_for(job: wire.Job) -> bool:
    """Import what runs like this one have had to. True if any of it was new."""
    wanted = [*job["warm"], *[CONNECTOR] * job["model"]["expected"]]
    if not (fresh := [name for name in wanted if name not in _tried]):
        return False
    _tried.update(fresh)
    # Empty, as the run's was. The user's folder is not to be read here.
    os.chdir(os.path.dirname(job["folder"]))
    for name in fresh:
        # A module that will not import is the run's to report.
        with contextlib.suppress(Exception):
            import_module(name)
    if CONNECTOR in fresh:
        with contextlib.suppress(Exception):
            asyncio.run(_rehearse_a_prompt(job))
    gc.freeze()
    return True


def prepare_forks(like: wire.Job) -> None:
    """Do what saves time in runs that resemble this job, and changes nothing in the others."""
    isolation.seed_numpy(like["seed"])
    _list_folders(like)


def _list_folders(job: wire.Job) -> None:
    """A run's imports list the case's folder, which may hold thousands of other cases.

    Python lists a folder again when its time of change has moved. On a coarse clock it may not
    move for a second change, so a folder that has only just changed is left to the run.
    """
    files = [p["use"]["location"] for p in job["plugins"].values() if p["use"]["kind"] == "file"]
    for folder in {*job["pythonpath"], *map(os.path.dirname, files)}:
        sys.path_importer_cache.pop(folder, None)
        if os.path.isdir(folder) and os.path.getmtime(folder) < time.time() - _SETTLED_SECONDS:
            PathFinder.find_spec("__main__", [folder])


async def _rehearse(side: str) -> None:
    """The SDK's first call and first plan fill its caches."""

    def echo(input: str) -> str:
        return input

    kernel, step = sdk().new_kernel(), f'<function.Echo{sdk().separator}echo ending="$input"/>'
    (function,) = sdk().add_plugin(kernel, "Echo", {"echo": sdk().marked(echo)})
    await sdk().call(kernel, function, sdk().arguments({"input": "a"}))
    if side == "old":
        work = wire.PlanWork(
            kind="plan",
            planner="sequential",
            text=f"<plan>{step}</plan>",
            goal="a",
            allow_missing_functions=False,
        )
        # An SDK without the planner is the run's to report.
        with contextlib.suppress(ImportError):
            parse, run = sdk().planner(work)
            await run(parse(kernel), kernel, sdk().arguments({"input": "a"}))


async def _rehearse_a_prompt(job: wire.Job) -> None:
    """The first request builds the client's models of a reply, and imports its transport."""
    shelter = tracer.consumer = isolation.Shelter()
    shelter.model_url = urljoin(job["model"]["url"], f"/{wire.REHEARSAL}/v1")
    kernel = sdk().new_kernel()
    sdk().add_service(kernel, job["model"]["name"])
    prompt = sdk().add_prompt(kernel, "{{$input}}")
    str(await sdk().call(kernel, prompt, sdk().arguments({"input": "a"})))
    sdk().made_up_names.clear()
