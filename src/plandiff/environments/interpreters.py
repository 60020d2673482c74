"""Provide the interpreter that each side runs in, from the cache or by building it.

Every command looks for ready environments, so the modules that only a build needs are imported
late.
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

from plandiff.cases.project import LATEST
from plandiff.environments import cache
from plandiff.environments.recipes import Recipe, recipe_for
from plandiff.errors import PlandiffError, UsageError
from plandiff.files import cache_folder, write_atomically

if TYPE_CHECKING:
    from plandiff.environments.installer import Installer

__all__ = ["Recipe", "clean", "find_ready", "prepare", "recipe_for", "repair", "write_locks"]

Progress = Callable[[str], None]
T = TypeVar("T")

_LATEST_MAX_AGE_SECONDS = 24 * 60 * 60


def find_ready(recipe: Recipe) -> Path | None:
    """Return the recipe's interpreter, or None if it does not exist yet.

    This starts no process and asks no package index.
    """
    if recipe.settings.interpreter:
        user_path = recipe.settings.interpreter
        # The path is not resolved, since a venv's interpreter is a link that leads out of the venv.
        python = cache.python_in(user_path) if os.path.isdir(user_path) else user_path
        return python if os.path.isfile(python) else None
    if _follows_latest(recipe):
        sdk = _last_seen_latest(recipe, max_age=_LATEST_MAX_AGE_SECONDS)
        if sdk is None:
            return None
        recipe = _at_release(recipe, sdk)
    environment = cache.find(recipe.key())
    return environment.python if environment else None


def prepare(recipes: Sequence[Recipe], on_progress: Progress) -> list[Path]:
    """Return each recipe's interpreter, building the missing environments in parallel.

    Raise UsageError if a user's own interpreter is missing or does not suit its side.
    """
    pythons = {recipe: python for recipe in recipes if (python := find_ready(recipe))}
    for recipe, python in pythons.items():
        if recipe.settings.interpreter:
            from plandiff.environments.suitability import check_user_interpreter

            check_user_interpreter(recipe, python)
    if missing := [recipe for recipe in dict.fromkeys(recipes) if recipe not in pythons]:
        pythons.update(
            zip(missing, _run_in_parallel(_ensure_interpreter, missing, on_progress), strict=True)
        )
    return [pythons[recipe] for recipe in recipes]


def repair(recipe: Recipe, on_progress: Progress) -> Path | None:
    """Check an environment again, rebuild it if it is damaged, and return its interpreter.

    Return None for a user's own interpreter, which plandiff cannot rebuild.
    """
    if recipe.settings.interpreter:
        return None
    return _run_in_parallel(partial(_ensure_interpreter, recheck=True), [recipe], on_progress)[0]


def write_locks(recipes: Sequence[Recipe], on_progress: Progress) -> list[Path]:
    """Write a new lock for each recipe into its project, and return the files' paths.

    Nothing is written unless every lock works. A recipe with a user's own interpreter is skipped.
    Raise UsageError if the project has no settings file.
    """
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
    locks = _run_in_parallel(_resolve_lock, list(files), on_progress)
    for (recipe, file), lock in zip(files.items(), locks, strict=True):
        write_atomically(file, recipe.lock_header + lock)
    return list(files.values())


def clean(on_progress: Progress) -> int:
    """Remove every environment, and nothing else in the cache folder. Return their number."""
    with cache.explaining_write_errors():
        keys = cache.entries()
        for key in keys:
            with cache.build_lock(key, partial(on_progress, f"waiting for the build of {key}")):
                cache.discard(key)
    return len(keys)


def _run_in_parallel(
    work: Callable[[Recipe, "Installer"], T], recipes: Sequence[Recipe], on_progress: Progress
) -> list[T]:
    """Validate the recipes, call `work` on each in a thread, and return the results in order.

    The first failure cancels the others, and is raised.
    """
    from concurrent.futures import ThreadPoolExecutor, as_completed

    from plandiff.environments.installer import open_installer

    for recipe in recipes:
        _validate(recipe)
    stop, progress_lock = threading.Event(), threading.Lock()

    def run_one(recipe: Recipe) -> T:
        """Call `work` with a new installer, whose messages name the recipe's environment."""

        def report(message: str) -> None:
            with progress_lock:
                on_progress(f"{recipe.name} environment: {message}")

        with cache.explaining_write_errors(), open_installer(stop, report) as installer:
            return work(recipe, installer)

    with ThreadPoolExecutor() as pool:
        try:
            futures = [pool.submit(run_one, recipe) for recipe in recipes]
            for future in as_completed(futures):
                future.result()
        finally:
            # After Ctrl-C or a failure, the other builds end their processes and tidy up.
            stop.set()
    return [future.result() for future in futures]


