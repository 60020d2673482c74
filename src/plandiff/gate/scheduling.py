"""Keeping several runs going at once, and handing them over in order."""

import itertools
from collections import deque
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait

from plandiff.gate.sides import Attempt
from plandiff.runtime.workers import Reply

# How far the runs that are done may get ahead of a slow one, whose result must come first.
_LOOKAHEAD = 256


def in_order(runs: Iterator[list[Attempt]], at_once: int) -> Iterator[list[Attempt]]:
    """Taking a run from `runs` starts it. Each is given when it and all before it are done."""
    started: deque[list[Attempt]] = deque()
    busy: list[list[Future[Reply]]] = []
    while True:
        busy = [left for replies in busy if (left := [r for r in replies if not r.done()])]
        if started and all(attempt.reply.done() for attempt in started[0]):
            yield started.popleft()
        elif len(busy) < at_once and len(started) < _LOOKAHEAD and (fresh := next(runs, None)):
            started.append(fresh)
            busy.append([attempt.reply for attempt in fresh])
        elif started:
            wait(list(itertools.chain(*busy)), return_when=FIRST_COMPLETED)
        else:
            return
