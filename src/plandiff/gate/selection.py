"""This module chooses the runs to make: by name, by target, by shard, and by the SDK's release.

It also makes the fingerprint by which a merge checks that shards come from the same selection.
"""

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
from plandiff.plans.targets._target import MinimumRelease
from plandiff.redaction.marks import match_marks
from plandiff.report.wording import make_visible
from plandiff.runtime.pool import Pool

Selection = Sequence[tuple[Case, Run]]


def select(suite: Suite, keyword: str = "") -> Selection:
    """Return the runs whose "CASE > RUN" contains the keyword, in any letter case.

    Raise UsageError if the suite has no case, or if no run matches.
    """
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
        raise UsageError(
            f"no run matches -k {keyword!r}; give a part of a case's path or of a run's name"
        )
    return selection


def pick_runs(case: Case, name: str | None) -> Selection:
    """Return the case's runs of this name, or all for None. Raise UsageError if there is none.

    The name may also be given as a report shows it.
    """
    # A report shows a name with its newlines and escape codes made visible, and with marks for the
    # secrets that only came to light during the run. The second and third lists allow for that.
    picked = (
        [run for run in case.runs if name in (None, run.name)]
        or [run for run in case.runs if name == make_visible(run.name)]
        or [run for run in case.runs if match_marks(name or "", make_visible(run.name)) is not None]
    )
    if not picked:
        nearest = difflib.get_close_matches(name or "", [run.name for run in case.runs], 5, 0)
        raise UsageError(f"{case.path} has no run {name!r}; it has {', '.join(map(repr, nearest))}")
    return [(case, run) for run in picked]


def with_target(case: Case, target: str | None, *, all_allowed: bool = False) -> Case:
    """Return the case with its runs moved to `target`, or unchanged if that is None.

    With `all_allowed`, the target "all" repeats each run for every target. A program is never
    moved. Raise UsageError for an unknown target.
    """
    if target is None:
        return case
    targets = [name for name in TARGETS if target == name or (all_allowed and target == "all")]
    if not targets:
        raise UsageError(f"there is no target {target!r}; there are {', '.join(TARGETS)}")
    runs = []
    for run in case.runs:
        # A hand-written flow is for one runtime, so `all` leaves it on its own target.
        if run.kind.builds_own_kernel or (run.modern.flow and len(targets) > 1):
            runs.append(run)
        else:
            runs += [replace(run, target=name) for name in targets]
    return replace(case, runs=tuple(runs))


class Shard(NamedTuple):
    """A Shard is one of `total` shares of a selection, numbered from 1."""

    number: int
    total: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Return the shard that text such as "2/4" names, or raise UsageError."""
        found = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if not (found and 1 <= int(found[1]) <= int(found[2]) <= SHARDS):
            raise UsageError(
                f"--shard {text!r} is not I/N, such as 2/4. "
                f"I counts from 1 to N, and N is at most {SHARDS:,}"
            )
        return cls(int(found[1]), int(found[2]))

    def take(self, selection: Sequence[tuple[Case, Run]]) -> list[tuple[Case, Run]]:
        """Return this shard's share of the runs, in the selection's order.

        The runs are sorted and dealt out like cards, so that the runs of a slow case are spread
        too.
        """
        keys = _portable_keys(selection)
        deck = sorted(range(len(keys)), key=keys.__getitem__)
        return [selection[index] for index in sorted(deck[self.number - 1 :: self.total])]


# This shard holds every run.
ALL_RUNS = Shard(1, 1)


def fingerprint(selection: Sequence[tuple[Case, Run]], terms: object) -> str:
    """Return a digest of the selected runs, their case files and the `terms` they are judged on.

    It is the same on every machine, so that shards can be checked to belong together.
    """
    files = {case.path for case, _ in selection}
    contents = sorted(_digest(file) for file in files if file.is_file())
    whole = json.dumps([sorted(_portable_keys(selection)), contents, terms])
    return hashlib.sha256(whole.encode()).hexdigest()[:16]


def _digest(file: Path) -> str:
    """Return the SHA-256 of a file, whatever its line endings."""
    # Git may check a file out with CRLF on one of the machines.
    return hashlib.sha256(b"\n".join(file.read_bytes().splitlines())).hexdigest()


def _portable_keys(selection: Sequence[tuple[Case, Run]]) -> list[tuple[str, str]]:
    """Return the case's relative path and the run's key for each selected run."""
    # The paths are relative, since each machine may have its checkout in another place.
    files = {case.path for case, _ in selection}
    names = {file: Path(os.path.relpath(file)).as_posix() for file in files}
    return [(names[case.path], run.key) for case, run in selection]


def require_supported_sdk(pool: Pool, selection: Selection) -> None:
    """Raise UsageError if any run's target needs a later SDK release than the modern side has."""
    for _, obstacle in _unsupported_runs(pool, selection):
        raise UsageError(f"{obstacle}.\nChoose a later release, or another target.")


def drop_unsupported_runs(pool: Pool, cases: Sequence[Case]) -> tuple[list[Case], list[str]]:
    """Return the cases without the runs whose target needs a later SDK release, and notes on those.

    This is for `--target all`, which leaves such runs out where one named target would be refused.
    """
    # A hand-written flow has no other target to run on, so it stays, to be refused.
    translated = [(case, run) for case in cases for run in case.runs if not run.modern.flow]
    left_out: dict[int, str] = {}
    # A failed build is ignored here, since running the suite meets it again and reports it.
    with suppress(PlandiffError):
        left_out = {id(run): obstacle for run, obstacle in _unsupported_runs(pool, translated)}
    kept = [replace(c, runs=tuple(r for r in c.runs if id(r) not in left_out)) for c in cases]
    return kept, [f"left out: {obstacle}" for obstacle in dict.fromkeys(left_out.values())]


def _unsupported_runs(pool: Pool, selection: Selection) -> Iterator[tuple[Run, str]]:
    """Yield each run whose target needs a later SDK than the modern side has, and the reason."""
    with_floors = [
        (case.project, run, floor) for case, run in selection if (floor := _minimum_release(run))
    ]
    if not with_floors:
        return
    # These imports are slow, and most commands have no run with a minimum release.
    from packaging.version import Version

    from plandiff.environments.installed import release_of

    projects = dict.fromkeys(project for project, _, _ in with_floors)
    in_use = {
        p: release_of(pool.worker_spec(p, "modern").recipe, pool.on_progress) for p in projects
    }
    for project, run, floor in with_floors:
        if (release := in_use[project]) and Version(release.base_version) < Version(floor.release):
            plans = f" for a plan of over {floor.past_steps} steps" if floor.past_steps else ""
            needs = f"the {run.target} target needs Semantic Kernel {floor.release} or later{plans}"
            yield run, f"{needs}, and the modern side has {release}, {floor.reason}"


def _minimum_release(run: Run) -> MinimumRelease | None:
    """Return the earliest SDK release that the run's target supports, or None if any will do."""
    translated_plan = None if run.modern.flow else run.plan
    return target_named(run.target).minimum_release_for(translated_plan)
