"""This module defines the result of a run, and the report that holds a suite's results.

Every output format is a view of a Report, and the JSON report is the whole of one.
"""

from collections import Counter
from typing import Any, Literal

from pydantic import BaseModel, Field

from plandiff.cases.case import run_key
from plandiff.cases.project import Side
from plandiff.compare.differences import Difference
from plandiff.limits import SHARDS
from plandiff.trace import Trace

REPORT_FORMAT = 1
_MOST_SHARDS_LISTED = 20

Verdict = Literal["same", "accepted", "diverged", "unmet", "error"]
EXIT_CODES: dict[Verdict, int] = {"same": 0, "accepted": 0, "diverged": 1, "unmet": 1, "error": 3}


class Samples(BaseModel):
    """Samples counts how often a real model was asked, and how often it followed the plan.

    To follow the plan is to take the plan's steps with the plan's arguments.
    """

    taken: int
    followed_plan: int


class Unseen(BaseModel):
    """An Unseen names something that a side did, or would have done, that was not compared."""

    side: Side
    kind: str
    detail: str


class RunResult(BaseModel):
    """A RunResult holds one run's two traces, the differences between them, and the verdict."""

    case: str
    name: str
    target: str = "kernel"
    line: int = 1
    # The command-line options that affect the result, for the commands that a report suggests.
    options: list[str] = Field(default_factory=list)
    verdict: Verdict
    old: Trace
    modern: Trace
    differences: list[Difference] = Field(default_factory=list)
    # The things that the run is known not to have compared.
    unseen: list[Unseen] = Field(default_factory=list)
    # The reasons why the verdict is `unmet` or `error`.
    problems: list[str] = Field(default_factory=list)
    # Remarks that are worth knowing, but do not change the verdict.
    notes: list[str] = Field(default_factory=list)
    # The reason stored with the run's acceptance, if that covers any difference.
    reason: str | None = None
    # The counts that --samples gives. The other fields then describe the worst sample.
    samples: Samples | None = None
    # The run's name as the case has it. In `name`, a secret that the run produced is redacted.
    own_name: str = Field("", exclude=True)
    # The reason why the run would be `unmet` even if all its differences were accepted.
    unearned: str | None = Field(None, exclude=True)
    # The records of the run's acceptance that still match a difference.
    records_used: list[dict[str, Any]] = Field(default_factory=list, exclude=True)
    # The names of the `compare` rules that matched something in this run.
    rules_matched: set[str] = Field(default_factory=set, exclude=True)

    @property
    def key(self) -> str:
        """Return the run's name, followed by its target if that is not the default."""
        return run_key(self.name, self.target)

    @property
    def passed(self) -> bool:
        return EXIT_CODES[self.verdict] == 0

    @property
    def is_quiet(self) -> bool:
        """Check whether the sides are the same, with no note and nothing unseen to report."""
        return self.verdict == "same" and not (self.notes or self.unseen)

    def side(self, side: Side) -> Trace:
        """Return the trace of the given side."""
        return self.old if side == "old" else self.modern

    def lead_difference(self) -> Difference | None:
        """Return the first unaccepted difference, or else the first of all, or None if none."""
        unaccepted = [difference for difference in self.differences if not difference.accepted]
        return next(iter(unaccepted or self.differences), None)

    def causes(self) -> list[str]:
        """Return the distinct causes of the differences in order, leaving out `knock-on`."""
        named = [d.cause for d in self.differences if d.cause != "knock-on"]
        return list(dict.fromkeys(named))


class Part(BaseModel):
    """A Part records what one `plandiff run` set out to do. Without --shard, it is shard 1 of 1."""

    # A fingerprint of the whole selection, which all of its shards share.
    suite: str
    shard: int = Field(ge=1, le=SHARDS)
    shards: int = Field(ge=1, le=SHARDS)
    # The number of runs that this shard was to make.
    selected: int = Field(ge=0)


class Report(BaseModel):
    """A Report holds the results of one `plandiff run`, or of several shards that were merged."""

    format: int = REPORT_FORMAT
    parts: list[Part] = Field(default_factory=list)
    # The shards that a merge did not find. A shard that is not merged is judged by its runs alone.
    missing_shards: list[int] = Field(default_factory=list)
    runs: list[RunResult] = Field(default_factory=list)
    # Remarks on the suite as a whole.
    notes: list[str] = Field(default_factory=list)

    def exit_code(self) -> int:
        """Return the worst exit code of the runs. A report that lacks runs or shards fails."""
        if self.missing_shards:
            return EXIT_CODES["error"]
        least = EXIT_CODES["unmet"] if self._unfinished_count() else 0
        return max([least, *(EXIT_CODES[run.verdict] for run in self.runs)])

    def omissions(self) -> list[str]:
        """Return sentences on the missing shards and runs, which fail it whatever its verdicts."""
        omissions = []
        if missing := self.missing_shards:
            listed = ", ".join(map(str, missing[:_MOST_SHARDS_LISTED]))
            if len(missing) > _MOST_SHARDS_LISTED:
                listed += ", ..."
            noun = "shards" if len(missing) > 1 else "shard"
            omissions.append(f"the report lacks {noun} {listed}")
        if remaining := self._unfinished_count():
            noun = "runs" if remaining > 1 else "run"
            omissions.append(f"stopped at the first failure, with {remaining:,} {noun} to go")
        return omissions

    def _unfinished_count(self) -> int:
        """Return how many of the selected runs have no result."""
        return max(sum(part.selected for part in self.parts) - len(self.runs), 0)

    def verdicts(self) -> Counter[Verdict]:
        """Return how many runs have each verdict."""
        return Counter(run.verdict for run in self.runs)
