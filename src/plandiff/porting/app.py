"""All that a rewrite may know of the app, and what the rewrites decide for it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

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
    # The old side's, of the functions that it calls. It runs that side to find them.
    contracts: Callable[[], list[Contract]]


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
    captured: Callable[[], list[Captured]] = list
    forced: Form | None = None
    # By the call that asked for the plan.
    replacements: dict[object, Replacement] = field(default_factory=dict)
    choices: list[Choice] = field(default_factory=list)
    # The new modules, with their source.
    modules: dict[Path, str] = field(default_factory=dict)
    keeps_azure_version: bool = False
    notes: list[str] = field(default_factory=list)
