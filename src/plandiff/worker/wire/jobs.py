"""A job: all that the host tells a worker about one side of one run."""

import os
from typing import Any, Literal, TypedDict

SCRATCH = "<scratch>"
# How long a run waits for work that goes on in the background.
GRACE_SECONDS = 5.0
# Beside a program's scratch folder: the ids of the processes that it left running.
ORPHANS_FILE = "orphans"
# Also beside it: the addresses that the program listens on.
PORTS_FOLDER = "ports"

# The planners that ask the model before each step, and so have no plan.
STEPWISE = ("stepwise", "function-calling-stepwise")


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
    return aliases_for(job["folder"], job["run_key"], job["moved"])


def aliases_for(folder: str, run_key: str, moved: list[tuple[str, str]]) -> dict[str, str]:
    copies = {copy: original for original, copy in moved}
    return copies | {folder: SCRATCH, run_key: "<run-key>"}


def beside(job: Job, name: str = "") -> str:
    """A program's stdin, stdout and events are files, which all of its processes can open."""
    return os.path.join(f"{job['folder'][:-1]}-{job['folder'][-1]}", name)
