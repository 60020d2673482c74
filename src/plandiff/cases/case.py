"""Define a loaded case, in which defaults and overrides are applied and paths are absolute."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from plandiff.cases.kinds import FLOW, PLAN, PROGRAM, RunKind
from plandiff.cases.project import Project, Side
from plandiff.cases.tables import Compare, Expect, Fault, Memory, Model
from plandiff.plans.plan import Plan
from plandiff.worker.wire import StubCall

NetworkMode = Literal["live", "replay"]
UnseenPolicy = Literal["note", "fail"]


@dataclass(frozen=True)
class Reference:
    """A Reference locates some of the user's code: a file, a module, a folder or an OpenAPI file.

    Only a reference to a class, a function or an app has a `name`.
    """

    kind: Literal["file", "module", "folder", "openapi"]
    location: str
    name: str = ""

    @property
    def folder(self) -> str:
        """Return the folder that holds the referenced file, or else the location itself."""
        return os.path.dirname(self.location) if self.kind in ("file", "openapi") else self.location

    @property
    def is_notebook(self) -> bool:
        return self.kind == "file" and self.location.lower().endswith(".ipynb")


@dataclass(frozen=True)
class Plugin:
    """A Plugin says where a plugin's code is, and how to construct the plugin."""

    use: Reference
    # The constructor's arguments, from `with`. "$kernel" and "$memory" stand for those objects.
    arguments: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Code:
    """A Code holds the references to all of the user's code for one side of a run."""

    plugins: dict[str, Plugin] = field(default_factory=dict)
    kernel: Reference | None = None
    flow: Reference | None = None
    observe: Reference | None = None
    program: Reference | None = None
    web: Reference | None = None

    @property
    def entry(self) -> Reference | None:
        """Return the app's entry point if the side runs a program or a web app, or else None."""
        return self.program or self.web

    @property
    def style(self) -> Literal["script", "notebook", "web"]:
        """Return how the side's program is started. Anything else counts as a script."""
        if self.web:
            return "web"
        if self.program and self.program.is_notebook:
            return "notebook"
        return "script"

    def path_references(self) -> dict[str, Reference]:
        """Return the references to files and folders, by case key, such as `plugins.Text`."""
        references = {key: value for key, value in vars(self).items() if key != "plugins"}
        for name, plugin in self.plugins.items():
            references[f"plugins.{name}"] = plugin.use
        return {
            key: reference
            for key, reference in references.items()
            if reference and reference.kind != "module"
        }


@dataclass(frozen=True)
class Answer:
    """An Answer is a service's response to an HTTP request, either scripted or recorded."""

    status: int
    headers: dict[str, Any]
    # The body. A streamed body is the list of its pieces.
    body: str | list[str]
    # Whether `body` is the base64 of the bytes that were received. If not, `body` is their text,
    # and `charset` and `compression` say how that text was encoded.
    is_base64: bool = False
    charset: str = "utf-8"
    compression: str = ""
    # Whether the body was compressed only because the client had offered to accept that.
    is_negotiated: bool = False
    # The reason phrase, if it is not the usual one for the status.
    reason: str = ""


@dataclass(frozen=True)
class HttpRule:
    """An HttpRule answers the HTTP requests whose `METHOD URL` matches the pattern `match`."""

    match: str
    answer: Answer
    times: int | None = None


@dataclass(frozen=True)
class Pause:
    """A Pause stops a run after step `after`, and says how to resume it in a new process."""

    after: int
    # The answer to the waiting step: "confirm", "deny", "interrupt", or {"result": text} for a
    # step that was done outside.
    answer: str | dict[str, str] = "confirm"
    # The plan to resume with, if the plan is edited during the pause.
    plan: Plan | None = None


@dataclass(frozen=True)
class GoalPlan:
    """A GoalPlan is the model's reply when a program's planner has a goal that matches `match`."""

    match: str
    plan: Plan
    times: int | None = None
    # What the model says after making the plan's calls as tools, in place of the last result.
    answer: str | None = None


@dataclass(frozen=True)
class Visit:
    """A Visit is one HTTP request that plandiff sends to the app's server."""

    method: str
    path: str
    headers: dict[str, str] = field(default_factory=dict)
    # The request's body under the key `json`, `form`, `parts`, `body` or `base64`, if it has one.
    content: dict[str, Any] = field(default_factory=dict)
    port: int | None = None


