"""Keeping a target off the SDK releases that it cannot run on, where it would seem to diverge."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from plandiff.cases.case import Case, Run
from plandiff.errors import PlandiffError, UsageError
from plandiff.gate.selecting import Selection
from plandiff.plans.targets import target_named
from plandiff.plans.targets._target import Floor
from plandiff.runtime.pool import Pool


def refuse(pool: Pool, selection: Selection) -> None:
    for _, obstacle in _obstacles(pool, selection):
        raise UsageError(f"{obstacle}.\nChoose a later release, or another target.")


def leave_out(pool: Pool, cases: Sequence[Case]) -> tuple[list[Case], list[str]]:
    """For `--target all`: the cases without the runs that it cannot make, and notes that say so."""
    # A hand-written flow has no other target to run on, so it stays, to be refused.
    made = [(case, run) for case in cases for run in case.runs if not run.modern.flow]
    left_out: dict[int, str] = {}
    # The suite meets a failed build again, and puts it into the reports.
    with suppress(PlandiffError):
        left_out = {id(run): obstacle for run, obstacle in _obstacles(pool, made)}
    kept = [replace(c, runs=tuple(r for r in c.runs if id(r) not in left_out)) for c in cases]
    return kept, [f"left out: {obstacle}" for obstacle in dict.fromkeys(left_out.values())]


def _obstacles(pool: Pool, selection: Selection) -> Iterator[tuple[Run, str]]:
    bound = [(case.project, run, floor) for case, run in selection if (floor := _floor(run))]
    if not bound:
        return
    # Late, since most commands have no such run.
    from packaging.version import Version

    from plandiff.environments.installed import release_of

    projects = dict.fromkeys(project for project, _, _ in bound)
    in_use = {p: release_of(pool.seat(p, "modern").recipe, pool.say) for p in projects}
    for project, run, floor in bound:
        if (release := in_use[project]) and Version(release.base_version) < Version(floor.release):
            plans = f" for a plan of over {floor.past_steps} steps" if floor.past_steps else ""
            needs = f"the {run.target} target needs Semantic Kernel {floor.release} or later{plans}"
            yield run, f"{needs}, and the modern side has {release}, {floor.reason}"


def _floor(run: Run) -> Floor | None:
    written = None if run.modern.flow else run.plan
    return target_named(run.target).floor_for(written)
