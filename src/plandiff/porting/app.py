"""All that a rewrite may know of the app, and what the rewrites decide for it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from plandiff.cases.case import Case, Run
from plandiff.environments.history import Api
from plandiff.plans.plan import Plan
from plandiff.porting.sdk_names import SdkNames
from plandiff.porting.values import Values
from plandiff.worker.wire import Contract

Form = Literal["flow", "function-calling"]


class Captured(NamedTuple):
    """A plan that a case holds."""

    match: str
    goal: str
    plan: Plan
    case: Case
    run: Run

    @property
    def key(self) -> tuple[Path, str]:
        """Return what identifies the run that the plan is from."""
        return self.case.path, self.run.name


class Choice(NamedTuple):
    """What has taken a planner's place, and why."""

    file: Path
    line: int
    cell: int | None
    form: Form
    module: Path
    reason: str


class Replacement(NamedTuple):
    form: Form
    reason: str
    # What the app is to call it.
    name: str
    module: str
    source: str


@dataclass
class App:
    values: Values
    api: Api
    sdk: SdkNames
    captured: list[Captured] = field(default_factory=list)
    forced: Form | None = None
    # The old side's functions, by the key of each captured plan that is to become a flow.
    contracts: dict[tuple[Path, str], list[Contract]] = field(default_factory=dict)
    # By the call that asked for the plan.
    replacements: dict[object, Replacement] = field(default_factory=dict)
    choices: list[Choice] = field(default_factory=list)
    # The new modules, with their source.
    modules: dict[Path, str] = field(default_factory=dict)
    keeps_azure_version: bool = False
    notes: list[str] = field(default_factory=list)
