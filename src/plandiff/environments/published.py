"""List the SDK releases that the package index has.

uv has no command that lists them, and only uv knows its mirrors and their credentials. So it is
asked for the newest release below the last one found, again and again.
"""

import sys
import threading

from packaging.version import Version

from plandiff.cases.project import LATEST
from plandiff.environments import releases
from plandiff.environments.installer import CommandError, Installer, open_installer
from plandiff.environments.recipes import Recipe
from plandiff.environments.requirements import SDK
from plandiff.errors import UsageError


def between(recipe: Recipe, first: str, last: str) -> list[str]:
    """Return the releases from `first` to `last` inclusive, in order, as the index spells them.

    Either end may be `latest`, and only an end may be a yanked release. Raise UsageError if an end
    does not exist or the ends are in the wrong order.
    """
    with open_installer(threading.Event(), lambda _: None) as installer:
        try:
            # This comes first, so that an index that is down is not taken to lack a release.
            newest = _newest_matching(recipe, "", installer, f"--refresh-package={SDK}")
            low, high = (
                newest if end == LATEST else _find_release(recipe, end, newest, installer)
                for end in (first, last)
            )
            if low >= high:
                raise UsageError(f"--good must be an earlier release than --bad: {low}, {high}")
            newest_first = [high]
            while (earlier := _newest_matching(recipe, f"<{newest_first[-1]}", installer)) > low:
                newest_first.append(earlier)
        except CommandError as error:
            raise error.explained(
                "cannot list the releases of Semantic Kernel",
                "Check that the package index can be reached (UV_DEFAULT_INDEX names a mirror).",
            ) from error
    return [str(release) for release in (low, *reversed(newest_first))]


def _find_release(recipe: Recipe, version: str, newest: Version, installer: Installer) -> Version:
    """Return a release as the index spells it, or raise UsageError if the index lacks it."""
    try:
        return _newest_matching(
            recipe, f"=={releases.parse_supported(recipe.side, version)}", installer
        )
    except CommandError:
        raise UsageError(
            f"the package index has no Semantic Kernel {version}. Its newest release is {newest}."
        ) from None


def _newest_matching(
    recipe: Recipe, specifier: str, installer: Installer, *options: str
) -> Version:
    """Ask uv for the newest release that fits a specifier, or raise CommandError if none does."""
    source = installer.write("release.in", *recipe.requirements.index_options, SDK + specifier)
    # Without an interpreter at hand, uv would try to download one each time.
    options += ("--no-deps", "--no-header", "--no-annotate", f"--python={sys.executable}")
    pin = installer.uv("pip", "compile", source, *options, cwd=recipe.folder)
    return Version(pin.rpartition("==")[2])
