"""This module defines a job, which is all that the host tells a worker about one side of a run."""

import os
from typing import Any, Literal, TypedDict

# This text stands for the path of a run's scratch folder, in cases and in traces.
SCRATCH = "<scratch>"
# A run waits at most this long for work that goes on in the background.
GRACE_SECONDS = 5.0
# This file, in the folder from `control_path`, lists the processes that a program left running.
ORPHANS_FILE = "orphans"
# This folder, inside the folder from `control_path`, lists the addresses that a program listens on.
PORTS_FOLDER = "ports"

# These planners ask the model before each step, and so have no plan.
STEPWISE = ("stepwise", "function-calling-stepwise")


class Reference(TypedDict):
    """A Reference locates a piece of the user's code, a folder of prompts or an OpenAPI file."""

    kind: Literal["file", "module", "folder", "openapi"]
    # A path, or the dotted name of a module.
    location: str
    # The name of a class or a function in the file or the module, if any.
    name: str


class Plugin(TypedDict):
    """A Plugin says where one of the kernel's plugins is, and which arguments build it."""

    use: Reference
    arguments: dict[str, Any]


class Fault(TypedDict):
    """A Fault tells the worker to raise an error in some of the calls of one function."""

    # The fault's index among the run's faults.
    index: int
    function: str
    # Whether calls that another function makes are left alone, and not counted.
    top_level_only: bool
    # The first call of the function that fails, counting from 1.
    first: int
    # The number of calls that fail, or None for all from the `first` on.
    times: int | None
    # The name of the exception's class.
    error: str
    message: str
    # Whether the error is raised before the function's body runs, or after it has returned.
    when: Literal["before", "after"]


class Resume(TypedDict):
    """A Resume holds what the second job of a paused run needs in order to go on."""

    # The state that the first job finished with.
    state: Any
    # The answer that the case gives to the step at which the run paused.
    answer: str | dict[str, str]
    # The function of each step before the pause. Faults count these calls too.
    steps: list[str]
    # The number of calls before the pause, from which the numbering of calls goes on.
    calls: int


class PlanWork(TypedDict):
    """PlanWork has the SDK's own planner parse a plan's text, and run the plan."""

    kind: Literal["plan"]
    planner: str
    text: str
    goal: str
    allow_missing_functions: bool


class FlowWork(TypedDict):
    """FlowWork runs a flow, which is a Python function that the user wrote in place of a plan."""

    kind: Literal["flow"]
    flow: Reference
    goal: str


class TextWork(TypedDict):
    """TextWork is work that needs no more than one text, whose meaning depends on the kind.

    For "translation", the text is the source of a flow that plandiff wrote from the plan. For
    "rejected", it is the reason why the plan could not be translated. For "describe" there is no
    text, and the worker reports the contracts of the kernel's functions.
    """

    kind: Literal["translation", "rejected", "describe"]
    text: str


class Cell(TypedDict):
    """A Cell is one code cell of a notebook."""

    number: int
    source: str
    # Whether the notebook goes on after an error in this cell.
    may_raise: bool


class ProgramWork(TypedDict):
    """ProgramWork runs the user's whole program from its own entry point."""

    kind: Literal["program"]
    style: Literal["script", "notebook", "web"]
    entry: Reference
    cwd: str
    args: list[str]
    stdin: str
    cells: list[Cell]
    # The host's port to which a server's processes connect, or 0 if the run has no visits.
    visitor: int


Work = PlanWork | FlowWork | TextWork | ProgramWork

# A child process numbers its calls upwards from its process id times this constant. The product
# itself is no call's number, and stands for all the calls of that process.
CALLS_PER_PROCESS = 2**24


class Model(TypedDict):
    """A Model says where the host's stand-in for the language model listens, and its name."""

    url: str
    name: str
    # Whether the code is known to need a model, even before its plugins are built.
    expected: bool


class Memory(TypedDict):
    """A Memory holds the records that the memory store starts with, and its plugin's name."""

    plugin: str
    records: list[dict[str, Any]]


class Draws(TypedDict):
    """`Draws` holds what a captured program got from the clock and the system's random source.

    Each entry is the name of the function that asked and the value that it got. The entries are in
    the order of asking.
    """

    # The machine's time zone, as TZ names it.
    zone: str
    # Each reading, in microseconds since the run's `clock`, less the time that the caller slept.
    clock: list[tuple[str, int]]
    # The random bytes of each draw, in hex. Bytes that may be a secret are left out.
    random: list[tuple[str, str]]


