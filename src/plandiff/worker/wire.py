"""The contract between host and worker, for both ends: one JSON value a line, each way.

The worker speaks first, with `Ready`. The host then sends each `Job` as an object. An event is
`[its job's id, its class's name, its fields]`, and is sent as it happens, so that a crash keeps
all that came before it. A job's last event is `Exited`. A captured program sends events too.
"""

import os
import re
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypedDict

PROTOCOL = 2

# Tells the loopback model which call a request belongs to, or that it is no part of the run.
CALL_HEADER = "X-Plandiff-Call"
SETUP_CALL = "setup"
# Tells the loopback model where a request would have gone.
ADDRESS_HEADER = "X-Plandiff-Address"
# Names the answer that a request to any other service is to get, as RUN/NUMBER.
ANSWER_HEADER = "X-Plandiff-Answer"
# Where an OpenAI client goes that is told of no other place.
OPENAI_URL = "https://api.openai.com/v1"
# A stepwise planner's own. "tools" follows, or else what it wants between plugin and function.
PLANNER_CALL = "planner:"
# A program's planner that asks for a plan. The number of the plan that it is to get follows.
PLAN_CALL = PLANNER_CALL + "goal:"
# In place of a run's own part of the model's URL, for a worker that is warming up.
REHEARSAL = "rehearsal"
# Below a run's URL: where the worker asks what to do with a request to any other service.
NETWORK_PATH = "/network/"
# And where it asks which plan a goal gets.
GOAL_PATH = "/goal"
# Azure names the model in the path. Whatever comes before is the real service's own prefix.
MODEL_PATH = re.compile(
    r"(?:/deployments/([^/]+))?/(chat/completions|completions|embeddings|responses)$"
)

SCRATCH = "<scratch>"
# How long a run waits for work that goes on in the background.
GRACE_SECONDS = 5.0
# Beside a program's scratch folder: the ids of the processes that it left running.
ORPHANS_FILE = "orphans"
# Also beside it: the addresses that the program listens on.
PORTS_FOLDER = "ports"

# The parameters that the SDK fills in itself.
INJECTED = ("kernel", "service", "execution_settings", "arguments")

# What the old SDK calls the parameters of every OpenAPI operation.
GROUPED_ARGUMENTS = ("path_params", "query_params", "headers", "request_body")

# The planners that ask the model before each step, and so have no plan.
STEPWISE = ("stepwise", "function-calling-stepwise")

# The type of the error of a body that called `context.fail` with no exception.
CONTEXT_FAILURE = "ContextFailure"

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
Status = Literal["completed", "failed", "rejected", "timeout", "crashed", "paused"]


class Reference(TypedDict):
    kind: Literal["file", "module", "folder", "openapi"]
    location: str
    name: str


class Plugin(TypedDict):
    use: Reference
    arguments: dict[str, Any]


class Fault(TypedDict):
    """Fail `times` calls of `function`, from its `first` on. None means all of them."""

    index: int
    function: str
    top_level_only: bool
    first: int
    times: int | None
    error: str
    message: str
    when: Literal["before", "after"]


class Resume(TypedDict):
    state: Any
    answer: str | dict[str, str]
    # The steps and the number of calls before the pause, which faults and call numbers go on from.
    steps: list[str]
    calls: int


class PlanWork(TypedDict):
    kind: Literal["plan"]
    planner: str
    text: str
    goal: str
    allow_missing_functions: bool


class FlowWork(TypedDict):
    kind: Literal["flow"]
    flow: Reference
    goal: str


class TextWork(TypedDict):
    """A flow's source; the reason why a plan has none; or no text, to describe the functions."""

    kind: Literal["translation", "rejected", "describe"]
    text: str


class Cell(TypedDict):
    number: int
    source: str
    may_raise: bool


class ProgramWork(TypedDict):
    kind: Literal["program"]
    style: Literal["script", "notebook", "web"]
    entry: Reference
    cwd: str
    args: list[str]
    stdin: str
    cells: list[Cell]
    # The host's port for the processes of a server that is to be visited, or else 0.
    visitor: int


Work = PlanWork | FlowWork | TextWork | ProgramWork

# A child process numbers its calls from its id times this. That number itself stands for them all.
CALLS_PER_PROCESS = 2**24


class Model(TypedDict):
    url: str
    name: str
    # Whether the code is known to need one before its plugins are built.
    expected: bool


class Memory(TypedDict):
    plugin: str
    records: list[dict[str, Any]]


class Draws(TypedDict):
    """What a captured program got from the clock and from the system's source of randomness.

    Each entry is the name of the function that asked, and what it got, in the order of asking.
    """

    # The machine's time zone, as TZ names it.
    zone: str
    # Microseconds since the run's `clock`, less those that the caller had spent asleep.
    clock: list[tuple[str, int]]
    # Bytes in hex. They are left out if they may be a secret.
    random: list[tuple[str, str]]


class StubCall(TypedDict, total=False):
    """What a function does in place of running its body, when it is given these `arguments`."""

    arguments: dict[str, Any]
    # It has one of these three. The second is Python, for a value that is not plain data.
    returns: Any
    expression: str
    raises: dict[str, str]
    # The entries that it puts into its context or its `arguments`.
    wrote: dict[str, Any]
    prints: str
    # The text of each file that it writes, by its path from the working folder.
    files: dict[str, str]


