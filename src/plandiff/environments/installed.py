"""Find out which SDK release a recipe's environment has, or would have."""

import subprocess
from collections.abc import Callable

from packaging.version import Version

from plandiff.cases.project import LATEST
from plandiff.environments import interpreters, releases
from plandiff.environments.recipes import Recipe
from plandiff.environments.requirements import SDK

_PRINT_SDK_VERSION = f"import importlib.metadata; print(importlib.metadata.version({SDK!r}))"


def release_of(recipe: Recipe, on_progress: Callable[[str], None]) -> Version | None:
    """Return a recipe's SDK release, or None if its interpreter has no SDK.

    The environment is built and asked only if the settings do not already tell.
    """
    if recipe.successor:
        return None
    sdk = recipe.settings.sdk
    if not recipe.settings.interpreter and sdk != LATEST:
        if sdk:
            return Version(str(releases.parse_supported(recipe.side, sdk)))
        if recipe.shipped_sdk and not recipe.requirements.sdk_lines:
            return Version(recipe.shipped_sdk)
    [python] = interpreters.prepare([recipe], on_progress)
    try:
        command = [str(python), "-I", "-c", _PRINT_SDK_VERSION]
        completed = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        return Version(completed.stdout.strip().rpartition("\n")[2])
    except (OSError, ValueError):
        return None
