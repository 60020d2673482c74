"""The events that a worker sends while it runs a job, and a server's reports on its visits."""

from dataclasses import dataclass, field
from typing import Any, Literal

from .contracts import Contract

# The type of the error of a body that called `context.fail` with no exception.
CONTEXT_FAILURE = "ContextFailure"

Status = Literal["completed", "failed", "rejected", "timeout", "crashed", "paused"]


@dataclass
class Failure:
    type: str
    message: str
    sdk_wording: bool = False
    injected: bool = False
    traceback: str = ""
    # The exception's own attributes, and those that it holds if it is a group.
    traits: dict[str, Any] = field(default_factory=dict)
    members: list["Failure"] = field(default_factory=list)
    # The SDK's function that the user's code had called, if the error came from inside one.
    sdk_call: str = ""

    def __str__(self) -> str:
        return f"{self.type}: {self.message}" if self.message else self.type


def exit_failure(code: int) -> Failure:
    return Failure("SystemExit", f"the exit code is {code}")


@dataclass
class ContextUse:
    """What a call did with its context, besides reading entries. Names are in lower case."""

    # The parameters, each with its default.
    declared: dict[str, str] = field(default_factory=dict)
    # The body's own name for the input, if it takes that as text.
    text_name: str = ""
    has_run: bool = False
    # The entries that it looked for in vain.
    missed: list[str] = field(default_factory=list)
    wrote: dict[str, Any] = field(default_factory=dict)


class Event:
    """The values in one are encoded, as `tracing.values` does it."""


@dataclass
class Ready(Event):
    protocol: int
    sdk: str
    python: str
    # The user's own files that `preload` brought in.
    sources: list[str]


@dataclass
class Loaded(Event):
    """The user's code is imported, and the kernel built."""


@dataclass
class Started(Event):
    call: int
    parent: int | None
    # The calls that it had to wait for.
    after: list[int]
    function: str
    # Its arguments before the SDK's coercion.
    given: dict[str, Any]
    is_operation: bool
    context: ContextUse | None = None


@dataclass
class Received(Event):
    call: int
    received: dict[str, Any]


@dataclass
class Ended(Event):
    call: int
    # The entries of `arguments`, or of its context, that its body read.
    read: dict[str, Any] | None
    context: ContextUse | None = None
    value: Any = None
    text: str | None = None
    error: Failure | None = None


@dataclass
class Answered(Event):
    """A function of the SDK has returned to the user's code."""

    function: str
    value: Any


@dataclass
class Injected(Event):
    fault: int


@dataclass
class RuntimeActed(Event):
    detail: Any


@dataclass
class PlanConsumed(Event):
    """A finished `Plan` was invoked again."""


@dataclass
class PlanBegun(Event):
    """A program invokes the plan that it was given for this goal."""

    # Which of the run's `plans` that is.
    entry: int
    goal: str
    arguments: dict[str, Any]


@dataclass
class Described(Event):
    contract: Contract


@dataclass
class Shown(Event):
    """A cell has run, or a visit was answered."""

    label: str
    content: dict[str, Any]
    # How many bytes had been printed by then.
    printed: int = 0
    # For `expect`.
    text: str = ""


@dataclass
class Remarked(Event):
    text: str


@dataclass
class ReadChangedFile(Event):
    """The old side has opened today's version of a file, and not that of its commit."""

    name: str


@dataclass
class RowsWritten(Event):
    """Rows of a SQLite database were written and committed, whether or not they changed."""

    file: str
    # None if the whole database is new.
    table: str | None
    # An SQL expression that tells the table's rows apart, and its value for each written row.
    # If there is no expression, the whole table is new.
    key: str = ""
    rows: list[str] = field(default_factory=list)


@dataclass
class Blind(Event):
    kind: str
    detail: str
    new_file: str | None = None


@dataclass
class Finished(Event):
    status: Status
    error: Failure | None = None
    result: str | None = None
    returned: Any = None
    cursor: int | None = None
    state: Any = None
    contracts: list[Contract] = field(default_factory=list)
    effects: dict[str, Any] | None = None
    # The user's files that it loaded, and the seconds that it spent on each module to `warm`.
    sources: list[str] = field(default_factory=list)
    imports: dict[str, float] = field(default_factory=dict)
    # Why it cannot be compared.
    breakdown: str = ""
    # Whether a program ended on an import, which shows that it is not fit for this side.
    failed_to_load: bool = False


@dataclass
class Exited(Event):
    code: int
    timed_out: bool
    output: str
    left_running: bool = False


# What the host asks of a server's processes: to note what is under way before the first visit, to
# wait for the work that a visit has set off, and to wait for the last time.
ServerOrder = Literal["mark", "wait", "finish"]


@dataclass
class VisitReport:
    """What one process of a server has seen since the host's last order."""

    # The first exception that was logged.
    error: Failure | None = None
    # The ETags that a framework made from a file's size and time.
    file_etags: list[str] = field(default_factory=list)
