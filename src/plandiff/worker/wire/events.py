"""This module defines the events that a worker sends for a job, and a server's visit reports."""

from dataclasses import dataclass, field
from typing import Any, Literal

from .contracts import Contract
from .sites import Site

# This is the `Failure.type` for a function that called `context.fail` without an exception.
CONTEXT_FAILURE = "ContextFailure"

Status = Literal["completed", "failed", "rejected", "timeout", "crashed", "paused"]


@dataclass
class Failure:
    """A Failure describes an error as plain data, so that the sides' errors can be compared."""

    # The name of the exception's class.
    type: str
    message: str
    # Whether the SDK or the OpenAI client wrote the message, so that it may vary with the release.
    sdk_wording: bool = False
    # Whether the case caused the error on purpose, as with a fault.
    injected: bool = False
    # The user's part of the traceback, formatted.
    traceback: str = ""
    # The exception's own attributes, encoded.
    traits: dict[str, Any] = field(default_factory=dict)
    # The errors inside an exception group.
    members: list["Failure"] = field(default_factory=list)
    # The SDK function that the user's code had called when the error arose inside it, or the name
    # that the SDK lacks or takes in another form. It is empty for any other error.
    sdk_call: str = ""
    # Whether the SDK both raised and caught the error. The traceback then has only the callers.
    is_sdk_internal: bool = False

    def __str__(self) -> str:
        return f"{self.type}: {self.message}" if self.message else self.type

    @property
    def has_own_frames(self) -> bool:
        """Check whether the error itself passed through any code other than the SDK's."""
        return bool(self.traceback) and not self.is_sdk_internal


def exit_failure(code: int) -> Failure:
    """Return the failure of a program that ended with a non-zero exit code."""
    return Failure("SystemExit", f"the exit code is {code}")


@dataclass
class ContextUse:
    """A ContextUse records what a call did with its context, besides reading entries.

    A context is the set of text variables that the early SDKs pass to a function in place of
    arguments. The names of its entries are in lower case.
    """

    # The function's declared parameters, each with its default.
    declared: dict[str, str] = field(default_factory=dict)
    # The name of the Python parameter that takes the `input` entry as text, if there is one.
    text_name: str = ""
    # Whether the function's Python body ran, which it does not for a prompt or a stub.
    has_run: bool = False
    # The names that the body looked up and did not find.
    missed: list[str] = field(default_factory=list)
    # The entries that the call added or changed, other than `input`.
    wrote: dict[str, Any] = field(default_factory=dict)


class Event:
    """An Event is a message from a worker, or from a captured program, to the host.

    The user's values in a worker's event are already encoded by `tracing.values`. The host finds an
    event's class by name among the direct subclasses of this class.
    """


@dataclass
class Ready(Event):
    """The worker has started and imported the SDK, and can take jobs."""

    protocol: int
    # The installed release of the SDK.
    sdk: str
    # The version of Python.
    python: str
    # The user's own files that were imported for the `preload` setting.
    sources: list[str]


@dataclass
class Loaded(Event):
    """The user's code is imported, and the kernel is built."""


@dataclass
class CallStarted(Event):
    """A call of a kernel function has begun."""

    # The call's number, by which later events refer to the call.
    call: int
    # The number of the call that made this call, or None for a top-level step.
    parent: int | None
    # The numbers of the calls that this call had to wait for.
    after: list[int]
    function: str
    # The call's arguments before the SDK converts their types.
    given: dict[str, Any]
    # Whether the function is an operation from an OpenAPI file.
    is_operation: bool
    context: ContextUse | None = None
    # The user's line that made the call, and the function's first line if that is the user's.
    caller: Site | None = None
    definition: Site | None = None
    moment: int = 0
    # Whether the function is a prompt, and otherwise the name of the Python function behind it.
    is_prompt: bool = False
    python_name: str = ""
    # Whether this is a successor's turn, in which case `function` names the agent.
    is_turn: bool = False


@dataclass
class ArgumentsReceived(Event):
    """A function's body is about to get these arguments, which the SDK has converted."""

    call: int
    received: dict[str, Any]
    # The text of each argument of a prompt that is not text itself.
    texts: dict[str, str] = field(default_factory=dict)


@dataclass
class CallEnded(Event):
    """A call of a kernel function has returned a value or raised an error."""

    call: int
    # The entries of `arguments` or of the context that the body read, or None if it got neither.
    read: dict[str, Any] | None
    context: ContextUse | None = None
    # The value that the function returned.
    value: Any = None
    # The `str()` of the SDK's result object, or None if the call or `str()` failed.
    text: str | None = None
    error: Failure | None = None
    moment: int = 0


@dataclass
class SdkReturned(Event):
    """A function of the SDK has returned a value to the user's code."""

    function: str
    value: Any


@dataclass
class FaultInjected(Event):
    """One of the case's faults has been raised in a call."""

    # The fault's index among the run's faults.
    fault: int


@dataclass
class RuntimeActed(Event):
    """A target's runtime, such as AgentScope's engine, has reported an event of its own."""

    detail: Any