class Job(TypedDict):
    id: int
    timeout: float
    retry_limit: int
    work: Work
    # Whether its planner looks each function up only when it gets there.
    rejects_late: bool
    # A paused run is two jobs, and the second gets the state that the first one finished with.
    pause_after: int | None
    resume: Resume | None
    arguments: dict[str, Any]
    # Installed modules for the worker to import once, ahead of this run and the next.
    warm: list[str]
    pythonpath: list[str]
    # Where each side has its own code for something: this side's folder, and the other's.
    counterparts: list[tuple[str, str]]
    plugins: dict[str, Plugin]
    kernel: Reference | None
    observe: Reference | None
    faults: list[Fault]
    stubs: dict[str, list[StubCall]]
    model: Model
    # Whether a connection to another machine is refused.
    is_offline: bool
    memory: Memory | None
    folder: str
    # Each of the user's folders that this side reads from a copy, and that copy.
    moved: list[tuple[str, str]]
    # One whose code is the modern side's, since this side's comes from a commit.
    foreign: str | None
    # The paths that lead to today's version of a file that the commit has otherwise, with its name.
    changed_files: dict[str, str]
    run_key: str
    files: dict[str, str]
    env: dict[str, str]
    # Patterns for the names of the variables that are not to be set, unless `env` has them.
    unset: list[str]
    # What the case says of the variables in the project's `.env` files.
    dotenv: dict[str, str]
    clock: float | None
    draws: Draws
    seed: int
    # Whether to send `Answered`, which slows the run.
    note_answers: bool
    # Whether a program is to send `Described`.
    note_contracts: bool


def aliases(job: Job) -> dict[str, str]:
    """The texts that differ between the sides by design, and what stands for each in a trace."""
    copies = {copy: original for original, copy in job["moved"]}
    return copies | {job["folder"]: SCRATCH, job["run_key"]: "<run-key>"}


def beside(job: Job, name: str = "") -> str:
    """A program's stdin, stdout and events are files, which all of its processes can open."""
    return os.path.join(f"{job['folder'][:-1]}-{job['folder'][-1]}", name)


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


@dataclass
class Parameter:
    name: str
    description: str
    # The SDK's own word for the type, and the annotation as it was written.
    type: str
    annotation: str
    # The type that the SDK calls on an argument before the body gets it, if it does.
    converted_to: str | None
    required: bool
    # Encoded, as in a trace. The SDK does not tell no default from a default of None.
    default: Any


@dataclass
class Contract:
    """A function as one side's SDK sees it."""

    name: str
    description: str
    is_prompt: bool
    # Whether it is made from an OpenAPI file.
    is_operation: bool
    may_return_list: bool
    # The message of a `deprecated` decorator.
    deprecated: str | None
    file: str | None
    line: int | None
    parameters: list[Parameter]
    # Where functions get a context: whether this one takes it, and its own name for the input.
    takes_context: bool = False
    text_name: str = ""
    # The entries that its body takes from the context with no fallback, in lower case.
    insists_on: list[str] = field(default_factory=list)

    def parameter(self, name: str) -> Parameter | None:
        return next((parameter for parameter in self.parameters if parameter.name == name), None)

    def as_ported(self, port: "Contract") -> "Contract":
        """A context has no types, no case and no need of declarations, so the port's count."""
        if not (self.takes_context or self.text_name):
            return self
        twins = {parameter.name.lower(): parameter for parameter in port.parameters}
        if (
            self.text_name
            and "input" not in twins
            and (twin := twins.pop(self.text_name.lower(), None))
        ):
            twins["input"] = twin
        own = []
        for parameter in self.parameters:
            if twin := twins.pop(parameter.name, None):
                is_other = parameter.default and parameter.default != str(twin.default)
                default = parameter.default if is_other else twin.default
                parameter = replace(twin, description=parameter.description, default=default)
            own.append(parameter)
        return replace(self, parameters=[*own, *(twins.values() if self.takes_context else ())])

    @property
    def sees_every_argument(self) -> bool:
        """Whether arguments that it does not declare can reach it, or a function that it calls."""
        return self.is_prompt or self.takes_context or self.parameter("arguments") is not None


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


@dataclass
class Outgoing:
    """An HTTP request as its client would send it. Bodies are in base64."""

    method: str
    url: str
    headers: list[tuple[str, str]]
    body: str
    call: int | None = None
    # The calls that it had to wait for, and whether it has a task or a thread of its own.
    after: list[int] = field(default_factory=list)
    is_concurrent: bool = False
    is_from_model_client: bool = False


@dataclass
class Incoming:
    """An HTTP response. Its body is in the pieces in which it came, each in base64."""

    status: int
    reason: str
    headers: list[tuple[str, str]]
    pieces: list[str] = field(default_factory=list)


@dataclass
class Route:
    number: int
    # By the host. If not, the request goes out, and the host may want its answer.
    is_answered: bool
    is_kept: bool = False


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
