"""The one result object. Every report is a view of it, and the JSON report is all of it."""

from collections import Counter
from typing import Literal

from pydantic import BaseModel, Field

from plandiff.cases.model import Side
from plandiff.compare.differences import Difference
from plandiff.compare.trace import Trace

REPORT_FORMAT = 1

Verdict = Literal["same", "accepted", "diverged", "unmet", "error"]
EXIT_CODES: dict[Verdict, int] = {"same": 0, "accepted": 0, "diverged": 1, "unmet": 1, "error": 3}


class RunResult(BaseModel):
    case: str
    name: str
    line: int = 1
    verdict: Verdict
    old: Trace
    modern: Trace
    differences: list[Difference] = []
    # Why the verdict is `unmet` or `error`.
    problems: list[str] = []
    # What is worth knowing, but does not change the verdict.
    notes: list[str] = []
    # The acceptance's reason, if there is one.
    reason: str | None = None
    rules_matched: set[str] = Field(set(), exclude=True)

    @property
    def passed(self) -> bool:
        return EXIT_CODES[self.verdict] == 0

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


class Report(BaseModel):
    format: int = REPORT_FORMAT
    runs: list[RunResult] = []
    # What concerns the suite and no one run.
    notes: list[str] = []

    def exit_code(self) -> int:
        return max((EXIT_CODES[run.verdict] for run in self.runs), default=0)

    def verdicts(self) -> Counter[Verdict]:
        return Counter(run.verdict for run in self.runs)
