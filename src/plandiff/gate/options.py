"""This module holds the command-line options that say how runs are made and judged."""

import os
import shlex
from dataclasses import dataclass
from typing import TYPE_CHECKING

from plandiff.plans.executors import QUIRKS
from plandiff.runtime.pool import EnvironmentOptions

if TYPE_CHECKING:
    from plandiff.replay.upstream import Upstream


def core_count() -> int:
    """Return the number of CPU cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@dataclass(frozen=True)
class Options:
    """Options holds the settings of one command that apply to all of its runs."""

    # Whether acceptances are ignored.
    strict: bool = False
    # The number of times that each side is run, to find out whether it varies by itself.
    repeat: int = 1
    # The number of runs that may be under way at a time.
    jobs: int = 1
    # The old executor's quirks that a plan's translation keeps.
    preserve: frozenset[str] = frozenset()
    # The real model to ask. Its replies are recorded, unless `samples` is set.
    upstream: "Upstream | None" = None
    # The number of times that the real model is to choose the steps of each run.
    samples: int = 0
    # Whether to record the answers of HTTP services, even if there is no model to ask.
    record_http: bool = False

    @property
    def record(self) -> bool:
        """Check whether real answers, from the model or from services, are to be recorded."""
        return self.record_http or bool(self.upstream and not self.samples)


def as_flags(options: Options, choices: EnvironmentOptions) -> list[str]:
    """Return the flags that `explain`, `accept` and `migrate` need to make the same runs."""
    flags = [f"--{side}-sdk={sdk}" for side, sdk in choices.sdk.items() if sdk]
    if choices.old_ref:
        flags.append(f"--old-ref={shlex.quote(choices.old_ref)}")
    if options.preserve == QUIRKS.keys():
        return [*flags, "--preserve"]
    return flags + [f"--preserve-only={quirk}" for quirk in sorted(options.preserve)]
