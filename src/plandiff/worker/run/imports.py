"""Find the installed modules that a run imported, and that a worker could import ahead of it.

A module is safe to import ahead if its import neither depended on the run nor changed anything in
the run.
"""

import logging
import os
import random
import sys
import threading
import time
from typing import Any

from .. import wire
from ..ownership import SDK_PACKAGES, is_user_code, top_package
from ..tracing import blind_spots
from ..tracing.patching import Function, around
from . import bytecode, isolation

# This maps each safe module to the seconds that its import took, in the order of importing. A
# module that is imported by another installed module is left out.
import_seconds: dict[str, float] = {}

# This is the job that this process runs. It is None in the warm worker.
current_job: wire.Job | None = None

_WORKERS_ENVIRONMENT = dict(os.environ)
_watcher: "_ImportWatcher | None" = None


class _ImportWatcher:
    """An _ImportWatcher times a run's imports of installed modules, and judges their safety."""

    def __init__(self, job: wire.Job) -> None:
        references = [plugin["use"] for plugin in job["plugins"].values()]
        if job["kernel"]:
            references.append(job["kernel"])
        if job["observe"]:
            references.append(job["observe"])
        if job["work"]["kind"] == "flow":
            references.append(job["work"]["flow"])
        if job["work"]["kind"] == "program":
            references.append(job["work"]["entry"])
        # The user's own package loads afresh, even where it is installed.
        self._users_packages = {reference["location"].partition(".")[0] for reference in references}
        self._is_importing = False
        # Once one import is unsafe, so are all later ones, since they may import that module. Under
        # a case's clock, imports are unsafe from the start.
        self._is_unsafe = job["clock"] is not None

    def exec_module(self, original: Function, loader: Any, module: Any) -> None:
        """Execute a module, and add it to `import_seconds` if it is safe to import ahead.

        The SDK's packages always are. The user's own packages and nested imports are never added.
        """
        package = top_package(loader.name)
        is_users_package = package in self._users_packages and package not in SDK_PACKAGES
        if self._is_importing or is_users_package:
            if self._is_importing and is_users_package:
                self._is_unsafe = True
            original(loader, module)
            return
        started = time.monotonic()
        self._is_importing = True
        try:
            if package in SDK_PACKAGES or self._is_unsafe:
                original(loader, module)
            else:
                self._run_and_check(lambda: original(loader, module))
        finally:
            self._is_importing = False
        if package in SDK_PACKAGES or not self._is_unsafe:
            import_seconds[loader.name] = time.monotonic() - started

    def _run_and_check(self, run_import: Function) -> None:
        """Call `run_import`, and mark imports as unsafe if it depends on the run or changes it.

        An import depends on the run if it asks for the working folder, or reads a variable whose
        value is not the worker's.
        """
        environ_class: Any = type(os.environ)
        real_getitem = environ_class.__getitem__
        real_getcwd = os.getcwd

        def watched_getitem(variables: Any, name: str) -> Any:
            value = None
            try:
                return (value := real_getitem(variables, name))
            finally:
                # A variable that the case has unset differs from the worker's too.
                if _WORKERS_ENVIRONMENT.get(name) != value:
                    self._is_unsafe = True

        def watched_getcwd() -> str:
            self._is_unsafe = True
            return real_getcwd()

        before = _snapshot_state()
        environ_class.__getitem__, os.getcwd = watched_getitem, watched_getcwd
        try:
            run_import()
        finally:
            environ_class.__getitem__, os.getcwd = real_getitem, real_getcwd
        if _snapshot_state() != before:
            self._is_unsafe = True


def _snapshot_state() -> object:
    """Return a snapshot of the process's state that a safe import must leave unchanged."""
    return (
        dict(os.environ),
        list(sys.path),
        list(logging.root.handlers),
        threading.active_count(),
        random.getstate(),
        isolation.byte_generator.getstate(),
        len(bytecode.loaded_files),
        blind_spots.side_effect_count,
    )


def install() -> None:
    """Patch the source loader so that a run's imports of installed modules are watched."""

    def exec_module(original: Function, loader: Any, module: Any) -> None:
        global _watcher
        # The watcher is made on demand, since most runs import only the user's own files.
        if current_job and not is_user_code(loader.path):
            _watcher = _watcher or _ImportWatcher(current_job)
            _watcher.exec_module(original, loader, module)
        else:
            original(loader, module)

    around("importlib.machinery:SourceFileLoader.exec_module", exec_module)
