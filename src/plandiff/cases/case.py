"""A case once it is loaded: defaults and overrides applied, and every path absolute."""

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
    """Where some of the user's code is. Only a class, a function or an app has a `name`."""

    kind: Literal["file", "module", "folder", "openapi"]
    location: str
    name: str = ""

    @property
    def folder(self) -> str:
        return os.path.dirname(self.location) if self.kind in ("file", "openapi") else self.location

    @property
    def is_notebook(self) -> bool:
        return self.kind == "file" and self.location.lower().endswith(".ipynb")


@dataclass(frozen=True)
class Plugin:
    use: Reference
    # The case's `with`. The values "$kernel" and "$memory" stand for those objects.
    arguments: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Code:
    """The user's code for one side."""

    plugins: dict[str, Plugin] = field(default_factory=dict)
    kernel: Reference | None = None
    flow: Reference | None = None
    observe: Reference | None = None
    program: Reference | None = None
    web: Reference | None = None

    @property
    def entry(self) -> Reference | None:
        """The app's own way in, if the side runs a whole program."""
        return self.program or self.web

    @property
    def style(self) -> Literal["script", "notebook", "web"]:
        is_notebook = self.program and self.program.is_notebook
        return "web" if self.web else "notebook" if is_notebook else "script"

    def on_disk(self) -> dict[str, Reference]:
        """The references that are paths, by the key that names each in a case."""
        named = {f"plugins.{name}": plugin.use for name, plugin in self.plugins.items()}
        references = {k: v for k, v in vars(self).items() if k != "plugins"} | named
        return {key: r for key, r in references.items() if r and r.kind != "module"}


@dataclass(frozen=True)
class Answer:
    """What a service says to a request."""

    status: int
    headers: dict[str, Any]
    # A stream's is the list of its pieces.
    body: str | list[str]
    # If so, the body is the very bytes that came. If not, it is their text, and the rest says how
    # that was encoded.
    is_base64: bool = False
    charset: str = "utf-8"
    compression: str = ""
    # Whether it was compressed only because the client had offered to take it so.
    is_negotiated: bool = False
    # Given if it is not the usual phrase for its status.
    reason: str = ""


@dataclass(frozen=True)
class HttpRule:
    match: str
    answer: Answer
    times: int | None = None


@dataclass(frozen=True)
class Pause:
    after: int
    # "confirm", "deny", "interrupt", or {"result": text} for a step that was done outside.
    answer: str | dict[str, str] = "confirm"
    # The plan to resume with, if it is edited in between.
    plan: Plan | None = None


@dataclass(frozen=True)
class GoalPlan:
    """What the model answers when a program's planner asks for a goal that `match` is found in."""

    match: str
    plan: Plan
    times: int | None = None
    # What it says once it has made the plan's calls as tools, in place of the last result.
    answer: str | None = None


@dataclass(frozen=True)
class Visit:
    """A request to a server."""

    method: str
    path: str
    headers: dict[str, str] = field(default_factory=dict)
    # Its `json`, `form`, `parts`, `body` or `base64`, if it has one.
    content: dict[str, Any] = field(default_factory=dict)
    port: int | None = None


def run_key(name: str, target: str) -> str:
    """What a run is known by in acceptances and reports. Each target is accepted on its own."""
    return name if target == "kernel" else f"{name} [{target}]"


@dataclass(frozen=True)
class Run:
    name: str
    line: int
    old: Code
    modern: Code
    # After the run's edits. None for a stepwise planner, a program, or a flow on both sides.
    plan: Plan | None
    edited: bool = False
    planner: str = "sequential"
    goal: str = ""
    allow_missing_functions: bool = False
    timeout: float = 30.0
    # A call that fails alike this often is taken for an endless loop.
    retry_limit: int = 20
    unseen: UnseenPolicy = "note"
    arguments: dict[str, Any] = field(default_factory=dict)
    faults: tuple[Fault, ...] = ()
    expect: Expect = field(default_factory=Expect)
    model: Model = field(default_factory=Model)
    network: NetworkMode = "live"
    http: tuple[HttpRule, ...] = ()
    memory: Memory | None = None
    # The path inside the scratch folder, and the file or folder to copy there.
    files: dict[str, Path] = field(default_factory=dict)
    # None stands for the value that the variable has where plandiff runs.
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
    # These are for a program or a web app.
    args: Sequence[str] = ()
    stdin: str = ""
    cwd: Path | None = None
    visits: tuple[Visit, ...] = ()
    plans: tuple[GoalPlan, ...] = ()
    # The commit that the old side's code comes from. The gate fills it in.
    old_ref: str | None = None

    @property
    def key(self) -> str:
        return run_key(self.name, self.target)

    @property
    def has_one_flow(self) -> bool:
        return self.old.flow is not None and self.old.flow == self.modern.flow and not self.old_ref

    @property
    def kind(self) -> RunKind:
        if self.old.entry:
            return PROGRAM
        return FLOW if self.old.flow or self.modern.flow else PLAN

    def with_plan(self, plan: Plan, goal: str, arguments: dict[str, Any]) -> "Run":
        """The part of a program that one of its plans is."""
        return replace(self, plan=plan, planner=plan.planner, goal=goal, arguments=arguments)

    def code(self, side: Side) -> Code:
        return self.old if side == "old" else self.modern


@dataclass(frozen=True)
class PlanSource:
    """The case's own plan, before any run's edits, and the line of `file` that it starts on."""

    plan: Plan
    file: Path
    line: int


@dataclass(frozen=True)
class Case:
    # As the user named it, so that reports and suggested commands do too.
    path: Path
    project: Project
    runs: tuple[Run, ...]
    source: PlanSource | None = None

    def with_unseen(self, policy: UnseenPolicy | None) -> "Case":
        if policy is None:
            return self
        return replace(self, runs=tuple(replace(run, unseen=policy) for run in self.runs))


@dataclass(frozen=True)
class Suite:
    cases: tuple[Case, ...]
    # YAML files in the folders that are not cases.
    skipped: tuple[Path, ...] = ()
