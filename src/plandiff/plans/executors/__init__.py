"""This package describes how each old SDK release ran a plan.

An executor is the part of the old SDK that runs a planner's plans. Each module `since_X_Y_Z` has
the `EXECUTORS` that apply from that release until the next such module.
"""

from functools import cache
from importlib import import_module

from plandiff.plans.executors import quirks
from plandiff.plans.executors.executor import Executor, Quirk
from plandiff.worker import eras

QUIRKS = {quirk.name: quirk for quirk in vars(quirks).values() if isinstance(quirk, Quirk)}


@cache
def executor_for(release: str, planner: str = "sequential") -> Executor:
    """Return the description of how this SDK release ran this planner's plans."""
    module = import_module(f".{eras.module_for(release, __file__)}", __name__)
    executors: tuple[Executor, ...] = module.EXECUTORS
    return next(executor for executor in executors if executor.planner == planner)
