"""Choosing the runs to make: by name, by target, by shard, and by what the SDK's release allows."""

import difflib
import hashlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

from plandiff.cases.case import Case, Run, Suite
from plandiff.errors import PlandiffError, UsageError
from plandiff.limits import SHARDS
from plandiff.plans.targets import TARGETS, target_named
from plandiff.plans.targets._target import Floor
from plandiff.redaction.marks import bind
from plandiff.report.wording import visible
from plandiff.runtime.pool import Pool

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
    runs = []
    for run in case.runs:
        # A hand-written flow is for one runtime, so `all` leaves it on its own target.
        if run.kind.builds_own_kernel or (run.modern.flow and len(wanted) > 1):
            runs.append(run)
        else:
            runs += [replace(run, target=name) for name in wanted]
    return replace(case, runs=tuple(runs))


class Shard(NamedTuple):
    number: int
    total: int

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if not (found and 1 <= int(found[1]) <= int(found[2]) <= SHARDS):
            raise UsageError(
                f"--shard {text!r} is not I/N, such as 2/4. "
                f"I counts from 1 to N, and N is at most {SHARDS:,}"
            )
        return cls(int(found[1]), int(found[2]))

    def take(self, selection: Sequence[tuple[Case, Run]]) -> list[tuple[Case, Run]]:
        """Deal the runs out like cards, so that the runs of a slow case are spread too."""
        keys = _keys(selection)
        deck = sorted(range(len(keys)), key=keys.__getitem__)
        return [selection[index] for index in sorted(deck[self.number - 1 :: self.total])]


WHOLE = Shard(1, 1)


def fingerprint(selection: Sequence[tuple[Case, Run]], terms: object) -> str:
    """The same wherever the same runs, of the same case files, are judged on the same terms."""
    files = {case.path for case, _ in selection}
    contents = sorted(_digest(file) for file in files if file.is_file())
    whole = json.dumps([sorted(_keys(selection)), contents, terms])
    return hashlib.sha256(whole.encode()).hexdigest()[:16]


def _digest(file: Path) -> str:
    # By lines, since git may check a file out with CRLF on one of the machines.
    return hashlib.sha256(b"\n".join(file.read_bytes().splitlines())).hexdigest()


def _keys(selection: Sequence[tuple[Case, Run]]) -> list[tuple[str, str]]:
    # Relative, since each machine may have its checkout in another place.
    files = {case.path for case, _ in selection}
    names = {file: Path(os.path.relpath(file)).as_posix() for file in files}
    return [(names[case.path], run.key) for case, run in selection]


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
