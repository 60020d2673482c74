"""Choosing the runs, and the target that they are for."""

import difflib
from collections.abc import Sequence
from dataclasses import replace

from plandiff.cases.case import Case, Run, Suite
from plandiff.errors import UsageError
from plandiff.plans.targets import TARGETS
from plandiff.redaction.marks import bind
from plandiff.report.wording import visible

Selection = Sequence[tuple[Case, Run]]


def select(suite: Suite, keyword: str = "") -> Selection:
    selection = [
        (case, run)
        for case in suite.cases
        for run in case.runs
        if keyword.casefold() in f"{case.path.as_posix()} > {run.name}".casefold()
    ]
    if not suite.cases:
        raise UsageError(
            "no case was found; a case is a YAML file with `plan`, `program` or `runs`"
        )
    if not selection:
        raise UsageError(f"no run matches -k {keyword!r}")
    return selection


def pick_runs(case: Case, name: str | None) -> Selection:
    # A suggested command cannot hold a newline or an escape code. And a report takes out of a name
    # the secrets that only the run itself brought to light.
    picked = (
        [run for run in case.runs if name in (None, run.name)]
        or [run for run in case.runs if name == visible(run.name)]
        or [run for run in case.runs if bind(name or "", visible(run.name)) is not None]
    )
    if not picked:
        nearest = difflib.get_close_matches(name or "", [run.name for run in case.runs], 5, 0)
        raise UsageError(f"{case.path} has no run {name!r}; it has {', '.join(map(repr, nearest))}")
    return [(case, run) for run in picked]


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
        # A hand-written flow is for one runtime, so `all` leaves it on its own. So is a program.
        for name in ([run.target] if run.is_program or (run.modern.flow and wanted[1:]) else wanted)
    ]
    return replace(case, runs=tuple(runs))
