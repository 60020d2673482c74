"""This module matches a program's draws in a run to those that capture recorded.

A draw is one reading of the clock, or one request for random bytes. Libraries draw too, and each
release of a library draws at other moments. So only the draws for the user's code count, and each
is identified by the user's function that asked.
"""

import hashlib
import os
import random
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any, Generic, NamedTuple, TypeVar

from .. import ownership

T = TypeVar("T")

# These packages only pass a draw on to their caller.
_PASS_THROUGH_PACKAGES = ("time_machine", "secrets", "random", "uuid")
# These packages draw for their own purposes, even when the user's code has called them.
_INFRASTRUCTURE = frozenset(
    {*ownership.SDK_PACKAGES, __name__.partition(".")[0], "importlib", "_frozen_importlib"}
    | {"asyncio", "anyio", "threading", "queue", "subprocess", "multiprocessing", "socketserver"}
    | {"http", "urllib", "urllib3", "requests", "aiohttp", "httpx2", "azure", "msal"}
    | {"ipykernel", "IPython", "jupyter_client"}
)
# The plugins that come with the SDK count as the user's code.
_SDK_PLUGIN_MODULES = ("semantic_kernel.core_plugins.", "semantic_kernel.core_skills.")


class DrawSite(NamedTuple):
    """A `DrawSite` identifies the code that made a draw.

    It has only the function's name, because porting the code may change the file and the line.
    """

    # The name of the user's function that drew.
    function: str
    # The library that drew on that function's behalf, if one did.
    library: str = ""

    def __str__(self) -> str:
        return f"{self.function} via {self.library}" if self.library else self.function


def site_of(frame: FrameType | None) -> DrawSite | None:
    """Return the site of a draw that `frame` makes, or None if it is not for the user's code."""
    while frame and ownership.package_of(frame) in _PASS_THROUGH_PACKAGES:
        frame = frame.f_back
    library = ""
    while frame:
        is_sdk_plugin = str(frame.f_globals.get("__name__")).startswith(_SDK_PLUGIN_MODULES)
        if is_sdk_plugin or ownership.is_user_code(frame.f_code.co_filename):
            return DrawSite(frame.f_code.co_name, library)
        package = ownership.package_of(frame)
        if package in _INFRASTRUCTURE:
            return None
        library = library or package
        frame = frame.f_back
    return None


class RecordedDraws(Generic[T]):
    """A `RecordedDraws` hands out a capture's draws again, each to the function that made it."""

    def __init__(self, entries: Sequence[tuple[str, T]], counter_prefix: str) -> None:
        """Hold `entries`, which are the site's name and the value of each draw, in order.

        All of a program's processes count their draws in files that start with `counter_prefix`.
        """
        self._entries = entries
        self._counter_prefix = counter_prefix
        self._positions_by_site = defaultdict(list)
        for position, (site_name, _) in enumerate(entries):
            self._positions_by_site[site_name].append(position)
        self._next_position = 0

    def __bool__(self) -> bool:
        return bool(self._entries)

    def take(self, site: DrawSite) -> T | None:
        """Use up and return the next recorded value for a site, or return None if none is left."""
        site_name = str(site)
        if positions := self._positions_by_site.get(site_name):
            digest = hashlib.sha256(site_name.encode()).hexdigest()[:16]
            draw_count = _increment_counter(f"{self._counter_prefix}-{digest}")
            if draw_count > len(positions):
                return None
            position = positions[draw_count - 1]
        elif not site.library and self._next_position < len(self._entries):
            # Porting may have moved a draw to another function. An unknown function of the user's
            # therefore gets the value that is next in the recorded order.
            position = self._next_position
        else:
            return None
        self._next_position = max(self._next_position, position + 1)
        _, value = self._entries[position]
        return value


def intercept_urandom(draw: Callable[[DrawSite, int], bytes]) -> None:
    """Make `draw(site, size)` serve the user's own calls of `os.urandom` and of `secrets`."""
    real_urandom = os.urandom

    def urandom(size: int, /) -> bytes:
        """Return bytes from `draw` for the user's code, and real random bytes for a library."""
        site = site_of(sys._getframe(1))
        if site and not site.library:
            return draw(site, size)
        return real_urandom(size)

    # `secrets` draws through the reference that `random` keeps.
    random_module: Any = random
    os.urandom = random_module._urandom = urandom


def seed_of_child(seed: int, folder: str) -> int:
    """Return a new seed for a program's next child process, and count the child in `folder`.

    With its parent's seed, the child would draw the same ids as the parent.
    """
    return seed + _increment_counter(os.path.join(folder, "children")) * 2**20


def _increment_counter(path: str) -> int:
    """Add one to a counter that several processes share, and return its new value.

    The counter is the length of the file at `path`.
    """
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    try:
        os.write(descriptor, b".")
        return os.lseek(descriptor, 0, os.SEEK_CUR)
    finally:
        os.close(descriptor)
