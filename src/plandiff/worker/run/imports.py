"""The installed modules that a run has to import, and what each costs it."""

import time
from typing import Any

from ..ownership import is_the_users
from ..tracing.patching import Function, around

# The outermost ones, in order.
seconds: dict[str, float] = {}

_depth = 0


def watch() -> None:
    around("importlib.machinery:SourceFileLoader.exec_module", _execute)


def _execute(execute: Function, loader: Any, module: Any) -> None:
    global _depth
    if _depth or is_the_users(loader.path):
        execute(loader, module)
        return
    started, _depth = time.monotonic(), 1
    try:
        execute(loader, module)
    finally:
        _depth = 0
    seconds[loader.name] = time.monotonic() - started
