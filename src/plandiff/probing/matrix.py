"""Print a table of what each side did after each fault that `plandiff probe` injected."""

from collections.abc import Sequence
from itertools import groupby

from rich.console import Console
from rich.text import Text

from plandiff.cases.tables import Fault
from plandiff.probing.search import FaultTrial
from plandiff.report import wording
from plandiff.report.table import Agreement
from plandiff.report.terminal import print_side_by_side
from plandiff.trace import Trace


def print_matrix(console: Console, trials: Sequence[FaultTrial]) -> None:
    """Print a table for each probed run, with a row for each fault and a column for each side."""
    for run_name, run_trials in groupby(trials, key=lambda trial: trial.base_run.name):
        rows: list[tuple[str, Agreement, Text, Text]] = [
            (
                _fault_label(trial.fault),
                "differs" if trial.result.differences else "agrees",
                _describe_after_fault(trial.result.old),
                _describe_after_fault(trial.result.modern),
            )
            for trial in run_trials
        ]
        console.print(Text(wording.make_visible(f"Faults in the run {run_name!r}"), "bold"))
        print_side_by_side(console, ["fault", "old", "modern"], rows)


def _fault_label(fault: Fault) -> str:
    """Return where a fault is injected, such as "before step 2"."""
    return wording.make_visible(f"{fault.when} {fault.function or f'step {fault.step}'}")


def _describe_after_fault(trace: Trace) -> Text:
    """Return lines that say what a side did after a fault, or that the fault never fired.

    The lines give the later steps, the files written, other effects, and what the caller got.
    """
    if not trace.faults_fired:
        return Text("never got there", "dim")
    later_steps = ", ".join(_functions_after_fault(trace))
    lines = [f"then ran {later_steps}" if later_steps else "ran nothing more"]
    effects = trace.effects or {}
    if files := effects.get("files"):
        lines.append(f"wrote {', '.join(files)}")
    for name in ("memory", "observed"):
        if name in effects:
            lines.append(f"{name} {wording.format_value(effects[name])}")
    outcome = trace.error.type if trace.error else wording.format_value(trace.result)
    lines.append(f"the caller got {outcome}")
    return Text("\n".join(wording.shorten(wording.make_visible(line), 120) for line in lines))


def _functions_after_fault(trace: Trace) -> list[str]:
    """Return the function of each step that ran after the first step with an injected error."""
    for index, step in enumerate(trace.steps):
        if any(call.error and call.error.injected for call in step.walk()):
            return [later.function for later in trace.steps[index + 1 :]]
    return []
