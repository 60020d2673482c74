"""What every command that runs cases does first: start the workers, and pick the runs."""

import difflib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from plandiff.cases.case import TARGETS, Case, Run
from plandiff.cases.settings import load_project
from plandiff.cli.console import progress
from plandiff.errors import UsageError
from plandiff.runtime.pool import Choices, Pool


@contextmanager
def warm_pool(
    paths: Sequence[Path], python: str | None, old_sdk: str | None, modern_sdk: str | None
) -> Iterator[Pool]:
    """The SDKs take seconds to import, so that begins before anything else is read or imported."""
    with Pool(Choices(python, {"old": old_sdk, "modern": modern_sdk}), progress) as pool:
        # Loading the cases meets the same mistake, and lists it with all the others.
        with suppress(UsageError):
            if paths[0].exists():
                pool.warm_up(load_project(paths[0] if paths[0].is_dir() else paths[0].parent))
        yield pool


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def pick_runs(case: Case, name: str | None) -> list[tuple[Case, Run]]:
    from plandiff.report.wording import visible

    picked = [(case, run) for run in case.runs if name in (None, run.name)]
    # As a suggested command spells it, which cannot hold a newline or an escape code.
    picked = picked or [(case, run) for run in case.runs if name == visible(run.name)]
    picked = picked or [(case, run) for run in case.runs if _is_reported_as(name or "", run)]
    if not picked:
        nearest = difflib.get_close_matches(name or "", [run.name for run in case.runs], 5, 0)
        raise UsageError(f"{case.path} has no run {name!r}; it has {', '.join(map(repr, nearest))}")
    return picked


def _is_reported_as(name: str, run: Run) -> bool:
    """A report also takes out of a name the secrets that only the run itself brought to light."""
    from plandiff.redaction.marks import bind
    from plandiff.report.wording import visible

    return bind(name, visible(run.name)) is not None


def quirks_to_keep(everything: bool, only: Sequence[str] | None) -> frozenset[str]:
    if not (everything or only):
        return frozenset()
    from plandiff.plans.flows.preserving import QUIRKS

    for cause in only or ():
        if cause not in QUIRKS:
            raise UsageError(f"a flow cannot preserve {cause!r}. It can keep: {', '.join(QUIRKS)}")
    return frozenset(only or QUIRKS)


def aim(case: Case, target: str | None, *, all_allowed: bool = False) -> Case:
    """The case with its runs on the target that the command line names, if it names one."""
    if target is None:
        return case
    wanted = [name for name in TARGETS if target == name or (all_allowed and target == "all")]
    if not wanted:
        raise UsageError(f"there is no target {target!r}; there are {', '.join(TARGETS)}")
    runs = [
        replace(run, target=name)
        for run in case.runs
        # A hand-written flow is for one runtime, so `all` leaves it on its own.
        for name in ([run.target] if run.modern.flow and target == "all" else wanted)
    ]
    return replace(case, runs=tuple(runs))
