"""The old executors. Each is a module `since_X_Y_Z` with an `EXECUTOR`, from that release on."""

from functools import cache
from importlib import import_module

from plandiff.plans.executors.executor import Executor
from plandiff.worker import eras


@cache
def executor_for(release: str) -> Executor:
    executor: Executor = import_module(f".{eras.module_for(release, __file__)}", __name__).EXECUTOR
    return executor


QUIRKS = {q.name: q for name in eras.modules(__file__) for q in executor_for(name).quirks}
