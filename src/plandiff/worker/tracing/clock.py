"""The time that a run sees. A plan's stands still, and a program's passes.

A program gets the readings that it got when it was captured, moved by any change in how long it
sleeps. Past those, time passes as the program sleeps and as it reads the clock. Neither depends on
the machine's speed, so the two sides agree.
"""

import asyncio
import os
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from .. import ownership
from .draws import Site, Tape, site_of

# All times are in microseconds.
_SECOND = 10**6
_TICK = 1000
# The tick doubles after this many readings with no sleep, so that a wait for a deadline soon ends.
_READINGS_PER_DOUBLING = 16
# The most that capture keeps of one function's readings, and of a library's on its behalf.
_MOST_READINGS, _MOST_BY_A_LIBRARY = 1000, 100

# How long the user's code has slept so far, in this thread or task.
_slept: ContextVar[int] = ContextVar("slept", default=0)


class _Clock:
    def read(self, site: Site | None) -> int:
        """Return the time since the start. `site` is None if a library asks for its own ends."""
        raise NotImplementedError

    def has_slept(self, until: int) -> None:
        """Note that a sleep of the user's code has ended, which was to last until this time."""


class _Recording(_Clock):
    def __init__(self, elapsed: Callable[[], int], note: Callable[[str, int], None]) -> None:
        self._elapsed = elapsed
        self._note = note
        self._counts: Counter[Site] = Counter()

    def read(self, site: Site | None) -> int:
        now = self._elapsed()
        if site:
            self._counts[site] += 1
            if self._counts[site] <= (_MOST_BY_A_LIBRARY if site.library else _MOST_READINGS):
                self._note(str(site), now - _slept.get())
        return now


class _Replaying(_Clock):
    def __init__(self, readings: Tape[int]) -> None:
        self._readings = readings
        self._now = 0
        self._has_been_read = False
        self._streaks: Counter[Site] = Counter()
        # A library may read in a loop of its own, so each has a lead that moves nothing else.
        self._leads: Counter[Site] = Counter()

    def read(self, site: Site | None) -> int:
        if site is None:
            return self._now
        if (recorded := self._readings.take(site)) is not None:
            reading = recorded + _slept.get()
        elif site.library:
            reading = self._now + self._leads[site]
            self._leads[site] += self._tick(site)
        else:
            reading = self._now + self._tick(site) if self._has_been_read else self._now
        if not site.library:
            self._now, self._has_been_read = max(self._now, reading), True
        return reading

    def has_slept(self, until: int) -> None:
        self._now = max(self._now, until)
        self._streaks.clear()

    def _tick(self, site: Site) -> int:
        self._streaks[site] += 1
        doublings = min(self._streaks[site] // _READINGS_PER_DOUBLING, 10)
        return _TICK << doublings


def stop_at(timestamp: float) -> Any:
    try:
        import time_machine
    except ImportError as error:
        advice = "`clock` needs the package time-machine in this interpreter; install it there"
        raise RuntimeError(advice) from error
    return time_machine.travel(timestamp, tick=False).start()


def record(start: float, note: Callable[[str, int], None]) -> None:
    """Leave the time as it is, and note each reading. Raises ImportError without time-machine."""
    from time_machine import escape_hatch

    def elapsed() -> int:
        is_patched = escape_hatch.is_travelling()
        now: int = escape_hatch.time.time_ns() if is_patched else time.time_ns()
        return now // 1000 - round(start * _SECOND)

    _install(start, _Recording(elapsed, note))


def replay(start: float, zone: str, readings: Tape[int]) -> None:
    if zone and hasattr(time, "tzset"):
        os.environ["TZ"] = zone
        time.tzset()
    _install(start, _Replaying(readings))


def local_zone() -> str:
    """Return this machine's time zone, as TZ would name it."""
    named = os.environ.get("TZ") or os.path.realpath("/etc/localtime").partition("zoneinfo/")[2]
    # TZ gives an offset with the opposite sign.
    offset = time.strftime("%z")
    return named or f"<{offset}>{'-' if offset[0] == '+' else '+'}{offset[1:3]}:{offset[3:]}"


def _install(start: float, clock: _Clock) -> None:
    def time_ns() -> int:
        return (round(start * _SECOND) + clock.read(site_of(sys._getframe(1)))) * 1000

    # time-machine turns every way of asking for the date into a call of this method.
    stop_at(start).time_ns = time_ns
    for name in ("monotonic", "perf_counter"):
        _replace_timer(name, clock)
    _follow_sleeps(clock)


def _replace_timer(name: str, clock: _Clock) -> None:
    """Give the user's code the program's time from a timer too. Libraries keep the real one."""
    real, real_ns = getattr(time, name), getattr(time, f"{name}_ns")
    # In steps of a power of two, the difference of two readings does not depend on the origin.
    steps = 2**20
    origin = round((real() - clock.read(None) / _SECOND) * steps)

    def reading() -> int | None:
        caller = sys._getframe(2)
        if not ownership.is_the_users(caller.f_code.co_filename):
            return None
        return clock.read(Site(caller.f_code.co_name))

    def timer() -> float:
        now = reading()
        return float(real()) if now is None else (origin + now * steps // _SECOND) / steps

    def timer_ns() -> int:
        now = reading()
        return int(real_ns()) if now is None else origin * 10**9 // steps + now * 1000

    setattr(time, name, timer)
    setattr(time, f"{name}_ns", timer_ns)


def _follow_sleeps(clock: _Clock) -> None:
    real_sleep, real_async_sleep = time.sleep, asyncio.sleep

    def count(began: int, seconds: float) -> None:
        if seconds > 0 and ownership.is_the_users(sys._getframe(2).f_code.co_filename):
            _slept.set(_slept.get() + round(seconds * _SECOND))
            clock.has_slept(began + round(seconds * _SECOND))

    def sleep(seconds: float, /) -> None:
        began = clock.read(None)
        real_sleep(seconds)
        count(began, seconds)

    async def sleep_async(delay: float, result: Any = None) -> Any:
        began = clock.read(None)
        await real_async_sleep(delay)
        count(began, delay)
        return result

    time.sleep, asyncio.sleep = sleep, sleep_async  # type: ignore[assignment]