def _validate(recipe: Recipe) -> None:
    """Raise UsageError if a recipe cannot be built.

    That is so if it names an unsupported release, or a user's own interpreter, which only gets here
    if it is missing.
    """
    from plandiff.environments import releases

    if user_path := recipe.settings.interpreter:
        raise UsageError(
            f"there is no Python at {user_path}.\n"
            f"Set `interpreter` under [{recipe.side}] to a venv, or to the python in it."
        )
    if recipe.settings.sdk not in (None, LATEST) and not recipe.successor:
        releases.parse_supported(recipe.side, str(recipe.settings.sdk))


def _ensure_interpreter(recipe: Recipe, installer: "Installer", *, recheck: bool = False) -> Path:
    """Return the Python of the environment that plandiff builds for a recipe, built if need be.

    A recipe that follows `latest` has its release looked up first. The caller has to handle a
    recipe that names the user's own interpreter, since this function always uses a built one.
    """
    from plandiff.environments.building import ensure_environment

    if _follows_latest(recipe):
        recipe = _at_release(recipe, _look_up_latest(recipe, installer))
    return ensure_environment(recipe, installer, recheck=recheck).python


def _resolve_lock(recipe: Recipe, installer: "Installer") -> str:
    """Return the text of a recipe's lock: the shipped one if that suffices, or else a new one."""
    from plandiff.environments.building import resolve_afresh
    from plandiff.environments.resolution import newest_sdk

    if recipe.is_shipped:
        return recipe.shipped_lock
    if recipe.settings.sdk == LATEST:
        recipe = _at_release(recipe, newest_sdk(recipe, installer))
    return resolve_afresh(recipe, installer)


def _follows_latest(recipe: Recipe) -> bool:
    """Check whether a recipe asks for the latest SDK, and has no project lock that fixes it."""
    return recipe.settings.sdk == LATEST and recipe.project_lock() is None


def _at_release(recipe: Recipe, sdk: str) -> Recipe:
    """Return the recipe pinned to one SDK release."""
    # As an override, the release is not checked against a lock that was written for `latest`.
    return replace(recipe.with_sdk(sdk), sdk_overridden=True)


def _last_seen_latest(recipe: Recipe, max_age: float = float("inf")) -> str | None:
    """Return the release that `latest` last meant, if seen within `max_age` seconds, or None."""
    file = cache_folder() / "latest" / recipe.name
    with suppress(OSError):
        if time.time() - file.stat().st_mtime < max_age:
            return file.read_text(encoding="utf-8") or None
    return None


def _look_up_latest(recipe: Recipe, installer: "Installer") -> str:
    """Ask the package index for the newest release, and remember the answer in the cache.

    If the index cannot be reached, return the release that was last seen, or raise if there is
    none.
    """
    from plandiff.environments.resolution import newest_sdk

    try:
        sdk = newest_sdk(recipe, installer)
    except PlandiffError:
        if (last_seen := _last_seen_latest(recipe)) is None:
            raise
        installer.report(f"the package index cannot be reached, so latest still means {last_seen}")
        return last_seen
    write_atomically(cache_folder() / "latest" / recipe.name, sdk)
    return sdk
