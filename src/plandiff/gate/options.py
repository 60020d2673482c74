"""How the runs are to be made and judged."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from plandiff.replay.upstream import Upstream


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Options:
    strict: bool = False
    repeat: int = 1
    jobs: int = 1
    # The quirks that translations keep.
    preserve: frozenset[str] = frozenset()
    # A real model. It is recorded, unless it is to choose the steps `samples` times for each run.
    upstream: "Upstream | None" = None
    samples: int = 0
