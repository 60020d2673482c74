"""Building environments in the background, before it is known whether they will be needed."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from plandiff.environments import cache
from plandiff.environments.building import ensure
from plandiff.environments.installer import open_installer
from plandiff.environments.recipes import Recipe


class Builds:
    """Of recipes that each name their release."""

    def __init__(self, on_progress: Callable[[str], None]) -> None:
        self._say = on_progress
        self._threads = ThreadPoolExecutor()
        self._builds: dict[Recipe, tuple[Future[None], threading.Event]] = {}
        self._awaited: Recipe | None = None

    def keep_to(self, recipes: Iterable[Recipe]) -> None:
        """Have these built, and give up all others, which tidy up after themselves."""
        wanted = dict.fromkeys(recipes)
        for recipe in self._builds.keys() - wanted:
            self._builds.pop(recipe)[1].set()
        for recipe in wanted:
            if recipe not in self._builds:
                stop = threading.Event()
                self._builds[recipe] = self._threads.submit(self._build, recipe, stop), stop

    def wait_for(self, recipe: Recipe) -> None:
        """Raises whatever its build raised."""
        self._awaited = recipe
        try:
            self._builds[recipe][0].result()
        finally:
            self._awaited = None

    def close(self) -> None:
        self.keep_to(())
        self._threads.shutdown()

    def _build(self, recipe: Recipe, stop: threading.Event) -> None:
        def say(message: str) -> None:
            if recipe == self._awaited:
                self._say(f"  {recipe.name} environment: {message}")

        with cache.usable(), open_installer(stop, say) as installer:
            ensure(recipe, installer)
