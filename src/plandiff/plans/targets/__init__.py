"""The runtimes that a plan can move to. Each is one module with a `TARGET`."""

import os
import re
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from plandiff.plans.targets._target import Target

DEFAULT = "kernel"
_FILES = sorted(os.listdir(__path__[0]), key=lambda file: (file == f"{DEFAULT}.py", file))
TARGETS = tuple(
    f.removesuffix(".py").replace("_", "-")
    for f in _FILES[::-1]
    if re.fullmatch(r"[a-z]\w*\.py", f)
)


@cache
def target_named(name: str) -> "Target":
    target: Target = import_module(f"{__name__}.{name.replace('-', '_')}").TARGET
    return target
