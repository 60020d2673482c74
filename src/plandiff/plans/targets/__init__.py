"""The runtimes that a plan can move to. Each is one module with a `TARGET`."""

from functools import cache
from importlib import import_module

from plandiff.plans.targets._target import Target


@cache
def target_named(name: str) -> Target:
    target: Target = import_module(f"{__name__}.{name.replace('-', '_')}").TARGET
    return target
