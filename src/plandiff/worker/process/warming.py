"""Do slow work once, before any fork, so that no run has to. None of it runs the user's code."""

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
from ..sdk.adapter import has_kernel, sdk
from ..sdk.services import CONNECTOR_MODULE
from ..sdk.successors import installed_successor
from ..tracing import tracer

# A folder is listed ahead of a run only if it has not changed for this long.
_SETTLED_SECONDS = 2
# These are the modules that the worker has tried to import ahead of a run.
_tried_modules: set[str] = set()


def warm_up(side: str) -> None:
    """Install the hooks, import the SDK, and fill the SDK's caches."""
    hooks.install(import_sdk=sdk().new_kernel if has_kernel() else _import_successor)
    imports.install()
    if not has_kernel():
        return
    # The rehearsal comes last, since patching a class empties the interpreter's caches for it.
    asyncio.run(_rehearse(side))
    sdk().made_up_names.clear()


def _import_successor() -> None:
    """Import the framework that is installed in the SDK's place."""
    if successor := installed_successor():
        successor.warm_up()


def import_ahead(job: wire.Job) -> bool:
    """Import the modules that runs like this job have needed; return whether any was new.

    If the model's connector is among the new modules, also rehearse a prompt.
    """
    modules = list(job["warm"])
    if job["model"]["expected"] and has_kernel():
        modules.append(CONNECTOR_MODULE)
    new_modules = [name for name in modules if name not in _tried_modules]
    if not new_modules:
        return False
    _tried_modules.update(new_modules)
    # An import here must not read the user's folder, so it gets a bare one, as it did in the run.
    os.chdir(os.path.dirname(job["folder"]))
    for name in new_modules:
        # If a module cannot be imported, the run itself will report that.
        with contextlib.suppress(Exception):
            import_module(name)
    if CONNECTOR_MODULE in new_modules:
        with contextlib.suppress(Exception):
            asyncio.run(_rehearse_a_prompt(job))
    gc.freeze()
    return True


def prepare_forks(like: wire.Job) -> None:
    """Do what saves time in runs that resemble the job `like`, and changes no other run."""
    isolation.seed_numpy(like["seed"])
    _cache_folder_listings(like)


def _cache_folder_listings(job: wire.Job) -> None:
    """Fill the import system's listings of the job's folders, which may hold thousands of cases.

    Python lists a folder again when its time of change has moved. On a coarse clock it may not move
    for a second change, so a folder that has only just changed is left to the run.
    """
    references = [plugin["use"] for plugin in job["plugins"].values()]
    files = [reference["location"] for reference in references if reference["kind"] == "file"]
    for folder in {*job["pythonpath"], *map(os.path.dirname, files)}:
        sys.path_importer_cache.pop(folder, None)
        if os.path.isdir(folder) and os.path.getmtime(folder) < time.time() - _SETTLED_SECONDS:
            PathFinder.find_spec("__main__", [folder])


async def _rehearse(side: str) -> None:
    """Make a first call, and on the old side run a first plan, to fill the SDK's caches."""

    def echo(input: str) -> str:
        return input

    kernel = sdk().new_kernel()
    step = f'<function.Echo{sdk().separator}echo ending="$input"/>'
    (function,) = sdk().add_plugin(kernel, "Echo", {"echo": sdk().decorate(echo)})
    await sdk().call(kernel, function, sdk().arguments({"input": "a"}))
    if side == "old":
        work = wire.PlanWork(
            kind="plan",
            planner="sequential",
            text=f"<plan>{step}</plan>",
            goal="a",
            allow_missing_functions=False,
        )
        # If the SDK lacks the planner, the run itself will report that.
        with contextlib.suppress(ImportError):
            parse, run = sdk().planner(work)
            await run(parse(kernel), kernel, sdk().arguments({"input": "a"}))


async def _rehearse_a_prompt(job: wire.Job) -> None:
    """Send a first prompt, so that the client builds its reply models and imports its transport."""
    consumer = tracer.consumer = isolation.IsolatingConsumer()
    consumer.model_url = urljoin(job["model"]["url"], f"/{wire.WARM_UP_TOKEN}/v1")
    kernel = sdk().new_kernel()
    sdk().add_service(kernel, job["model"]["name"])
    prompt = sdk().add_prompt(kernel, "{{$input}}")
    str(await sdk().call(kernel, prompt, sdk().arguments({"input": "a"})))
    sdk().made_up_names.clear()
