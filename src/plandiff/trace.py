"""Define the trace, which records what one side did in one run.

Fields that only serve the comparison are marked `exclude=True`, which keeps them out of reports.
"""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from plandiff.worker.wire import (
    ContextUse,
    Contract,
    Failure,
    PromptOpened,
    Site,
    Status,
    SuccessorUsed,
)

# The name of a cause, and a text that says how that cause showed in one run.
CauseAndDetail = tuple[str, str]

_ENCODER = json.JSONEncoder(sort_keys=True)


def canonical(value: Any) -> str:
    """Return `value` as JSON text that is equal for equal values, and only for those.

    Python's `==` will not do for comparing the sides, because it finds 1, 1.0 and True equal.
    """
    return _ENCODER.encode(value)


def same(old: Any, modern: Any) -> bool:
    """Check whether two values have the same canonical JSON."""
    return old is modern or canonical(old) == canonical(modern)


class BlindSpot(BaseModel):
    """A BlindSpot is something that a side did, or would have done, and that was not compared."""

    kind: str
    detail: str


class Request(BaseModel):
    """A Request is one request to the model. For embeddings, `messages` holds the input."""

    kind: str
    messages: Any
    settings: dict[str, Any] = Field(default_factory=dict)
    # The request's `address`, `headers` and `credentials`, or None if plandiff added the service.
    destination: dict[str, Any] | None = None
    # The HTTP status that the case scripted as the answer, if any.
    status: int | None = None
    # The messages of the most similar recorded request, if the recording lacks this request.
    missed: list[Any] | None = None
    # Whether the model's reply was a tool call.
    called_a_tool: bool = Field(False, exclude=True)
    # Whether a planner made the request.
    is_a_planners: bool = Field(False, exclude=True)
    # Whether one of the case's plans was the answer, either whole or one tool call at a time.
    is_planned: bool = Field(False, exclude=True)
    # The user's line that made the request.
    site: Site | None = Field(None, exclude=True)
    # What the model answered, or None if it refused or if the answer is a list of embeddings.
    reply: Any = Field(None, exclude=True)
    # The request's place among all that its side sent to the model.
    number: int = Field(0, exclude=True)
    # Whether the request belongs to a successor's turn.
    is_in_turn: bool = Field(False, exclude=True)
    # For the Responses API, the whole conversation as chat messages, with what the server stores.
    chat: list[Any] | None = Field(None, exclude=True)


class ServiceRequest(BaseModel):
    """A `ServiceRequest` is one HTTP request that a side sent to a service."""

    # The `method`, `url`, `query` and `headers`, and the body as `json`, `form`, `parts` or `body`.
    request: dict[str, Any]
    # The names of the sibling calls that came before this request.
    after: list[str] = Field(default_factory=list)
    is_unanswered: bool = False
    is_concurrent: bool = Field(False, exclude=True)
    # The user's line that sent the request.
    site: Site | None = Field(None, exclude=True)
    # A hash of the scripted or recorded answer, or None if the request got no such answer.
    reply: int | None = Field(None, exclude=True)
    # The request's place among all that its side sent, and the numbers of the calls it waited for.
    number: int = Field(0, exclude=True)
    waited_for: list[int] = Field(default_factory=list, exclude=True)

    def name_earlier_calls(self, siblings: list["Call"]) -> None:
        """Set `after` to the siblings that this request waited for.

        Those calls are named by their function, with ` #N` added from a function's second call on.
        """
        occurrences: Counter[str] = Counter()
        after = []
        for call in siblings:
            occurrences[call.function] += 1
            if any(inner.number in self.waited_for for inner in call.walk()):
                count = occurrences[call.function]
                after.append(f"{call.function} #{count}" if count > 1 else call.function)
        self.after = sorted(after)


class Call(BaseModel):
    """A Call is one call of a kernel function, with the calls and requests made inside it."""

    function: str
    received: dict[str, Any] | None = None
    value: Any = None
    text: str | None = None
    error: Failure | None = None
    calls: list["Call"] = Field(default_factory=list)
    requests: list[Request] = Field(default_factory=list)
    http: list[ServiceRequest] = Field(default_factory=list)
    stubbed: bool = False
    # The entries that a function which takes a context wrote into it, besides the context's text.
    wrote: dict[str, Any] = Field(default_factory=dict)
    # How the function used its context. If this is set, `given` holds the whole context.
    context: ContextUse | None = Field(None, exclude=True)
    # Whether the function comes from an OpenAPI file. Each SDK gives those different parameters.
    is_operation: bool = Field(False, exclude=True)
    # Whether the function is a prompt, and otherwise the name of the Python function behind it.
    is_prompt: bool = Field(False, exclude=True)
    python_name: str = Field("", exclude=True)
    # Whether this is a successor's turn: one question to the model, with its rounds of tool calls.
    is_turn: bool = Field(False, exclude=True)
    # The text of each argument of a prompt that is not text itself.
    received_texts: dict[str, str] = Field(default_factory=dict, exclude=True)
    # The arguments before the SDK's coercion.
    given: dict[str, Any] = Field(default_factory=dict, exclude=True)
    # This call's number in the run.
    number: int = Field(0, exclude=True)
    # The numbers of the calls that this call had to wait for.
    after: list[int] = Field(default_factory=list, exclude=True)
    # The user's lines that made the call, that define the function, and that raised its error.
    caller: Site | None = Field(None, exclude=True)
    definition: Site | None = Field(None, exclude=True)
    raised_at: Site | None = Field(None, exclude=True)
    # The moments at which the call began and ended, by the clock of `Site.moment`, or else 0.
    began: int = Field(0, exclude=True)
    ended: int = Field(0, exclude=True)

    def walk(self) -> Iterator["Call"]:
        """Yield this call, and then every call nested in it, depth first."""
        yield self
        for call in self.calls:
            yield from call.walk()


