"""What the host tells a program that it captures, and the events that the program sends."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

from .events import Event
from .http import Incoming, Outgoing

Observation = Literal[
    "variables",
    "values",
    "notes",
    "missing_modules",
    "unfit_uses",
    "typed",
    "read",
    "bindings",
    "dotenv",
    "zone",
    "clock",
    "random",
    "stubbed",
    "sockets",
    "sdk_logs",
    "release",
]


class CaptureOptions(TypedDict):
    """What the host tells each process of a program that it captures."""

    # The UNIX socket to which the process sends its events.
    address: str
    is_whole: bool
    # The `clock` and the `seed` that the run will have.
    started: float
    seed: int
    # The functions whose results are to be recorded, so that a run can do without them.
    stubs: list[str]


@dataclass
class SeenPlan:
    # None if the plan was built by hand, or changed after it was parsed.
    text: str | None
    steps: list[tuple[str, dict[str, str]]]
    goal: str
    allow_missing_functions: bool
    # Any other planner's steps are in its text alone.
    planner: str = "sequential"


@dataclass
class SeenPlugin:
    """A folder has only a path, and a plugin of unknown origin only TODOs."""

    todos: list[str]
    path: str = ""
    module: str = ""
    name: str = ""
    arguments: dict[str, Any] = field(default_factory=dict)
    imports_from: list[str] = field(default_factory=list)
    is_openapi: bool = False


@dataclass
class SeenContact:
    """A request to a model or a service, and its answer once that has begun."""

    request: Outgoing
    answer: Incoming | None = None
    # The goal, if it is a planner's request for a plan.
    goal: str | None = None


@dataclass
class SeenStubCall:
    function: str
    # As a `StubCall`.
    entry: dict[str, Any]
    todos: list[str]


@dataclass
class Invocation(Event):
    """A captured plan, as plain data. It is sent when it starts, and again when it ends."""

    id: str
    plan: SeenPlan
    arguments: dict[str, Any]
    # What could not be worked out, each with what to add.
    todos: list[str]
    plugins: dict[str, SeenPlugin] = field(default_factory=dict)
    contacts: list[SeenContact] = field(default_factory=list)
    stubbed: list[SeenStubCall] = field(default_factory=list)
    # In the terms of `expect`.
    outcome: dict[str, Any] | None = None


@dataclass
class Happened(Event):
    """One thing that a captured whole program did. It is sent again as more is known of it."""

    id: str
    contact: SeenContact | None = None
    # A plan that came from no planner, or the steps of a stepwise one, with its answer.
    plan: SeenPlan | None = None
    answer: str | None = None
    # Set for a step alone.
    has_failed: bool | None = None


@dataclass
class Piece(Event):
    """More of the answer to the request that `Happened` under this id, in base64."""

    id: str
    data: str


@dataclass
class Observed(Event):
    """A captured program's variables and values, which may hold secrets, or a word on it."""

    kind: Observation
    content: Any