def run_key(name: str, target: str) -> str:
    """Return the key that identifies a run in acceptances and reports.

    The key names any target but the default, because each target is accepted separately.
    """
    return name if target == "kernel" else f"{name} [{target}]"


@dataclass(frozen=True)
class Run:
    """A Run holds everything that is needed to execute one of a case's runs on both sides.

    Most fields are the case keys of the same name, which docs/cases.md describes.
    """

    name: str
    line: int
    old: Code
    modern: Code
    # The plan after the run's edits. A stepwise planner or a program has None, and a run with a
    # flow on both sides needs no plan.
    plan: Plan | None
    edited: bool = False
    planner: str = "sequential"
    goal: str = ""
    allow_missing_functions: bool = False
    timeout: float = 30.0
    # A call that fails in the same way this many times is taken for an endless loop.
    retry_limit: int = 20
    unseen: UnseenPolicy = "note"
    arguments: dict[str, Any] = field(default_factory=dict)
    faults: tuple[Fault, ...] = ()
    expect: Expect = field(default_factory=Expect)
    model: Model = field(default_factory=Model)
    network: NetworkMode = "live"
    http: tuple[HttpRule, ...] = ()
    memory: Memory | None = None
    # The files and folders to copy, by their destination in the scratch folder.
    files: dict[str, Path] = field(default_factory=dict)
    # Environment variables. None stands for the value that a variable has where plandiff runs.
    env: dict[str, str | None] = field(default_factory=dict)
    # Patterns for the names of variables that are not set, unless `env` has them.
    unset: Sequence[str] = ()
    # The variables of each `.env` file, by its path in the project.
    dotenv: dict[str, dict[str, str]] = field(default_factory=dict)
    # What stands for each mark whose secret is not supplied, by the mark's name.
    placeholders: dict[str, str] = field(default_factory=dict)
    # What each stubbed function does, for each set of arguments.
    stubs: dict[str, list[StubCall]] = field(default_factory=dict)
    clock: datetime | None = None
    seed: int = 0
    compare: Compare = field(default_factory=Compare)
    target: str = "kernel"
    pause: Pause | None = None
    # The functions that a model may call under the function-calling target. None offers all.
    tools: list[str] | None = None
    # The next five fields apply only to a program or a web app.
    args: Sequence[str] = ()
    stdin: str = ""
    cwd: Path | None = None
    visits: tuple[Visit, ...] = ()
    plans: tuple[GoalPlan, ...] = ()
    # The commit that the old side's code comes from. The gate fills it in.
    old_ref: str | None = None

    @property
    def key(self) -> str:
        """Return the key that identifies this run in acceptances and reports."""
        return run_key(self.name, self.target)

    @property
    def sides_share_flow(self) -> bool:
        """Check whether both sides run the same flow, from the same version of the code."""
        return self.old.flow is not None and self.old.flow == self.modern.flow and not self.old_ref

    @property
    def kind(self) -> RunKind:
        """Return whether this is a run of a program, of a hand-written flow or of a plan."""
        if self.old.entry:
            return PROGRAM
        return FLOW if self.old.flow or self.modern.flow else PLAN

    def with_plan(self, plan: Plan, goal: str, arguments: dict[str, Any]) -> "Run":
        """Return a copy of a program's run that stands for one plan which the program invoked."""
        return replace(self, plan=plan, planner=plan.planner, goal=goal, arguments=arguments)

    def code(self, side: Side) -> Code:
        """Return the user's code for `side`."""
        return self.old if side == "old" else self.modern


@dataclass(frozen=True)
class PlanSource:
    """A PlanSource is a case's plan before any run's edits, with the file and line it starts on."""

    plan: Plan
    file: Path
    line: int


@dataclass(frozen=True)
class Case:
    """A Case is one loaded case file, with its runs and its project's settings."""

    # The file's path as the user gave it, so that reports and suggested commands show the same.
    path: Path
    project: Project
    runs: tuple[Run, ...]
    source: PlanSource | None = None

    def with_unseen(self, policy: UnseenPolicy | None) -> "Case":
        """Return this case with `unseen` set to `policy` in every run, or unchanged for None."""
        if policy is None:
            return self
        return replace(self, runs=tuple(replace(run, unseen=policy) for run in self.runs))


@dataclass(frozen=True)
class Suite:
    """A Suite holds all the cases that were found in the files and folders given."""

    cases: tuple[Case, ...]
    # The YAML files that were found in the folders, and are not cases.
    skipped: tuple[Path, ...] = ()
