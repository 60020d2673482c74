"""Build environments in the background, so that each is ready by the time it is needed."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from plandiff.environments import cache
from plandiff.environments.building import ensure_environment
from plandiff.environments.installer import open_installer
from plandiff.environments.recipes import Recipe


class BackgroundBuilds:
    """`BackgroundBuilds` builds a changing set of recipes, each of one release, in threads."""

    def __init__(self, on_progress: Callable[[str], None]) -> None:
        self._on_progress = on_progress
        self._threads = ThreadPoolExecutor()
        self._builds: dict[Recipe, tuple[Future[None], threading.Event]] = {}
        self._awaited: Recipe | None = None

    def build_only(self, recipes: Iterable[Recipe]) -> None:
        """Start building these recipes, and cancel all other builds, which then clean up."""
        needed = dict.fromkeys(recipes)
        for recipe in self._builds.keys() - needed:
            _, stop = self._builds.pop(recipe)
            stop.set()
        for recipe in needed:
            if recipe not in self._builds:
                stop = threading.Event()
                self._builds[recipe] = self._threads.submit(self._build, recipe, stop), stop

    def wait_for(self, recipe: Recipe) -> None:
        """Wait for a recipe's build, showing its progress, and raise its error if it fails."""
        self._awaited = recipe
        try:
            future, _ = self._builds[recipe]
            future.result()
        finally:
            self._awaited = None

    def close(self) -> None:
        """Cancel all builds, and wait for their threads to end."""
        self.build_only(())
        self._threads.shutdown()

    def _build(self, recipe: Recipe, stop: threading.Event) -> None:
        """Build a recipe's environment, reporting progress only while `wait_for` awaits it."""

        def report(message: str) -> None:
            if recipe == self._awaited:
                self._on_progress(f"  {recipe.name} environment: {message}")

        with cache.explaining_write_errors(), open_installer(stop, report) as installer:
            ensure_environment(recipe, installer)
