"""How the runs are to be made and judged."""

import os
import shlex
from dataclasses import dataclass
from typing import TYPE_CHECKING

from plandiff.plans.executors import QUIRKS
from plandiff.runtime.pool import Choices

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
    # Whether to record though there is no model to ask, for the services' answers alone.
    record_http: bool = False

    @property
    def record(self) -> bool:
        return self.record_http or bool(self.upstream and not self.samples)


def as_flags(options: Options, choices: Choices) -> list[str]:
    """What `explain`, `accept` and `migrate` need in order to make the same runs."""
    flags = [f"--{side}-sdk={sdk}" for side, sdk in choices.sdk.items() if sdk]
    flags += [f"--old-ref={shlex.quote(choices.old_ref)}"] if choices.old_ref else []
    if options.preserve == QUIRKS.keys():
        return [*flags, "--preserve"]
    return flags + [f"--preserve-only={quirk}" for quirk in sorted(options.preserve)]
