"""This package has the targets: the runtimes that a plan can be translated for.

Each module whose name does not start with an underscore defines one `TARGET`.
"""

import os
import re
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from plandiff.plans.targets._target import Target

DEFAULT = "kernel"


def _list_targets() -> tuple[str, ...]:
    """Return the targets' names without importing them: the default, then the rest from Z to A."""
    files = [file for file in os.listdir(__path__[0]) if re.fullmatch(r"[a-z]\w*\.py", file)]
    files.sort(key=lambda file: (file == f"{DEFAULT}.py", file), reverse=True)
    return tuple(file.removesuffix(".py").replace("_", "-") for file in files)


TARGETS = _list_targets()


@cache
def target_named(name: str) -> "Target":
    """Import the module for one of the names in `TARGETS`, and return its `TARGET`."""
    target: Target = import_module(f"{__name__}.{name.replace('-', '_')}").TARGET
    return target
