"""What each side did after each fault that `plandiff probe` injected."""

from collections.abc import Sequence
from itertools import groupby

from rich.console import Console
from rich.text import Text

from plandiff.cases.tables import Fault
from plandiff.probing.search import FaultTrial
from plandiff.report import wording
from plandiff.report.terminal import print_sides
from plandiff.trace import Trace


def print_matrix(console: Console, trials: Sequence[FaultTrial]) -> None:
    for name, group in groupby(trials, key=lambda trial: trial.base.name):
        rows = [
            (
                _label(t.fault),
                bool(t.result.differences),
                _aftermath(t.result.old),
                _aftermath(t.result.modern),
            )
            for t in group
        ]
        console.print(Text(wording.visible(f"Faults in the run {name!r}"), "bold"))
        print_sides(console, ["fault", "old", "modern"], rows)


def _label(fault: Fault) -> str:
    return wording.visible(f"{fault.when} {fault.function or f'step {fault.step}'}")


def _aftermath(trace: Trace) -> Text:
    if not trace.faults_fired:
        return Text("never got there", "dim")
    hit = next(
        (
            i
            for i, step in enumerate(trace.steps)
            if any(c.error and c.error.injected for c in step.walk())
        ),
        len(trace.steps),
    )
    later = ", ".join(step.function for step in trace.steps[hit + 1 :])
    lines = [f"then ran {later}" if later else "ran nothing more"]
    effects = trace.effects or {}
    if files := effects.get("files"):
        lines.append(f"wrote {', '.join(files)}")
    lines += [
        f"{name} {wording.show(effects[name])}"
        for name in ("memory", "observed")
        if name in effects
    ]
    seen = trace.error.type if trace.error else wording.show(trace.result)
    lines.append(f"the caller got {seen}")
    return Text("\n".join(wording.shorten(wording.visible(line), 120) for line in lines))
