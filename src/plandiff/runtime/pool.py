"""The warm workers of one command, one for each environment that its cases use."""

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
from plandiff.worker.ownership import SDK_PACKAGES

if TYPE_CHECKING:
    from plandiff.plans.targets._target import Target


@dataclass(frozen=True)
class Choices:
    """What the command line says about the environments."""

    python: str | None = None
    sdk: dict[Side, str | None] = field(default_factory=dict)
    old_ref: str | None = None


@dataclass(frozen=True)
class Seat:
    recipe: Recipe
    side: Side
    preload: tuple[str, ...]
    has_tools: bool = False

    def for_style(self, style: str) -> "Seat":
        """That of a program, whose driver is imported once too."""
        driver = {"notebook": "..notebooks", "web": "..run.web"}.get(style)
        return replace(self, preload=(*self.preload, driver), has_tools=True) if driver else self


class Pool:
    def __init__(self, choices: Choices, on_progress: Callable[[str], None]) -> None:
        self.choices = choices
        self.say = on_progress
        # Never used again, since an abandoned job may still be running, or have left its folder.
        self.job_numbers = itertools.count(1)
        self._cleanup = ExitStack()
        self._scratch = self._cleanup.enter_context(temporary.folder())
        self._seats: dict[tuple[Project, Side], Seat] = {}
        self._pythons: dict[Recipe, Path] = {}
        self._workers: dict[object, tuple[Worker, Path]] = {}
        self._numbers = itertools.count()
        self._running: list[Worker] = []
        self._in_use: set[Worker] = set()
        self._repaired: dict[Recipe, bool] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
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
        self._workers = {key: pair for key, pair in self._workers.items() if pair[0] not in idle}
        self._in_use.clear()

    def seat(self, project: Project, side: Side, target: "Target | None" = None) -> Seat:
        if target and side == "modern":
            usual = self.seat(project, side)
            recipe = replace(usual.recipe, name=target.environment)
            return Seat(recipe, side, (*usual.preload, *target.preload))
        if (project, side) not in self._seats:
            sdk = self.choices.sdk.get(side)
            recipe = interpreters.recipe_for(project, side, python=self.choices.python, sdk=sdk)
            self._seats[project, side] = Seat(recipe, side, project.preload)
        return self._seats[project, side]

    def warm_up(self, project: Project) -> None:
        """Start the workers whose environments are built, so that they import while we read."""
        for seat in (self.seat(project, side) for side in SIDES):
            if python := interpreters.find_ready(seat.recipe):
                self._pythons[seat.recipe] = python
                self.worker(seat)

    def prepare(self, seats: Sequence[Seat]) -> None:
        """Build, side by side, every environment that is missing."""
        wanted = dict.fromkeys(seat.recipe for seat in seats)
        # Looked up each time, since under --watch a requirements file may have changed.
        pythons = interpreters.prepare(list(wanted), self.say)
        self._pythons.update(zip(wanted, pythons, strict=True))
        for seat in seats:
            self._tools(seat)

    def worker(self, seat: Seat, packages: tuple[str, ...] = ()) -> tuple[Worker, Path]:
        """A worker that can take a job, and the folder for its runs' scratch folders."""
        # Projects whose settings come to the same environment share a worker.
        key = self._pythons[seat.recipe], seat.side, seat.preload, packages
        if key not in self._workers or not self._workers[key][0].is_usable:
            # Equally long on both sides, so that not even a path's length can differ.
            folder = self._scratch / f"{next(self._numbers):03}"
            worker = start_worker(*key[:3], folder, self._tools(seat))
            self._running.append(worker)
            self._workers[key] = worker, folder
        self._in_use.add(self._workers[key][0])
        return self._workers[key]

    def _tools(self, seat: Seat) -> Path | None:
        return tools_for(self._pythons[seat.recipe], self.say) if seat.has_tools else None

    def repair(self, seat: Seat) -> bool:
        """After a worker failed to start: whether its environment was damaged, and is now whole."""
        if seat.recipe not in self._repaired:
            python = interpreters.repair(seat.recipe, self.say)
            self._repaired[seat.recipe] = python is not None
            self._pythons[seat.recipe] = python or self._pythons[seat.recipe]
        return self._repaired[seat.recipe]


# About half of what a new worker costs.
_WORTH_A_WORKER_SECONDS = 1.0
_MOST_WORKERS = 8


class Warming:
    """Any worker may import the SDK's modules. Other packages need a worker of their own, since
    code that does not import them must not find them there."""

    def __init__(self) -> None:
        self._sdk: defaultdict[Hashable, dict[str, None]] = defaultdict(dict)
        self._packages: dict[Hashable, tuple[str, ...]] = {}
        self._spent: defaultdict[Hashable, Counter[str]] = defaultdict(Counter)

    def sdk_modules(self, seat: Hashable) -> list[str]:
        return list(self._sdk[seat])

    def packages(self, seat: Hashable, code: Hashable) -> tuple[str, ...]:
        return self._packages.get((seat, code), ())

    def learn(self, seat: Hashable, code: Hashable, imports: Mapping[str, float]) -> None:
        known, spent = self.packages(seat, code), self._spent[seat, code]
        for name, seconds in imports.items():
            if name.partition(".")[0] in SDK_PACKAGES:
                self._sdk[seat][name] = None
            elif name not in known:
                spent.update({name: seconds})
        has_room = len(set(self._packages.values())) < _MOST_WORKERS
        if has_room and spent.total() > _WORTH_A_WORKER_SECONDS:
            self._packages[seat, code] = (*known, *spent)
            spent.clear()
