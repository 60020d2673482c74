"""This module controls the time that a run sees. It stands still for a plan, but not for a program.

A program gets the clock readings that it got when it was captured, shifted by any change in how
long it sleeps. When those are used up, time passes as the program sleeps and as it reads the clock.
Neither depends on the machine's speed, so the two sides agree.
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
from .draws import DrawSite, RecordedDraws, site_of

# The clocks in this module count in microseconds.
_SECOND = 10**6
# A reading that was not recorded moves the clock on by at least this much.
_TICK = 1000
# The tick doubles after this many readings with no sleep, so that a wait for a deadline soon ends.
_READINGS_PER_DOUBLING = 16
_MAX_DOUBLINGS = 10
# Capture records at most this many readings for each function of the user's.
_MAX_READINGS = 1000
# Capture records at most this many readings that one library makes for one function of the user's.
_MAX_LIBRARY_READINGS = 100

# This is how long the user's code has slept so far, in this thread or task.
_slept: ContextVar[int] = ContextVar("slept", default=0)


class _Clock:
    """A _Clock is the source of the time that a program sees."""

    def read(self, site: DrawSite | None) -> int:
        """Return the time since the start. `site` is None if the user's code is not asking."""
        raise NotImplementedError

    def note_sleep(self, until: int) -> None:
        """Note that a sleep of the user's code has ended, which was to last until this time."""


class _RecordingClock(_Clock):
    """A _RecordingClock gives the real time, and reports the program's readings to capture."""

    def __init__(self, elapsed: Callable[[], int], on_reading: Callable[[str, int], None]) -> None:
        self._elapsed = elapsed
        self._on_reading = on_reading
        self._counts: Counter[DrawSite] = Counter()

    def read(self, site: DrawSite | None) -> int:
        now = self._elapsed()
        if site:
            self._counts[site] += 1
            limit = _MAX_LIBRARY_READINGS if site.library else _MAX_READINGS
            if self._counts[site] <= limit:
                self._on_reading(str(site), now - _slept.get())
        return now


