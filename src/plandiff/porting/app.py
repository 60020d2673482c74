"""This module holds what the rewrites may know about the app, and what they decide for it."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from plandiff.cases.case import Case, Run
from plandiff.environments.api import Api
from plandiff.environments.history import ReleaseBehavior
from plandiff.plans.plan import Plan
from plandiff.porting.sdk_names import SdkNames
from plandiff.porting.values import Values
from plandiff.worker.wire import Contract

# A planner is replaced by a flow, which makes a fixed plan's calls, or by function calling.
ReplacementForm = Literal["flow", "function-calling"]


class CapturedPlan(NamedTuple):
    """A CapturedPlan is a plan that a run of one of the project's cases holds."""

    # This regular expression finds the goals that the plan is for. It is empty for any goal.
    goal_pattern: str
    goal: str
    plan: Plan
    case: Case
    run: Run

    @property
    def run_key(self) -> tuple[Path, str]:
        """Return the case's path and the run's name, which identify the plan's run."""
        return self.case.path, self.run.name


class PlannerChoice(NamedTuple):
    """A PlannerChoice records what replaced a planner at one place in the app, and why.

    The names of the fields are keys of the JSON that `plandiff port` writes.
    """

    file: Path
    line: int
    cell: int | None
    form: ReplacementForm
    # This is the generated file that the app now calls.
    module: Path
    reason: str


class Replacement(NamedTuple):
    """A Replacement is a generated module whose function takes a planner's place."""

    form: ReplacementForm
    reason: str
    # This is the name under which the app should import the function.
    function_name: str
    module_name: str
    source: str
    # A short flow has these parameters after the kernel. Any other module has a `run`, which takes
    # the arguments as one mapping, and then this is None.
    parameters: Sequence[str] | None = None


@dataclass(eq=False)
class App:
    """An App holds what is known of the code being ported, and collects what rewrites decide."""

    values: Values
    # This says how the app's old release of the SDK behaved.
    api: ReleaseBehavior
    modern_sdk: SdkNames
    # These hold the signatures of the old release and of the modern one.
    old_signatures: Api
    modern_signatures: Api
    # This holds the text of each file that may belong to one of the app's prompts.
    prompt_files: Mapping[Path, str] = field(default_factory=dict)
    # These are the model's variables that the code or a sample of its environment names.
    variables: Set[str] = frozenset()
    captured_plans: list[CapturedPlan] = field(default_factory=list)
    # This is the value of --planner.
    forced_form: ReplacementForm | None = None
    # These are the old side's functions, by the `run_key` of each plan that is to become a flow.
    contracts: dict[tuple[Path, str], list[Contract]] = field(default_factory=dict)
    # These are the replacements made so far, by the call that asked the planner for a plan.
    replacements: dict[object, Replacement] = field(default_factory=dict)
    planner_choices: list[PlannerChoice] = field(default_factory=list)
    # This maps the path of each generated module to its source.
    new_modules: dict[Path, str] = field(default_factory=dict)
    # These prompt files have become code, so they need no change.
    inlined_files: set[Path] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
