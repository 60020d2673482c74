"""The installed modules that a run had to import, and that a worker could import ahead of it.

That is safe for one whose import neither depended on the run, nor did anything to it.
"""

import logging
import os
import random
import sys
import threading
import time
from typing import Any

from .. import wire
from ..ownership import SDK_PACKAGES, is_the_users
from ..tracing import blind_spots
from ..tracing.patching import Function, around
from . import bytecode, isolation

# What each one cost, in the order of their imports. Those that another imports are left out.
seconds: dict[str, float] = {}

# That of the run which this process is.
job: wire.Job | None = None

_WORKERS_ENVIRONMENT = dict(os.environ)
_watch: "_Watch | None" = None


class _Watch:
    def __init__(self, job: wire.Job) -> None:
        references = [plugin["use"] for plugin in job["plugins"].values()]
        references += filter(None, [job["kernel"], job["observe"]])
        references += [job["work"]["flow"]] if job["work"]["kind"] == "flow" else []
        references += [job["work"]["entry"]] if job["work"]["kind"] == "program" else []
        # The user's own package loads afresh, even where it is installed.
        self._own = {reference["location"].partition(".")[0] for reference in references}
        self._is_importing = False
        # A later module may import this one, so none is safe after one that was not.
        self._is_spoilt = job["clock"] is not None

    def execute(self, original: Function, loader: Any, module: Any) -> None:
        package = loader.name.partition(".")[0]
        is_own = package in self._own and package not in SDK_PACKAGES
        if self._is_importing or is_own:
            self._is_spoilt |= self._is_importing and is_own
            original(loader, module)
            return
        started, self._is_importing = time.monotonic(), True
        try:
            if package in SDK_PACKAGES or self._is_spoilt:
                original(loader, module)
            else:
                self._watching(lambda: original(loader, module))
        finally:
            self._is_importing = False
        if package in SDK_PACKAGES or not self._is_spoilt:
            seconds[loader.name] = time.monotonic() - started

    def _watching(self, work: Function) -> None:
        environ: Any = type(os.environ)
        read, where = environ.__getitem__, os.getcwd

        def reading(variables: Any, name: str) -> Any:
            self._is_spoilt |= _WORKERS_ENVIRONMENT.get(name) != (value := read(variables, name))
            return value

        def asking() -> str:
            self._is_spoilt = True
            return where()

        before = _state()
        environ.__getitem__, os.getcwd = reading, asking
        try:
            work()
        finally:
            environ.__getitem__, os.getcwd = read, where
        self._is_spoilt |= _state() != before


def _state() -> object:
    return (
        (dict(os.environ), [*sys.path], [*logging.root.handlers], threading.active_count()),
        (random.getstate(), isolation.uuids.getstate(), len(bytecode.sources), blind_spots.touches),
    )


def install() -> None:
    def execute(original: Function, loader: Any, module: Any) -> None:
        global _watch
        # Made late, since most runs import only the user's own files.
        if job and not is_the_users(loader.path):
            _watch = _watch or _Watch(job)
            _watch.execute(original, loader, module)
        else:
            original(loader, module)

    around("importlib.machinery:SourceFileLoader.exec_module", execute)
