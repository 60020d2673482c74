"""This module defines the messages between the host and a program that is being captured.

To capture a program is to watch it run for real, and to write cases from what it does.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

from .events import Event
from .http import IncomingResponse, OutgoingRequest

# These are the kinds of `Observed` event. The host collects each kind in a list of the same name.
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
    "tests",
    "call_sites",
]


class CaptureOptions(TypedDict):
    """CaptureOptions holds the settings that the host gives each process of a captured program."""

    # The UNIX socket to which the process sends its events.
    address: str
    # Whether the whole program is captured, and not only the plans that it runs.
    is_whole: bool
    # The UNIX time that the case will have as its `clock`.
    started: float
    # The `seed` that the case will have.
    seed: int
    # The functions whose results are to be recorded, so that a run can do without them.
    stubs: list[str]


@dataclass
class SeenPlan:
    """A SeenPlan describes a plan that a captured program ran."""

    # The text that the plan was parsed from, or None if the plan was built by hand or changed
    # after it was parsed.
    text: str | None
    # The function and the attributes of each step of a sequential plan.
    steps: list[tuple[str, dict[str, str]]]
    goal: str
    allow_missing_functions: bool
    # The planner's name. For any other planner than this default, the steps are only in `text`.
    planner: str = "sequential"


@dataclass
class SeenPlugin:
    """A SeenPlugin says where a captured program's plugin came from, so that a case can load it.

    A folder of prompts has only a `path`, and a plugin of unknown origin has only `todos`.
    """

    # What could not be worked out, each with what the user is to add to the case.
    todos: list[str]
    path: str = ""
    # The module that defines an installed plugin. The user's own plugin has a `path` instead.
    module: str = ""
    # The name of the plugin's class or function.
    name: str = ""
    # The arguments of the class's constructor.
    arguments: dict[str, Any] = field(default_factory=dict)
    # The folders on `sys.path` from which the plugin's file imports the user's other modules.
    imports_from: list[str] = field(default_factory=list)
    is_openapi: bool = False


@dataclass
class SeenExchange:
    """A `SeenExchange` holds one request to a model or a service, and the response to it."""

    request: OutgoingRequest
    # The response, or None until its status and headers have arrived.
    answer: IncomingResponse | None = None
    # The goal, if the request is a planner's request for a plan.
    goal: str | None = None


@dataclass
class SeenStubCall:
    """A SeenStubCall records one real call of a function that the case is to stub."""

    function: str
    # The call's arguments, result and effects, in the form of a `StubCall`.
    entry: dict[str, Any]
    # What could not be recorded, each with what the user is to add to the case.
    todos: list[str]


@dataclass
class Invocation(Event):
    """A captured program has invoked a plan, which this event describes as plain data.

    The event is sent when the plan starts, and again with the same id when the plan ends.
    """

    id: str
    plan: SeenPlan
    arguments: dict[str, Any]
    # What could not be worked out, each with what the user is to add to the case.
    todos: list[str]
    plugins: dict[str, SeenPlugin] = field(default_factory=dict)
    contacts: list[SeenExchange] = field(default_factory=list)
    stubbed: list[SeenStubCall] = field(default_factory=list)
    # How the plan ended, with the keys of a case's `expect`, or None while the plan is running.
    outcome: dict[str, Any] | None = None


@dataclass
class ProgramActed(Event):
    """A program that is captured whole has sent a request, run a plan or made a step.

    The event is sent again with the same id when more is known, and replaces the earlier one.
    """

    id: str
    contact: SeenExchange | None = None
    # A plan that came from no planner, or the steps that a stepwise planner chose.
    plan: SeenPlan | None = None
    # The final answer of a stepwise planner.
    answer: str | None = None
    # Whether the step has failed, or None if the event is not about a step.
    has_failed: bool | None = None


@dataclass
class ResponseChunk(Event):
    """The next chunk of a response's body has arrived in a program that is captured whole."""

    # The id of the `ProgramActed` event that holds the request.
    id: str
    # The chunk, in base64.
    data: str


@dataclass
class Observed(Event):
    """Capture has observed one fact about a program, such as its variables, or has a note on it.

    The content depends on the kind, and may hold secrets.
    """

    kind: Observation
    content: Any
