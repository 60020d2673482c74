"""Keep one command's workers running, and decide which modules they import ahead of the runs.

`Pool` builds each environment that the cases use, and starts workers in it. `WarmImports` learns
from finished runs which imports are worth doing once, in the worker, instead of in every run.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Self

from plandiff import temporary
from plandiff.cases.project import SIDES, Project, Side
from plandiff.environments import interpreters
from plandiff.environments.interpreters import Recipe
from plandiff.environments.tools import tools_for
from plandiff.runtime.workers import Worker, start_worker
from plandiff.worker.ownership import SDK_PACKAGES, top_package

if TYPE_CHECKING:
    from plandiff.plans.targets._target import Target

# The time that runs must have spent importing packages before those get a worker of their own.
# It is about half of what a new worker costs.
_NEW_WORKER_THRESHOLD_SECONDS = 1.0
_MAX_EXTRA_WORKERS = 8


@dataclass(frozen=True)
class EnvironmentOptions:
    """`EnvironmentOptions` holds the flags that pick the Python, SDKs and old commit."""

    python: str | None = None
    sdk: dict[Side, str | None] = field(default_factory=dict)
    old_ref: str | None = None


@dataclass(frozen=True)
class WorkerSpec:
    """A `WorkerSpec` gives a worker's environment, its side, and the modules that it preloads."""

    recipe: Recipe
    side: Side
    preload: tuple[str, ...]
    # Whether the worker needs the packages that drive a notebook or a web app.
    has_tools: bool = False

    def for_style(self, style: str) -> "WorkerSpec":
        """Return this spec with the driver for a notebook or a web app preloaded too.

        For any other style of program, return the spec unchanged.
        """
        driver = {"notebook": "..notebooks", "web": "..run.web"}.get(style)
        if driver is None:
            return self
        return replace(self, preload=(*self.preload, driver), has_tools=True)


class Pool:
    """A Pool starts workers on demand, shares them between runs, and stops them on exit."""

    def __init__(self, choices: EnvironmentOptions, on_progress: Callable[[str], None]) -> None:
        self.environment_options = choices
        self.on_progress = on_progress
        # No number is reused, since an abandoned job may still be running, or have left a folder.
        self.job_numbers = itertools.count(1)
        self._cleanup = ExitStack()
        self._scratch = self._cleanup.enter_context(temporary.folder())
        self._specs: dict[tuple[Project, Side], WorkerSpec] = {}
        self._pythons: dict[Recipe, Path] = {}
        self._workers: dict[object, tuple[Worker, Path]] = {}
        self._worker_numbers = itertools.count()
        self._running: list[Worker] = []
        self._in_use: set[Worker] = set()
        self._repaired: dict[Recipe, bool] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, error_type: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        with self._cleanup:
            self._in_use.clear()
            self.stop_idle()

    def stop_idle(self) -> None:
        """Stop the workers that nothing has asked for since the last call, as after an edit."""
        idle = [worker for worker in self._running if worker not in self._in_use]
        for worker in idle:
            worker.stop()
        for worker in idle:
            worker.wait()
            self._running.remove(worker)
        self._workers = {
            key: (worker, folder)
            for key, (worker, folder) in self._workers.items()
            if worker not in idle
        }
        self._in_use.clear()

    def worker_spec(
        self, project: Project, side: Side, target: "Target | None" = None
    ) -> WorkerSpec:
        """Return the spec of the worker for one side of a project.

        On the modern side, a target chooses the environment and adds modules to preload.
        """
        if target and side == "modern":
            base_spec = self.worker_spec(project, side)
            recipe = replace(base_spec.recipe, name=target.environment)
            return WorkerSpec(recipe, side, (*base_spec.preload, *target.preload))
        if (project, side) not in self._specs:
            sdk = self.environment_options.sdk.get(side)
            recipe = interpreters.recipe_for(
                project, side, python=self.environment_options.python, sdk=sdk
            )
            self._specs[project, side] = WorkerSpec(recipe, side, project.preload)
        return self._specs[project, side]

    def warm_up(self, project: Project) -> None:
        """Start the workers whose environments are built, so that they import while cases load."""
        for spec in (self.worker_spec(project, side) for side in SIDES):
            if python := interpreters.find_ready(spec.recipe):
                self._pythons[spec.recipe] = python
                self.worker(spec)

    def prepare(self, specs: Sequence[WorkerSpec]) -> None:
        """Build the missing environments in parallel, and install the tools that the specs need."""
        recipes = dict.fromkeys(spec.recipe for spec in specs)
        # No earlier result is reused, since under --watch a requirements file may have changed.
        pythons = interpreters.prepare(list(recipes), self.on_progress)
        self._pythons.update(zip(recipes, pythons, strict=True))
        for spec in specs:
            self._tools_folder(spec)

    def worker(self, spec: WorkerSpec, packages: tuple[str, ...] = ()) -> tuple[Worker, Path]:
        """Return a usable worker, started if need be, and the parent of its runs' scratch folders.

        Each distinct tuple of `packages` gets a separate worker. The spec's environment must have
        been prepared.
        """
        # Projects whose settings come to the same environment share a worker.
        python = self._pythons[spec.recipe]
        key = python, spec.side, spec.preload, packages
        if key not in self._workers or not self._workers[key][0].is_usable:
            # The name has a fixed width, so that not even a path's length can differ.
            folder = self._scratch / f"{next(self._worker_numbers):03}"
            worker = start_worker(python, spec.side, spec.preload, folder, self._tools_folder(spec))
            self._running.append(worker)
            self._workers[key] = worker, folder
        self._in_use.add(self._workers[key][0])
        return self._workers[key]

    def _tools_folder(self, spec: WorkerSpec) -> Path | None:
        """Return the folder of the notebook and web tools, or None if the spec needs no tools."""
        return tools_for(self._pythons[spec.recipe], self.on_progress) if spec.has_tools else None

    def repair(self, spec: WorkerSpec) -> bool:
        """Check the environment of a worker that failed to start, and rebuild it if it is damaged.

        Return whether the environment is now sound, so that a retry is worthwhile. That is False
        for a user's own interpreter. Each environment is checked only once.
        """
        if spec.recipe not in self._repaired:
            python = interpreters.repair(spec.recipe, self.on_progress)
            self._repaired[spec.recipe] = python is not None
            self._pythons[spec.recipe] = python or self._pythons[spec.recipe]
        return self._repaired[spec.recipe]


