"""The one result object. Every report is a view of it, and the JSON report is all of it."""

from collections import Counter
from typing import Any, Literal

from pydantic import BaseModel, Field

from plandiff.cases.case import run_key
from plandiff.cases.project import Side
from plandiff.compare.differences import Difference
from plandiff.limits import SHARDS
from plandiff.trace import Trace

REPORT_FORMAT = 1

Verdict = Literal["same", "accepted", "diverged", "unmet", "error"]
EXIT_CODES: dict[Verdict, int] = {"same": 0, "accepted": 0, "diverged": 1, "unmet": 1, "error": 3}


class Samples(BaseModel):
    """How often a real model was asked, and took the plan's steps with the plan's arguments."""

    taken: int
    followed_plan: int


class Unseen(BaseModel):
    side: Side
    kind: str
    detail: str


class RunResult(BaseModel):
    case: str
    name: str
    target: str = "kernel"
    line: int = 1
    # Those of the command that bear on the result, for the commands that a report suggests.
    options: list[str] = Field(default_factory=list)
    verdict: Verdict
    old: Trace
    modern: Trace
    differences: list[Difference] = Field(default_factory=list)
    # What the run is known not to have compared.
    unseen: list[Unseen] = Field(default_factory=list)
    # Why the verdict is `unmet` or `error`.
    problems: list[str] = Field(default_factory=list)
    # What is worth knowing, but does not change the verdict.
    notes: list[str] = Field(default_factory=list)
    # The acceptance's reason, if there is one.
    reason: str | None = None
    # With --samples. The rest of the result is then that of the worst sample.
    samples: Samples | None = None
    # The name that the case knows it by, even if a secret that the run made is in it.
    own_name: str = Field("", exclude=True)
    # Why it would be `unmet` if all its differences were accepted.
    unearned: str | None = Field(None, exclude=True)
    # The records of its acceptance that still match a difference.
    records_used: list[dict[str, Any]] = Field(default_factory=list, exclude=True)
    rules_matched: set[str] = Field(default_factory=set, exclude=True)

    @property
    def key(self) -> str:
        return run_key(self.name, self.target)

    @property
    def passed(self) -> bool:
        return EXIT_CODES[self.verdict] == 0

    @property
    def is_quiet(self) -> bool:
        """Whether there is nothing to say of it."""
        return self.verdict == "same" and not (self.notes or self.unseen)

    def side(self, side: Side) -> Trace:
        return self.old if side == "old" else self.modern

    def lead(self) -> Difference | None:
        """The difference to show first. One that is accepted already is not news."""
        fresh = [difference for difference in self.differences if not difference.accepted]
        return next(iter(fresh or self.differences), None)

    def causes(self) -> list[str]:
        """The causes that are not mere consequences, in order."""
        named = [d.cause for d in self.differences if d.cause != "knock-on"]
        return list(dict.fromkeys(named))


class Part(BaseModel):
    """What one `plandiff run` set out to do. Without --shard, it is shard 1 of 1."""

    # A fingerprint of the whole selection, which all of its shards share.
    suite: str
    shard: int = Field(ge=1, le=SHARDS)
    shards: int = Field(ge=1, le=SHARDS)
    selected: int = Field(ge=0)


class Report(BaseModel):
    format: int = REPORT_FORMAT
    parts: list[Part] = Field(default_factory=list)
    # Set by a merge alone: a shard that is still on its own is judged by its own runs.
    missing_shards: list[int] = Field(default_factory=list)
    runs: list[RunResult] = Field(default_factory=list)
    # What concerns the suite and no one run.
    notes: list[str] = Field(default_factory=list)

    def exit_code(self) -> int:
        if self.missing_shards:
            return EXIT_CODES["error"]
        least = EXIT_CODES["unmet"] if self._unfinished() else 0
        return max([least, *(EXIT_CODES[run.verdict] for run in self.runs)])

    def omissions(self) -> list[str]:
        """Why the report cannot pass, whatever the verdicts in it."""
        omissions = []
        if missing := self.missing_shards:
            listed = ", ".join(map(str, missing[:20])) + ", ..." * (len(missing) > 20)
            omissions.append(f"the report lacks shard{'s' * (len(missing) > 1)} {listed}")
        if left := self._unfinished():
            omissions.append(
                f"stopped at the first failure, with {left:,} run{'s' * (left > 1)} to go"
            )
        return omissions

    def _unfinished(self) -> int:
        return max(sum(part.selected for part in self.parts) - len(self.runs), 0)

    def verdicts(self) -> Counter[Verdict]:
        return Counter(run.verdict for run in self.runs)
