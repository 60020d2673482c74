"""What one side did in one run. Fields that only serve the comparison stay out of reports."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from plandiff.worker.wire import ContextUse, Contract, Failure, Status

# A cause, and what it was in this run.
Finding = tuple[str, str]

_ENCODER = json.JSONEncoder(sort_keys=True)


def canonical(value: Any) -> str:
    """Equal values, and only those, give equal text. Python's `==` finds 1, 1.0 and True equal."""
    return _ENCODER.encode(value)


def same(old: Any, modern: Any) -> bool:
    return old is modern or canonical(old) == canonical(modern)


class BlindSpot(BaseModel):
    """Something that a side did, or would have gone on to do, and that was not compared."""

    kind: str
    detail: str


class Request(BaseModel):
    """One request to the model. For embeddings, `messages` holds the input."""

    kind: str
    messages: Any
    settings: dict[str, Any] = Field(default_factory=dict)
    # Its `address`, `headers` and `credentials`. None if the service is one that plandiff added.
    destination: dict[str, Any] | None = None
    # The HTTP status that the case scripted, if it did.
    status: int | None = None
    # Set when a recording lacks this request: the messages of the nearest one that it has.
    missed: list[Any] | None = None
    called_a_tool: bool = Field(False, exclude=True)
    is_a_planners: bool = Field(False, exclude=True)
    # Whether one of the case's plans answered it, whole or call by call.
    is_planned: bool = Field(False, exclude=True)


class Sent(BaseModel):
    """One HTTP request to a service."""

    # `method`, `url`, `query` and `headers`, and the body as `json`, `form`, `parts` or `body`.
    request: dict[str, Any]
    # The calls beside it that it followed.
    after: list[str] = Field(default_factory=list)
    is_unanswered: bool = False
    is_concurrent: bool = Field(False, exclude=True)


class Call(BaseModel):
    function: str
    received: dict[str, Any] | None = None
    value: Any = None
    text: str | None = None
    error: Failure | None = None
    calls: list["Call"] = Field(default_factory=list)
    requests: list[Request] = Field(default_factory=list)
    http: list[Sent] = Field(default_factory=list)
    stubbed: bool = False
    # What a body that took a context wrote there, besides its text.
    wrote: dict[str, Any] = Field(default_factory=dict)
    # Where there is one, `given` is all that it held.
    context: ContextUse | None = Field(None, exclude=True)
    # Made from an OpenAPI file, so each SDK has other parameters for it.
    is_operation: bool = Field(False, exclude=True)
    # The arguments before the SDK's coercion.
    given: dict[str, Any] = Field(default_factory=dict, exclude=True)
    # This call's number in the run, and those of the calls that it had to wait for.
    number: int = Field(0, exclude=True)
    after: list[int] = Field(default_factory=list, exclude=True)

    def walk(self) -> Iterator["Call"]:
        yield self
        for call in self.calls:
            yield from call.walk()


class PlanUse(NamedTuple):
    """A program has invoked one of the run's `plans`."""

    entry: int
    goal: str
    arguments: dict[str, Any]
    # How many steps had run by then.
    start: int


class Trace(BaseModel):
    status: Status
    # What was returned: its text, and the value, which is what is compared.
    result: str | None = None
    returned: Any = None
    cursor: int | None = None
    error: Failure | None = None
    steps: list[Call] = Field(default_factory=list)
    sdk: str = ""
    python: str = ""
    # False if the user's code failed, hung or crashed before the run could start.
    loaded: bool = True
    output: str = ""
    # Requests made outside any call.
    requests: list[Request] = Field(default_factory=list)
    http: list[Sent] = Field(default_factory=list)
    # A planner's own requests, or the tool rounds in their place. Shown, and not compared.
    planning: list[Request] = Field(default_factory=list)
    # `files`, `memory` and `observed`. None if the run never began.
    effects: dict[str, Any] | None = None
    # What the target's runtime did, in its own terms. Shown, and not compared.
    events: list[Any] = Field(default_factory=list)
    # What was saved at the pause, and how many steps had run by then.
    state: Any = None
    resumed_after: int | None = None
    # The commit that the code came from, if it did not come from the working tree.
    commit: str | None = None
    # The cell or the visit behind each part of `returned`.
    labels: list[str] = Field(default_factory=list)
    plans: list[PlanUse] = Field(default_factory=list, exclude=True)
    # The goals that a program's planner got no plan for.
    unplanned: list[str] = Field(default_factory=list, exclude=True)
    remarks: list[str] = Field(default_factory=list, exclude=True)
    ended_on_an_import: bool = Field(False, exclude=True)
    # Whether the process died or was killed, so that only its files could be read afterwards.
    was_cut_short: bool = Field(False, exclude=True)
    # As the worker noted them. One with no detail is a hint of where to look.
    blind_spots: list[BlindSpot] = Field(default_factory=list, exclude=True)
    # What each call of the user's into the SDK gave, where both sides run one flow.
    answers: list[tuple[str, Any]] = Field(default_factory=list, exclude=True)
    faults_fired: list[int] = Field(default_factory=list, exclude=True)
    # How many steps had run each time that a finished Plan was invoked again.
    consumed_after: list[int] = Field(default_factory=list, exclude=True)
    # Why the run cannot be compared, when that is not the doing of the plan or the flow.
    breakdown: str = Field("", exclude=True)
    # The kernel's functions, when that is all that was asked for.
    contracts: list[Contract] = Field(default_factory=list, exclude=True)
    # The user's own Python files that the run loaded.
    sources: list[str] = Field(default_factory=list, exclude=True)
    # The modules that a worker could have imported ahead of it, and the seconds that each took.
    imports: dict[str, float] = Field(default_factory=dict, exclude=True)

    @property
    def limit_met(self) -> str:
        """The key of the limit that stopped it, if its status is `timeout`."""
        return "retry_limit" if self.error and self.error.type == "RetryLoop" else "timeout"

    def walk(self) -> Iterator[Call]:
        for step in self.steps:
            yield from step.walk()

    def all_requests(self) -> list[Request]:
        inner = (request for call in self.walk() for request in call.requests)
        return [*self.planning, *self.requests, *inner]

    def all_http(self) -> list[Sent]:
        return [*self.http, *(sent for call in self.walk() for sent in call.http)]
