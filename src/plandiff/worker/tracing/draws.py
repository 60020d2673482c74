"""What a program draws from the clock and from chance, for capture to note and a run to replay.

Libraries draw too, and each release of one draws at other moments. So only what the user's code
asks for counts, and each draw is known by the function that asked.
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

# These only pass a draw on.
_GO_BETWEENS = ("time_machine", "secrets", "random", "uuid")
# What these draw is their own affair, even if the user's code has called them.
_INFRASTRUCTURE = frozenset(
    {*ownership.SDK_PACKAGES, __name__.partition(".")[0], "importlib", "_frozen_importlib"}
    | {"asyncio", "anyio", "threading", "queue", "subprocess", "multiprocessing", "socketserver"}
    | {"http", "urllib", "urllib3", "requests", "aiohttp", "httpx2", "azure", "msal"}
    | {"ipykernel", "IPython", "jupyter_client"}
)
_SDKS_OWN_PLUGINS = ("semantic_kernel.core_plugins.", "semantic_kernel.core_skills.")


class Site(NamedTuple):
    """The user's function that drew. Its name is all that a port is sure to leave alone."""

    function: str
    # The library that drew on its behalf, if one did.
    library: str = ""

    def __str__(self) -> str:
        return f"{self.function} via {self.library}" if self.library else self.function


def site_of(frame: FrameType | None) -> Site | None:
    """Return the site of a draw that `frame` makes, or None if it is none of the program's."""
    while frame and ownership.package_of(frame) in _GO_BETWEENS:
        frame = frame.f_back
    library = ""
    while frame:
        is_a_plugin = str(frame.f_globals.get("__name__")).startswith(_SDKS_OWN_PLUGINS)
        if is_a_plugin or ownership.is_the_users(frame.f_code.co_filename):
            return Site(frame.f_code.co_name, library)
        if (package := ownership.package_of(frame)) in _INFRASTRUCTURE:
            return None
        library, frame = library or package, frame.f_back
    return None


class Tape(Generic[T]):
    """The draws of a capture, handed out again to the functions that made them."""

    def __init__(self, entries: Sequence[tuple[str, T]], counters: str) -> None:
        """`counters` is how the names begin of the files in which all processes keep count."""
        self._entries = entries
        self._counters = counters
        self._positions = defaultdict(list)
        for position, (site, _) in enumerate(entries):
            self._positions[site].append(position)
        self._next = 0

    def __bool__(self) -> bool:
        return bool(self._entries)

    def take(self, site: Site) -> T | None:
        if positions := self._positions.get(name := str(site)):
            digest = hashlib.sha256(name.encode()).hexdigest()[:16]
            if (turn := _count(f"{self._counters}-{digest}")) > len(positions):
                return None
            position = positions[turn - 1]
        elif not site.library and self._next < len(self._entries):
            # The port may have moved the draw to another function. It then comes in its old turn.
            position = self._next
        else:
            return None
        self._next = max(self._next, position + 1)
        return self._entries[position][1]


def intercept_urandom(draw: Callable[[Site, int], bytes]) -> None:
    """Have `draw` serve the user's own calls of `os.urandom` and of the `secrets` module."""
    real = os.urandom

    def urandom(size: int, /) -> bytes:
        site = site_of(sys._getframe(1))
        return draw(site, size) if site and not site.library else real(size)

    module: Any = random
    os.urandom = module._urandom = urandom


def seed_of_child(seed: int, folder: str) -> int:
    """Return the seed of a program's next child. With its parent's, it would draw the same ids."""
    return seed + _count(os.path.join(folder, "children")) * 2**20


def _count(path: str) -> int:
    """Add one to a counter that several processes share, and return its new value."""
    counter = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    try:
        os.write(counter, b".")
        return os.lseek(counter, 0, os.SEEK_CUR)
    finally:
        os.close(counter)
