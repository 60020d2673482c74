"""This module works out which calls each call had to wait for.

With that knowledge, the order of concurrent calls is no difference between the sides. Timestamps
cannot tell it: under `asyncio.gather`, bodies that never await still run one after another.

So each asyncio task is a strand, which is a sequence of calls that follow one another. A call comes
after the last call of its own strand, which a new strand inherits from its parent. It also comes
after the last calls of the ended strands that its strand started or waited for.
"""

import asyncio
import weakref
from collections.abc import Generator
from contextvars import ContextVar
from typing import Any

from .patching import Function, around


class Strand:
    """A Strand tracks which calls the next call in one task comes after, by their numbers."""

    def __init__(self, last_calls: list[int]) -> None:
        self._last_calls = set(last_calls)
        # These strands were joined, and their last calls are not yet in `_last_calls`.
        self._ended: list[Strand] = []

    def frontier(self) -> list[int]:
        """Return the sorted numbers of the latest calls that the next call comes after."""
        while self._ended:
            self._last_calls.update(self._ended.pop().frontier())
        return sorted(self._last_calls)

    def note_call_ended(self, call_number: int) -> None:
        """Note that a call has ended on this strand, and is now the strand's only last call."""
        self._last_calls = {call_number}

    def join(self, ended: "Strand") -> None:
        """Make this strand's next call come after the last calls of a strand that has ended."""
        self._ended.append(ended)


_main_strand = Strand([])
# These are the loops that have had a task, by id. A WeakSet could not be read from another thread.
_loops: dict[int, weakref.ref[asyncio.AbstractEventLoop]] = {}
_current_strand: ContextVar[Strand] = ContextVar("strand", default=_main_strand)


def join_calls(call_numbers: list[int]) -> None:
    """Make the current strand's next call come after calls that another process made."""
    current_strand().join(Strand(call_numbers))


def current_strand() -> Strand:
    """Return the strand of the running task, or the main strand outside any task."""
    return _current_strand.get()


class _Task(asyncio.Task[Any]):
    """A _Task joins its strand to any strand that waits for it, whichever strand started it."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._strand = current_strand()
        super().__init__(*args, **kwargs)

    def __await__(self) -> Generator[Any, None, Any]:
        """Await the task, and join its strand at once if the task is already done."""
        if self.done():
            current_strand().join(self._strand)
        return super().__await__()

    def add_done_callback(self, *args: Any, **kwargs: Any) -> None:
        """Add the callback, and have the caller's strand join the task's when the task is done.

        `await`, `gather` and `wait` all wait for a pending task through this method.
        """
        waiting_strand = current_strand()
        super().add_done_callback(lambda _: waiting_strand.join(self._strand))
        super().add_done_callback(*args, **kwargs)


def running_loops() -> list[asyncio.AbstractEventLoop]:
    """Return the running event loops of all threads."""
    loops = (reference() for reference in _loops.copy().values())
    return [loop for loop in loops if loop and loop.is_running()]


def trace_tasks() -> None:
    """Patch asyncio and uvloop, so that each new task gets a strand of its own."""
    asyncio.tasks.Task = _Task  # type: ignore[misc]
    around("asyncio:BaseEventLoop.create_task", _create_task_in_new_strand)
    around("uvloop:Loop.create_task", _create_task_in_new_strand)


def _create_task_in_new_strand(
    create_task: Function, loop: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """Create and return a task with a new strand, which the current strand joins when it ends."""
    _loops[id(loop)] = weakref.ref(loop)
    parent = current_strand()
    strand = Strand(parent.frontier())
    # A task copies the context variables as they stand when the task is made.
    token = _current_strand.set(strand)
    try:
        task = create_task(loop, *args, **kwargs)
    finally:
        _current_strand.reset(token)
    task.add_done_callback(lambda _: parent.join(strand))
    return task
