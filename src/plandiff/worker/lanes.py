"""Which calls a call has to wait for, so that the order of concurrent ones is no difference.

Clocks cannot tell: under `asyncio.gather`, bodies that never await still run one after another.
So each task is a lane. A call follows the last call of its own lane, which a new lane inherits,
and the last calls of the ended lanes that its lane started or waited for.
"""

import asyncio
from collections.abc import Generator
from contextvars import ContextVar
from functools import wraps
from typing import Any


class Lane:
    def __init__(self, last_calls: list[int]) -> None:
        self._last_calls = set(last_calls)
        self._ended: list[Lane] = []

    def frontier(self) -> list[int]:
        while self._ended:
            self._last_calls.update(self._ended.pop().frontier())
        return sorted(self._last_calls)

    def passed(self, call: int) -> None:
        self._last_calls = {call}

    def join(self, ended: "Lane") -> None:
        self._ended.append(ended)


_main = Lane([])
_lane: ContextVar[Lane] = ContextVar("lane", default=_main)


def current() -> Lane:
    return _lane.get()


class _Task(asyncio.Task[Any]):
    """A task that any lane follows once it has waited for it, not only the one that started it."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._lane = current()
        super().__init__(*args, **kwargs)

    def __await__(self) -> Generator[Any, None, Any]:
        if self.done():
            current().join(self._lane)
        return super().__await__()

    # `await`, `gather` and `wait` all wait for a pending task this way.
    def add_done_callback(self, *args: Any, **kwargs: Any) -> None:
        waiter = current()
        super().add_done_callback(lambda _: waiter.join(self._lane))
        super().add_done_callback(*args, **kwargs)


def follow_tasks() -> None:
    asyncio.tasks.Task = _Task  # type: ignore[misc]
    create_task = asyncio.BaseEventLoop.create_task

    @wraps(create_task)
    def in_own_lane(loop: Any, *args: Any, **kwargs: Any) -> Any:
        parent = current()
        lane = Lane(parent.frontier())
        # A task copies the context as it stands when the task is made.
        token = _lane.set(lane)
        try:
            task = create_task(loop, *args, **kwargs)
        finally:
            _lane.reset(token)
        task.add_done_callback(lambda _: parent.join(lane))
        return task

    asyncio.BaseEventLoop.create_task = in_own_lane  # type: ignore[method-assign,assignment]
