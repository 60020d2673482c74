"""What each side did after each fault that `plandiff probe` injected."""

from collections.abc import Sequence
from itertools import groupby

from rich.console import Console
from rich.table import Table
from rich.text import Text

from plandiff.probing.search import FaultTrial
from plandiff.report import wording
from plandiff.report.terminal import print_table
from plandiff.trace import Trace


def print_matrix(console: Console, trials: Sequence[FaultTrial]) -> None:
    for name, group in groupby(trials, key=lambda trial: trial.base.name):
        table = Table(box=None, pad_edge=False, expand=True, header_style="dim")
        table.add_column("  fault", overflow="fold", max_width=28)
        table.add_column("old", overflow="fold", ratio=1)
        table.add_column("modern", overflow="fold", ratio=1)
        for trial in group:
            fault, result = trial.fault, trial.result
            mark = ("! ", "bold red") if result.differences else ("= ", "dim")
            place = fault.function or f"step {fault.step}"
            label = Text.assemble(mark, wording.visible(f"{fault.when} {place}"))
            table.add_row(label, _aftermath(result.old), _aftermath(result.modern))
        console.print(Text(wording.visible(f"Faults in the run {name!r}"), "bold"))
        print_table(console, table)
        console.print()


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
