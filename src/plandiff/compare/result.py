"""This module defines the result of a run, and the report that holds a suite's results.

Every output format is a view of a Report, and the JSON report is the whole of one.
"""

from collections import Counter
from typing import Any, Literal

from pydantic import BaseModel, Field

from plandiff.cases.case import run_key
from plandiff.cases.project import Side
from plandiff.compare.differences import CodeLines, Difference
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


class UnseenCode(CodeLines):
    """UnseenCode names lines that differ from the old side's commit, and that no run reached."""

    side: Side = "modern"
    kind: str = "code"
    detail: str
    # What would reach the lines, or "" if that is not plain.
    hint: str = ""
    # The first line of the outermost block around these lines that no run entered.
    block: int = 0
    # Whether the lines themselves ran, as a `def` does when its function is never called.
    ran: bool = False


class Coverage(BaseModel):
    """Coverage says how much of the change since the old side's commit the runs have reached."""

    # The number of changed lines that hold code, and the number of those that ran.
    changed: int
    ran: int
    # Those changed lines. A prompt file is listed with none, since its lines are not counted.
    files: list[CodeLines] = Field(default_factory=list)
    # Why other runs may reach more: this is one "shard", or only a "selection" of the runs.
    partial: list[Literal["shard", "selection"]] = Field(default_factory=list)
    # The percentage of the changed lines that has to run, and whether anything unseen fails.
    minimum: float = 0
    unseen_fails: bool = False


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
    rules_matched: list[str] = Field(default_factory=list)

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
    # This is None unless the old side's code comes from a commit.
    coverage: Coverage | None = None
    unseen: list[UnseenCode] = Field(default_factory=list)

    def exit_code(self) -> int:
        """Return the worst exit code of the runs.

        A report also fails if it lacks runs or shards, or if too little of the change has run.
        """
        if self.missing_shards:
            return EXIT_CODES["error"]
        least = EXIT_CODES["unmet"] if self._unfinished_count() or self.coverage_failure() else 0
        return max([least, *(EXIT_CODES[run.verdict] for run in self.runs)])

    def coverage_failure(self) -> str | None:
        """Return the reason why the coverage of the change fails the gate, or None if it does not.

        One shard is never failed, since the others may reach the rest. Their merge is judged.
        """
        coverage = self.coverage
        if coverage is None or "shard" in coverage.partial:
            return None
        if 100 * coverage.ran < coverage.minimum * coverage.changed:
            # Rounding up could make a share that falls short look as if it were enough.
            percent = 1000 * coverage.ran // coverage.changed / 10
            return (
                f"{percent:g}% of the changed lines ran, and --min-coverage is {coverage.minimum:g}"
            )
        if coverage.unseen_fails and self.unseen:
            return "`unseen` is `fail`, and no run reached some of the change"
        return None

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
