"""Define the three kinds of run: a plan, a hand-written flow, and a whole program.

Code that treats the kinds differently reads the attribute that it depends on, such as
`run.kind.runs_in_a_copy`, and does not test which kind it has.
"""

from plandiff.trace import Trace


class RunKind:
    """A RunKind holds whatever depends on the kind of a run. The defaults are those of a plan."""

    # Whether the user's own code decides which functions are called.
    is_hand_written = False
    # Whether the user's code makes its kernels, and asks its planners, by itself. Its functions
    # are then known only once it has run, and each side may have any code behind the same name.
    builds_own_kernel = False
    # Whether each side gets a copy of the whole project to run in.
    runs_in_a_copy = False
    # Whether the result is what the run printed or served, and not what a step returned.
    result_is_output = False
    # The word for the modern side's code in a report.
    noun = "flow"
    # The words with which a report says that neither side did any work.
    idle_reason = "neither ran a step"

    def did_work(self, trace: Trace) -> bool:
        """Check whether a side did something that a comparison could have found fault with."""
        return bool(trace.steps or trace.requests or trace.http)

    def runtime(self, target: str) -> str:
        """Return the target whose known pitfalls apply to a run that names this `target`."""
        return target


class PlanRun(RunKind):
    """In a PlanRun, the old side executes a plan, and the modern side runs its translation."""


class FlowRun(RunKind):
    """In a FlowRun, at least one side runs the user's function on a kernel that plandiff built."""

    is_hand_written = True


class ProgramRun(RunKind):
    """In a ProgramRun, each side runs the app itself: a script, module, notebook or web app."""

    is_hand_written = True
    builds_own_kernel = True
    runs_in_a_copy = True
    result_is_output = True
    noun = "program"
    idle_reason = "neither made a call"

    def did_work(self, trace: Trace) -> bool:
        # A program may well fetch something, and never get as far as its kernel.
        return bool(trace.steps or trace.requests)

    def runtime(self, target: str) -> str:
        # A program has no target. The only loop that the SDK runs for a program is the tool loop.
        return "function-calling"


PLAN, FLOW, PROGRAM = PlanRun(), FlowRun(), ProgramRun()