@dataclass
class PlanConsumed(Event):
    """A `Plan` that had already run all its steps was invoked again."""


@dataclass
class PlanBegun(Event):
    """A program has begun to run the plan that the case supplied for a goal."""

    # The plan's index in the run's `plans`.
    entry: int
    goal: str
    arguments: dict[str, Any]


@dataclass
class FunctionDescribed(Event):
    """A program has used a kernel function, whose contract this event carries."""

    contract: Contract


@dataclass
class OutputShown(Event):
    """A notebook's cell has shown its output, or a server has answered a visit."""

    # The name of the cell or the visit in reports, such as "cell 3".
    label: str
    # The encoded parts that the sides are compared on.
    content: dict[str, Any]
    # The number of bytes that the program had printed when the cell ended.
    printed: int = 0
    # The output as text, which is what the case's `expect` is checked against.
    text: str = ""
    # The end of the cell, or the function that handled the visit at the time of its response.
    site: Site | None = None


@dataclass
class Printed(Event):
    """The program's next output comes from another line of the user's than its last did."""

    site: Site
    # The number of bytes that the program had printed before.
    offset: int


@dataclass
class LineRan(Event):
    """A line of a changed file is about to run, for the first time in this process."""

    site: Site


@dataclass
class SuccessorUsed(Event):
    """The program has imported a framework that takes the SDK's place."""

    # The framework's name and version.
    label: str
    # What to do about each cause, in the framework's own terms.
    remedies: dict[str, str]


@dataclass
class FunctionStarted(Event):
    """One of the user's Python functions has been called, in a program on a successor."""

    name: str


@dataclass
class PromptOpened(Event):
    """The run has opened a file that has the name of a changed prompt file."""

    site: Site
    # Whether the SDK opened the file. It loads every prompt of a folder, used or not.
    is_by_sdk: bool


@dataclass
class TestEnded(Event):
    """A test of the program's own pytest or unittest suite has ended."""

    name: str
    outcome: str


@dataclass
class TestReportPrinted(Event):
    """pytest has printed its own report, with its timings, between two offsets of the output."""

    start: int
    end: int


@dataclass
class RemarkMade(Event):
    """The worker has a remark for the user, such as that a cell's `pip install` was skipped."""

    text: str


@dataclass
class ReadChangedFile(Event):
    """The old side has opened the working tree's version of a file, and not its commit's."""

    name: str


@dataclass
class RowsWritten(Event):
    """Rows of a SQLite database were written and committed, whether or not they changed."""

    file: str
    # The table's name, or None if the whole database is new.
    table: str | None
    # An SQL expression that tells the table's rows apart. It is empty if the whole table is new.
    key: str = ""
    # The value of the `key` expression for each written row.
    rows: list[str] = field(default_factory=list)


@dataclass
class BlindSpotFound(Event):
    """The run did something that its trace cannot hold, which is called a blind spot."""

    # The category, such as "file", "socket", "process", "work", "value" or "order".
    kind: str
    detail: str
    # The path of a file that the run created. If the file is gone at the end, the host drops this.
    new_file: str | None = None


@dataclass
class Finished(Event):
    """The job's work has ended, with this outcome. A run that is killed does not send this."""

    status: Status
    error: Failure | None = None
    # The text of what the plan or the flow returned.
    result: str | None = None
    # The encoded value that the plan or the flow returned.
    returned: Any = None
    # The index of a sequential plan's next step, or None if there was no such plan.
    cursor: int | None = None
    # The saved state of a paused run, from which a second job resumes.
    state: Any = None
    # The kernel's functions, if the job was to describe them.
    contracts: list[Contract] = field(default_factory=list)
    # What the memory store held and what the `observe` function returned at the end.
    effects: dict[str, Any] | None = None
    # The user's files that the run loaded.
    sources: list[str] = field(default_factory=list)
    # The seconds that the run spent importing each module that a later job could list in `warm`.
    imports: dict[str, float] = field(default_factory=dict)
    # The reason why the run cannot be compared, if there is one.
    breakdown: str = ""
    # Whether a program ended on an import or a syntax error, which shows it unfit for this side.
    failed_to_load: bool = False


@dataclass
class Exited(Event):
    """The job's process is gone. This is the last event of every job."""

    # The exit code, or the negated number of the signal that killed the process.
    code: int
    timed_out: bool
    # What the process printed, without the middle if it was long.
    output: str
    # Whether any child process was still running at the end.
    left_running: bool = False


# The host sends these orders to each process of a server. "mark" notes the work that is under way
# before the first visit, "wait" waits for the work that a visit has set off, and "finish" waits for
# the last time.
ServerOrder = Literal["mark", "wait", "finish"]


@dataclass
class VisitReport:
    """A VisitReport holds what one process of a server has seen since the host's last order."""

    # The first exception that was logged.
    error: Failure | None = None
    # The ETags that a framework made from a file's size and time.
    file_etags: list[str] = field(default_factory=list)
    # The user's function that the framework last handed a request to.
    handler: Site | None = None