class WarmImports:
    """`WarmImports` learns which modules runs keep importing, for a worker to import once.

    Any worker may import the SDK's modules. Other packages need a worker of their own, since code
    that does not import them must not find them loaded.

    In each method, `spec` identifies the kind of worker, and `code` the user's code that runs in
    it.
    """

    def __init__(self) -> None:
        self._sdk_modules: defaultdict[Hashable, dict[str, None]] = defaultdict(dict)
        self._packages: dict[Hashable, tuple[str, ...]] = {}
        self._import_seconds: defaultdict[Hashable, Counter[str]] = defaultdict(Counter)

    def sdk_modules(self, spec: Hashable) -> list[str]:
        """Return the SDK modules that earlier runs have imported in this kind of worker."""
        return list(self._sdk_modules[spec])

    def packages(self, spec: Hashable, code: Hashable) -> tuple[str, ...]:
        """Return the other modules that are worth importing ahead for this code, if any."""
        return self._packages.get((spec, code), ())

    def learn(self, spec: Hashable, code: Hashable, imports: Mapping[str, float]) -> None:
        """Note the modules that a run imported, given the seconds that it spent on each.

        The SDK's modules join the spec's `sdk_modules` at once, whatever their time. For the other
        modules, the seconds are added up over the runs. Once their total passes a threshold, those
        modules join the code's `packages`, unless there are already too many extra workers.
        """
        warm_packages, import_seconds = self.packages(spec, code), self._import_seconds[spec, code]
        for name, seconds in imports.items():
            if top_package(name) in SDK_PACKAGES:
                self._sdk_modules[spec][name] = None
            elif name not in warm_packages:
                import_seconds.update({name: seconds})
        has_room = len(set(self._packages.values())) < _MAX_EXTRA_WORKERS
        if has_room and import_seconds.total() > _NEW_WORKER_THRESHOLD_SECONDS:
            self._packages[spec, code] = (*warm_packages, *import_seconds)
            import_seconds.clear()
