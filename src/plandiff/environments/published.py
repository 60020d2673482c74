"""The SDK releases that the package index has.

uv has no command that lists them, and only uv knows its mirrors and their credentials. So it is
asked for the newest release below the last one found, again and again.
"""

import sys
import threading

from packaging.version import Version

from plandiff.environments import releases
from plandiff.environments.installer import CommandError, Installer, open_installer
from plandiff.environments.recipes import LATEST, Recipe
from plandiff.environments.requirements import SDK
from plandiff.errors import UsageError


def between(recipe: Recipe, first: str, last: str) -> list[str]:
    """In order, with both ends as the index spells them. Only an end may be a yanked release."""
    with open_installer(threading.Event(), lambda _: None) as installer:
        try:
            # First, so that an index that is down is not taken for one that lacks an end.
            newest = _newest(recipe, "", installer, f"--refresh-package={SDK}")
            low, high = (
                newest if end == LATEST else _published(recipe, end, newest, installer)
                for end in (first, last)
            )
            if low >= high:
                raise UsageError(f"--good must be an earlier release than --bad: {low}, {high}")
            found = [high]
            while (earlier := _newest(recipe, f"<{found[-1]}", installer)) > low:
                found.append(earlier)
        except CommandError as error:
            raise error.explained(
                "cannot list the releases of Semantic Kernel",
                "Check that the package index can be reached (UV_DEFAULT_INDEX names a mirror).",
            ) from error
    return [str(release) for release in (low, *reversed(found))]


def _published(recipe: Recipe, end: str, newest: Version, installer: Installer) -> Version:
    try:
        return _newest(recipe, f"=={releases.checked(recipe.side, end)}", installer)
    except CommandError:
        raise UsageError(
            f"the package index has no Semantic Kernel {end}. Its newest release is {newest}."
        ) from None


def _newest(recipe: Recipe, limit: str, installer: Installer, *options: str) -> Version:
    source = installer.write("release.in", *recipe.requirements.index_options, SDK + limit)
    # Without an interpreter at hand, uv would try to download one each time.
    options += ("--no-deps", "--no-header", "--no-annotate", f"--python={sys.executable}")
    pin = installer.uv("pip", "compile", source, *options, cwd=recipe.folder)
    return Version(pin.rpartition("==")[2])