class PlanUse(NamedTuple):
    """A PlanUse records that a program invoked one of the run's `plans`."""

    # The plan's index in the run's `plans`.
    entry: int
    goal: str
    arguments: dict[str, Any]
    # How many steps had run when the plan was invoked.
    start: int


class OutputPart(NamedTuple):
    """An OutputPart says which of the user's lines are behind one part of a program's result.

    A script's result has one part. A notebook has one for each cell, and a server for each visit.
    """

    # The last line of the cell, or the first line of the function that handled the visit.
    site: Site | None
    # Each place in the printed text, as (row, column), from which another line did the printing.
    writes: list[tuple[tuple[int, int], Site]]


class Trace(BaseModel):
    """A Trace holds what one side did in one run: its steps, requests, effects and outcome."""

    status: Status
    # The text of what the run returned.
    result: str | None = None
    # The value that the run returned. The sides are compared on this, and not on `result`.
    returned: Any = None
    # The old plan's next step index at the end of the run.
    cursor: int | None = None
    error: Failure | None = None
    steps: list[Call] = Field(default_factory=list)
    sdk: str = ""
    python: str = ""
    # False if the user's code failed, hung or crashed before the run could start.
    loaded: bool = True
    output: str = ""
    # The model requests and the HTTP requests that were made outside any call.
    requests: list[Request] = Field(default_factory=list)
    http: list[ServiceRequest] = Field(default_factory=list)
    # A planner's requests, or the tool rounds that replace them. They are shown, but not compared.
    planning: list[Request] = Field(default_factory=list)
    # The side effects, under `files`, `memory` and `observed`, or None if the run never began.
    effects: dict[str, Any] | None = None
    # What the target's runtime did, in its own terms. These events are shown, but not compared.
    events: list[Any] = Field(default_factory=list)
    # What was saved at the pause, and how many steps had run before the pause.
    state: Any = None
    resumed_after: int | None = None
    # The commit that the code came from, if it did not come from the working tree.
    commit: str | None = None
    # The cell or the visit behind each part of `returned`.
    labels: list[str] = Field(default_factory=list)
    # The outcome of each test by its name, if the program is a test suite.
    tests: dict[str, str] = Field(default_factory=dict)
    parts: list[OutputPart] = Field(default_factory=list, exclude=True)
    # The user's line that raised `error`.
    raised_at: Site | None = Field(None, exclude=True)
    # Whether any of the code in the old side's commit has been edited since, as by a port.
    has_changed_code: bool = Field(False, exclude=True)
    # The lines of the changed files that ran, and the changed prompt files that were opened.
    lines_run: list[Site] = Field(default_factory=list, exclude=True)
    prompts_opened: list[PromptOpened] = Field(default_factory=list, exclude=True)
    # Each output, file or response that the trace holds only as a digest, by that digest.
    long_texts: dict[str, str] = Field(default_factory=dict, exclude=True)
    plans: list[PlanUse] = Field(default_factory=list, exclude=True)
    # The goals that a program's planner got no plan for.
    unplanned: list[str] = Field(default_factory=list, exclude=True)
    remarks: list[str] = Field(default_factory=list, exclude=True)
    # Whether a program ended with an ImportError or a SyntaxError.
    ended_on_an_import: bool = Field(False, exclude=True)
    # Whether the process died or was killed, so that only its files could be read afterwards.
    was_cut_short: bool = Field(False, exclude=True)
    # The blind spots that the worker noted. A blind spot with no detail only hints where to look.
    blind_spots: list[BlindSpot] = Field(default_factory=list, exclude=True)
    # Each SDK function that the user's code called, and its value, if both sides run the same flow.
    answers: list[tuple[str, Any]] = Field(default_factory=list, exclude=True)
    # The indexes of the run's faults that were injected.
    faults_fired: list[int] = Field(default_factory=list, exclude=True)
    # How many steps had run each time that a finished Plan was invoked again.
    consumed_after: list[int] = Field(default_factory=list, exclude=True)
    # Why the run cannot be compared, if the reason lies outside the plan or the flow.
    breakdown: str = Field("", exclude=True)
    # The kernel's functions, if the job was only to describe them.
    contracts: list[Contract] = Field(default_factory=list, exclude=True)
    # The user's own Python files that the run loaded.
    sources: list[str] = Field(default_factory=list, exclude=True)
    # The modules that a worker could have imported before the run, and the seconds that each took.
    imports: dict[str, float] = Field(default_factory=dict, exclude=True)
    # The framework that a program used in the SDK's place, if any.
    successor: SuccessorUsed | None = Field(None, exclude=True)
    # The name of the Python function in each call of the user's own code, on a successor.
    functions_started: list[str] = Field(default_factory=list, exclude=True)

    @property
    def limit_reached(self) -> str:
        """Return the case key of the limit that stopped a run whose status is `timeout`."""
        return "retry_limit" if self.error and self.error.type == "RetryLoop" else "timeout"

    def walk(self) -> Iterator[Call]:
        """Yield every step, each followed by the calls nested in it."""
        for step in self.steps:
            yield from step.walk()

    def all_requests(self) -> list[Request]:
        """Return all model requests: the planner's, those outside any call, then each call's."""
        inner = (request for call in self.walk() for request in call.requests)
        return [*self.planning, *self.requests, *inner]

    def all_http(self) -> list[ServiceRequest]:
        """Return all HTTP requests: those outside any call, then each call's."""
        return [*self.http, *(sent for call in self.walk() for sent in call.http)]
