"""The interpreter that each side runs in: found in the cache, or built on first use.

Every command looks for ready environments, so what only a build needs is imported late.
"""

import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from plandiff.environments import cache
from plandiff.environments.recipes import LATEST, Recipe, recipe_for
from plandiff.errors import PlandiffError, UsageError
from plandiff.files import cache_folder, write_atomically

if TYPE_CHECKING:
    from plandiff.environments.installer import Installer

__all__ = ["Recipe", "clean", "find_ready", "prepare", "recipe_for", "repair", "write_locks"]

Progress = Callable[[str], None]
T = TypeVar("T")

_LATEST_HOLDS_SECONDS = 24 * 60 * 60


def find_ready(recipe: Recipe) -> Path | None:
    """The recipe's interpreter, if it is there already. Starts no process and asks no index."""
    if recipe.settings.interpreter:
        own = recipe.settings.interpreter
        # Never resolved: a venv's interpreter is a link that leads out of the venv.
        python = cache.python_in(own) if os.path.isdir(own) else own
        return python if os.path.isfile(python) else None
    if _follows_latest(recipe):
        sdk = _last_seen_latest(recipe, within=_LATEST_HOLDS_SECONDS)
        if sdk is None:
            return None
        recipe = _at_release(recipe, sdk)
    found = cache.find(recipe.key())
    return found.python if found else None


def prepare(recipes: Sequence[Recipe], on_progress: Progress) -> list[Path]:
    """Each recipe's interpreter. The missing environments are built side by side."""
    pythons = {recipe: python for recipe in recipes if (python := find_ready(recipe))}
    for recipe, python in pythons.items():
        if recipe.settings.interpreter:
            from plandiff.environments.suitability import check_own

            check_own(recipe, python)
    if missing := [recipe for recipe in dict.fromkeys(recipes) if recipe not in pythons]:
        pythons.update(zip(missing, _side_by_side(_ensure, missing, on_progress), strict=True))
    return [pythons[recipe] for recipe in recipes]


def repair(recipe: Recipe, on_progress: Progress) -> Path | None:
    """Check an environment again, and rebuild it if it is damaged. None for a user's own."""
    if recipe.settings.interpreter:
        return None
    return _side_by_side(partial(_ensure, distrust=True), [recipe], on_progress)[0]


def write_locks(recipes: Sequence[Recipe], on_progress: Progress) -> list[Path]:
    """Resolve each recipe anew, and write the locks into its project once all of them work."""
    files = {}
    for recipe in recipes:
        if recipe.lock_file is None:
            raise UsageError(
                "a lock is kept beside the project's settings, and there are none here.\n"
                "Create plandiff.toml, or add [tool.plandiff] to pyproject.toml."
            )
        if recipe.settings.interpreter:
            on_progress(f"{recipe.name} environment: your own interpreter has nothing to lock")
        else:
            files[recipe] = recipe.lock_file
    locks = _side_by_side(_resolve, list(files), on_progress)
    for (recipe, file), lock in zip(files.items(), locks, strict=True):
        write_atomically(file, recipe.lock_header + lock)
    return list(files.values())


def clean(on_progress: Progress) -> int:
    """Remove every environment, and nothing else that is in the cache folder. Says how many."""
    with cache.usable():
        keys = cache.entries()
        for key in keys:
            with cache.exclusive(key, partial(on_progress, f"waiting for the build of {key}")):
                cache.discard(key)
    return len(keys)


def _side_by_side(
    work: Callable[[Recipe, "Installer"], T], recipes: Sequence[Recipe], on_progress: Progress
) -> list[T]:
    from concurrent.futures import ThreadPoolExecutor, as_completed

    from plandiff.environments.installer import open_installer

    for recipe in recipes:
        _validate(recipe)
    stop, speaking = threading.Event(), threading.Lock()

    def attend(recipe: Recipe) -> T:
        def say(message: str) -> None:
            with speaking:
                on_progress(f"{recipe.name} environment: {message}")

        with cache.usable(), open_installer(stop, say) as installer:
            return work(recipe, installer)

    with ThreadPoolExecutor() as pool:
        try:
            futures = [pool.submit(attend, recipe) for recipe in recipes]
            for future in as_completed(futures):
                future.result()
        finally:
            # After Ctrl-C or a failure, the other builds end their processes and tidy up.
            stop.set()
    return [future.result() for future in futures]


def _validate(recipe: Recipe) -> None:
    from plandiff.environments import releases

    if own := recipe.settings.interpreter:
        raise UsageError(
            f"there is no Python at {own}.\n"
            f"Set `interpreter` under [{recipe.side}] to a venv, or to the python in it."
        )
    if recipe.settings.sdk not in (None, LATEST):
        releases.checked(recipe.side, str(recipe.settings.sdk))


def _ensure(recipe: Recipe, installer: "Installer", *, distrust: bool = False) -> Path:
    from plandiff.environments.building import ensure

    if _follows_latest(recipe):
        recipe = _at_release(recipe, _look_up_latest(recipe, installer))
    return ensure(recipe, installer, distrust=distrust).python


def _resolve(recipe: Recipe, installer: "Installer") -> str:
    from plandiff.environments.building import resolve_afresh
    from plandiff.environments.resolution import newest_sdk

    if recipe.is_shipped:
        return recipe.shipped_lock
    if recipe.settings.sdk == LATEST:
        recipe = _at_release(recipe, newest_sdk(recipe, installer))
    return resolve_afresh(recipe, installer)


def _follows_latest(recipe: Recipe) -> bool:
    return recipe.settings.sdk == LATEST and recipe.project_lock() is None


def _at_release(recipe: Recipe, sdk: str) -> Recipe:
    # As an override, so that it is not held against a lock that was written for other settings.
    return replace(recipe.with_sdk(sdk), sdk_overridden=True)


def _last_seen_latest(recipe: Recipe, within: float = float("inf")) -> str | None:
    note = cache_folder() / "latest" / recipe.name
    with suppress(OSError):
        if time.time() - note.stat().st_mtime < within:
            return note.read_text(encoding="utf-8") or None
    return None


def _look_up_latest(recipe: Recipe, installer: "Installer") -> str:
    from plandiff.environments.resolution import newest_sdk

    try:
        sdk = newest_sdk(recipe, installer)
    except PlandiffError:
        if (last := _last_seen_latest(recipe)) is None:
            raise
        installer.say(f"the package index cannot be reached, so latest still means {last}")
        return last
    write_atomically(cache_folder() / "latest" / recipe.name, sdk)
    return sdk
