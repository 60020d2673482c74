"""Which calls a call has to wait for, so that the order of concurrent ones is no difference.

Clocks cannot tell: under `asyncio.gather`, bodies that never await still run one after another.
So each task is a strand. A call follows the last call of its own strand, which a new strand
inherits, and the last calls of the ended strands that its strand started or waited for.
"""

import asyncio
import weakref
from collections.abc import Generator
from contextvars import ContextVar
from typing import Any

from .patching import Function, around


class Strand:
    def __init__(self, last_calls: list[int]) -> None:
        self._last_calls = set(last_calls)
        self._ended: list[Strand] = []

    def frontier(self) -> list[int]:
        while self._ended:
            self._last_calls.update(self._ended.pop().frontier())
        return sorted(self._last_calls)

    def passed(self, call: int) -> None:
        self._last_calls = {call}

    def join(self, ended: "Strand") -> None:
        self._ended.append(ended)


_main = Strand([])
# Each loop that has had a task, by its id. A WeakSet could not be read from another thread.
_loops: dict[int, weakref.ref[asyncio.AbstractEventLoop]] = {}
_strand: ContextVar[Strand] = ContextVar("strand", default=_main)


def follow(calls: list[int]) -> None:
    """Have what comes next on this strand follow calls that another process made."""
    current().join(Strand(calls))


def current() -> Strand:
    return _strand.get()


class _Task(asyncio.Task[Any]):
    """A task that any strand follows once it has waited for it, whichever started it."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._strand = current()
        super().__init__(*args, **kwargs)

    def __await__(self) -> Generator[Any, None, Any]:
        if self.done():
            current().join(self._strand)
        return super().__await__()

    # `await`, `gather` and `wait` all wait for a pending task this way.
    def add_done_callback(self, *args: Any, **kwargs: Any) -> None:
        waiter = current()
        super().add_done_callback(lambda _: waiter.join(self._strand))
        super().add_done_callback(*args, **kwargs)


def running_loops() -> list[asyncio.AbstractEventLoop]:
    """Return the running event loops of all threads."""
    loops = (reference() for reference in _loops.copy().values())
    return [loop for loop in loops if loop and loop.is_running()]


def follow_tasks() -> None:
    asyncio.tasks.Task = _Task  # type: ignore[misc]
    around("asyncio:BaseEventLoop.create_task", _create_in_own_strand)
    around("uvloop:Loop.create_task", _create_in_own_strand)


def _create_in_own_strand(create_task: Function, loop: Any, /, *args: Any, **kwargs: Any) -> Any:
    _loops[id(loop)] = weakref.ref(loop)
    parent = current()
    strand = Strand(parent.frontier())
    # A task copies the context as it stands when the task is made.
    token = _strand.set(strand)
    try:
        task = create_task(loop, *args, **kwargs)
    finally:
        _strand.reset(token)
    task.add_done_callback(lambda _: parent.join(strand))
    return task