class StubCall(TypedDict, total=False):
    """A StubCall says what a stubbed function does for these `arguments`, in place of its body."""

    arguments: dict[str, Any]
    # An entry has one of the next three keys. `expression` is Python source, for a result that is
    # not plain data. `raises` holds the type and the message of an error.
    returns: Any
    expression: str
    raises: dict[str, str]
    # The entries that the function puts into its context or its `arguments`.
    wrote: dict[str, Any]
    prints: str
    # The text of each file that the function writes, by its path from the working folder.
    files: dict[str, str]


class Job(TypedDict):
    """A Job holds all that a worker needs to carry out one side of one run."""

    id: int
    # The seconds after which the run is killed.
    timeout: float
    # The number of times that a call may fail in the same way before the run is stopped.
    retry_limit: int
    work: Work
    # Whether the planner looks a function up only when it reaches that step, and so may reject the
    # plan after other steps have run.
    rejects_late: bool
    # The number of steps after which the run pauses. A paused run is two jobs: this is set in the
    # first, and `resume` gives the second the state that the first finished with.
    pause_after: int | None
    resume: Resume | None
    # The arguments with which the plan or the flow is invoked.
    arguments: dict[str, Any]
    # The installed modules that the worker is to import once, ahead of this run and later ones.
    warm: list[str]
    pythonpath: list[str]
    # Pairs of this side's folder and the other side's, wherever each side has its own code.
    counterparts: list[tuple[str, str]]
    plugins: dict[str, Plugin]
    # The user's function that builds the kernel, if the case names one.
    kernel: Reference | None
    # The user's function that reports the state at the end of the run, if the case names one.
    observe: Reference | None
    faults: list[Fault]
    # The entries for each stubbed function, by the function's name.
    stubs: dict[str, list[StubCall]]
    model: Model
    # Whether connections are refused, other than to plandiff and to the run's own servers.
    is_offline: bool
    memory: Memory | None
    # The run's scratch folder.
    folder: str
    # Pairs of a folder of the user's and the copy that this side reads in its place.
    moved: list[tuple[str, str]]
    # The working tree, if this side's code comes from a commit. The code in the working tree is
    # then the modern side's, and must not be imported.
    foreign: str | None
    # The paths that lead to a file in the working tree that differs from the commit's version, each
    # with the file's name for messages.
    changed_files: dict[str, str]
    # The base names of the files whose lines are to be reported as they run, and of the prompt
    # files whose opening is. The host sorts out the files that only share such a name.
    measured_code: list[str]
    measured_prompts: list[str]
    # A name that no other run has, which the user's code gets as PLANDIFF_RUN_KEY.
    run_key: str
    # The source of each file or folder to copy, by its path inside the scratch folder.
    files: dict[str, str]
    env: dict[str, str]
    # Patterns for the names of the variables that are not to be set, unless `env` has them.
    unset: list[str]
    # The case's values for the variables in the project's `.env` files.
    dotenv: dict[str, str]
    # The UNIX time at which the run's clock starts, or None for the real time.
    clock: float | None
    draws: Draws
    # The seed for the run's random numbers and UUIDs.
    seed: int
    # Whether to send `SdkReturned` events, which slows the run.
    note_answers: bool
    # Whether a program is to send `FunctionDescribed` events.
    note_contracts: bool


def aliases(job: Job) -> dict[str, str]:
    """Return the texts that differ between the sides by design, each with its alias in a trace."""
    return aliases_for(job["folder"], job["run_key"], job["moved"])


def aliases_for(folder: str, run_key: str, moved: list[tuple[str, str]]) -> dict[str, str]:
    """Return the aliases of a job's copied folders, its scratch folder and its run key."""
    originals = {copy: original for original, copy in moved}
    return originals | {folder: SCRATCH, run_key: "<run-key>"}


def control_path(job: Job, name: str = "") -> str:
    """Return the path of `name` in the job's control folder, which is next to its scratch folder.

    A program's stdin, stdout and events are files there, so that all its processes can open them.
    Without a name, the result is the folder itself, with a trailing separator.
    """
    scratch = job["folder"]
    # With the hyphen before the last character, the scratch folder's path is no prefix of this one.
    return os.path.join(f"{scratch[:-1]}-{scratch[-1]}", name)
