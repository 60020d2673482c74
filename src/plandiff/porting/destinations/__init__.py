"""A destination is where a port ends: the modern SDK, a later release, or a successor of the SDK.

Every port first takes the code to the modern SDK. A destination then has its own rewrites, pins and
checks. A successor's are in the folder that is named after its package, as `DESTINATION`.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module

from packaging.version import InvalidVersion, Version

from plandiff.cases.project import LATEST, Project
from plandiff.environments import narrowing, releases
from plandiff.environments.installer import open_installer
from plandiff.environments.recipes import Recipe
from plandiff.environments.resolution import newest_sdk
from plandiff.errors import UsageError
from plandiff.porting.destinations.destination import MODERN_RELEASE, Destination
from plandiff.porting.destinations.later_release import LaterRelease
from plandiff.worker.ownership import SUCCESSORS


def choose(name: str | None, project: Project, say: Callable[[str], None]) -> Destination:
    """Return the destination that --to names, or else the one in the settings, or the default.

    Raise UsageError if `name` is no destination.
    """
    recorded = project.modern.sdk
    if name is None and recorded and recorded != LATEST:
        name = recorded if recorded in SUCCESSORS or narrowing.is_modern(recorded) else None
    if name is None:
        return Destination(None)
    if name in SUCCESSORS:
        folder = import_module(f".{SUCCESSORS[name]}", __package__)
        successor: Destination = folder.DESTINATION(name)
        return successor
    release = _release_named(name, say)
    return Destination(release) if release == MODERN_RELEASE else LaterRelease(release)


def _release_named(name: str, say: Callable[[str], None]) -> str:
    """Return the release that --to names. Raise UsageError unless it is a modern one."""
    if name == LATEST:
        with open_installer(threading.Event(), say) as installer:
            name = newest_sdk(Recipe("modern"), installer).strip()
    with suppress(InvalidVersion):
        if narrowing.is_modern(name):
            known = [release for release in releases.published() if release == Version(name)]
            return str(known[0] if known else Version(name))
    others = ", or ".join([LATEST, *SUCCESSORS])
    raise UsageError(f"--to takes {MODERN_RELEASE} or a later release, {others}, not {name!r}")
