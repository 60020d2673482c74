"""What a rule finds, and where."""

from dataclasses import dataclass, field
from pathlib import Path

from plandiff.errors import PlandiffError
from plandiff.plans.executors.executor import Severity
from plandiff.plans.rules import RULES


@dataclass(frozen=True)
class Location:
    file: Path
    line: int
    column: int | None = None

    def __str__(self) -> str:
        return f"{self.file.as_posix()}:{self.line}" + (f":{self.column}" if self.column else "")


@dataclass(frozen=True)
class Finding:
    rule: str
    # It holds no step's number, so that it reads the same after a run's edits.
    message: str
    # In the plan's text, from 1.
    line: int = 1
    column: int | None = None
    step: int | None = None
    # Where this finding has a more exact one than its rule.
    own_remedy: str = ""
    # The rules see only a plan, so the review fills this in.
    location: Location = field(default=Location(Path(), 0))

    @property
    def severity(self) -> Severity:
        return RULES[self.rule].severity

    @property
    def remedy(self) -> str:
        return self.own_remedy or RULES[self.rule].remedy


@dataclass
class Review:
    cases: int = 0
    findings: list[Finding] = field(default_factory=list)
    # Why the old side could not describe some code, and the first case that uses it.
    unchecked: dict[str, Location] = field(default_factory=dict)

    def of(self, severity: Severity) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == severity]

    def exit_code(self) -> int:
        return PlandiffError.exit_code if self.unchecked else int(bool(self.of("error")))