class _ReplayingClock(_Clock):
    """A _ReplayingClock gives the recorded readings, and then moves on by a tick for each one."""

    def __init__(self, readings: RecordedDraws[int]) -> None:
        self._readings = readings
        self._now = 0
        self._has_been_read = False
        self._ticks_since_sleep: Counter[DrawSite] = Counter()
        # A library may read the clock in a loop of its own. So each library runs ahead of `_now` by
        # its own offset, which moves the time for no other code.
        self._library_offsets: Counter[DrawSite] = Counter()

    def read(self, site: DrawSite | None) -> int:
        if site is None:
            return self._now
        if (recorded := self._readings.take(site)) is not None:
            reading = recorded + _slept.get()
        elif site.library:
            reading = self._now + self._library_offsets[site]
            self._library_offsets[site] += self._next_tick(site)
        elif self._has_been_read:
            reading = self._now + self._next_tick(site)
        else:
            reading = self._now
        if not site.library:
            self._now = max(self._now, reading)
            self._has_been_read = True
        return reading

    def note_sleep(self, until: int) -> None:
        self._now = max(self._now, until)
        self._ticks_since_sleep.clear()

    def _next_tick(self, site: DrawSite) -> int:
        """Count one more reading at a site, and return how far that reading moves the time on."""
        self._ticks_since_sleep[site] += 1
        doublings = min(self._ticks_since_sleep[site] // _READINGS_PER_DOUBLING, _MAX_DOUBLINGS)
        return _TICK << doublings


def stop_at(timestamp: float) -> Any:
    """Freeze the date and time at a UNIX time, and return time-machine's object that holds it.

    Raises RuntimeError if time-machine is not installed.
    """
    try:
        import time_machine
    except ImportError as error:
        advice = "`clock` needs the package time-machine in this interpreter; install it there"
        raise RuntimeError(advice) from error
    return time_machine.travel(timestamp, tick=False).start()


def record(start: float, on_reading: Callable[[str, int], None]) -> None:
    """Let the program see the real time, and call `on_reading` for the readings that it takes.

    `on_reading` gets the name of the site, and the microseconds since the UNIX time `start`, less
    those that were spent asleep. Raises ImportError if time-machine is not installed.
    """
    from time_machine import escape_hatch

    def elapsed() -> int:
        """Return the real microseconds since `start`."""
        is_patched = escape_hatch.is_travelling()
        now: int = escape_hatch.time.time_ns() if is_patched else time.time_ns()
        return now // 1000 - round(start * _SECOND)

    _install(start, _RecordingClock(elapsed, on_reading))


def replay(start: float, zone: str, readings: RecordedDraws[int]) -> None:
    """Give the program the captured time zone and readings, counted from the UNIX time `start`."""
    if zone and hasattr(time, "tzset"):
        os.environ["TZ"] = zone
        time.tzset()
    _install(start, _ReplayingClock(readings))


def local_zone() -> str:
    """Return this machine's time zone as a value for TZ: its name, or else its current offset."""
    name = os.environ.get("TZ") or os.path.realpath("/etc/localtime").partition("zoneinfo/")[2]
    if name:
        return name
    offset = time.strftime("%z")
    # TZ gives an offset with the opposite sign.
    sign = "-" if offset[0] == "+" else "+"
    return f"<{offset}>{sign}{offset[1:3]}:{offset[3:]}"


def _install(start: float, clock: _Clock) -> None:
    """Make `clock` the source of the date and the timers, and tell it of the user's sleeps."""

    def time_ns() -> int:
        """Return the UNIX time in nanoseconds, as the calling code is to see it."""
        elapsed = clock.read(site_of(sys._getframe(1)))
        return (round(start * _SECOND) + elapsed) * 1000

    # time-machine turns every way of asking for the date into a call of this method.
    stop_at(start).time_ns = time_ns
    for name in ("monotonic", "perf_counter"):
        _replace_timer(name, clock)
    _follow_sleeps(clock)


def _replace_timer(name: str, clock: _Clock) -> None:
    """Make a timer of the `time` module, and its `_ns` form, follow `clock` for the user's code.

    Libraries keep the real timer.
    """
    real_timer, real_timer_ns = getattr(time, name), getattr(time, f"{name}_ns")
    # A float holds steps of a power of two exactly. So the difference between two readings does not
    # depend on the origin, which differs from process to process.
    steps_per_second = 2**20
    origin: int = round((real_timer() - clock.read(None) / _SECOND) * steps_per_second)

    def read_for_user() -> int | None:
        """Return the clock's time if the user's code has called the timer, or else None."""
        caller = sys._getframe(2)
        if not ownership.is_user_code(caller.f_code.co_filename):
            return None
        return clock.read(DrawSite(caller.f_code.co_name))

    def timer() -> float:
        """Return the timer's value in seconds."""
        now = read_for_user()
        if now is None:
            return float(real_timer())
        return (origin + now * steps_per_second // _SECOND) / steps_per_second

    def timer_ns() -> int:
        """Return the timer's value in nanoseconds."""
        now = read_for_user()
        if now is None:
            return int(real_timer_ns())
        return origin * 10**9 // steps_per_second + now * 1000

    setattr(time, name, timer)
    setattr(time, f"{name}_ns", timer_ns)


def _follow_sleeps(clock: _Clock) -> None:
    """Patch `time.sleep` and `asyncio.sleep` to tell `clock` of the user's sleeps.

    Each sleep still takes its real time.
    """
    real_sleep, real_async_sleep = time.sleep, asyncio.sleep

    def count_sleep(began: int, seconds: float) -> None:
        """Add a finished sleep to the time slept, if it was the user's code that slept."""
        if seconds > 0 and ownership.is_user_code(sys._getframe(2).f_code.co_filename):
            duration = round(seconds * _SECOND)
            _slept.set(_slept.get() + duration)
            clock.note_sleep(until=began + duration)

    def sleep(seconds: float, /) -> None:
        began = clock.read(None)
        real_sleep(seconds)
        count_sleep(began, seconds)

    async def sleep_async(delay: float, result: Any = None) -> Any:
        began = clock.read(None)
        await real_async_sleep(delay)
        count_sleep(began, delay)
        return result

    time.sleep, asyncio.sleep = sleep, sleep_async  # type: ignore[assignment]
