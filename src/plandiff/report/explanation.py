"""What `plandiff explain` prints: every step of a run, side by side."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.console import Console
from rich.table import Table
from rich.text import Text

from plandiff.cases.case import SIDES, Run, Side
from plandiff.compare.differences import EFFECTS, Difference
from plandiff.compare.origins import sources, walk_plan
from plandiff.compare.result import RunResult
from plandiff.compare.verdict import why_not_acceptable
from plandiff.report import wording
from plandiff.report.rows import step_rows
from plandiff.report.terminal import (
    Row,
    contrasted,
    difference_rows,
    heading,
    lines,
    print_rows,
    print_table,
)
from plandiff.trace import Trace

_VALUE_WIDTH = 160
_OUTPUT_LINES = 15
_DIFFERENCES_SHOWN = 10


def print_explanation(
    console: Console, run: Run, result: RunResult, notes: Sequence[str] = ()
) -> None:
    console.print(heading(result), soft_wrap=True)
    console.print()
    print_table(console, _steps_table(run, result))
    for block in _blocks(result, notes):
        if rows := list(block):
            console.print()
            print_rows(console, rows)
    console.print()


def _steps_table(run: Run, result: RunResult) -> Table:
    table = Table(box=None, pad_edge=False, expand=True, header_style="dim")
    table.add_column("  step", overflow="fold", max_width=28)
    for side in SIDES:
        table.add_column(Text(f"{side}  {result.side(side).sdk}"), overflow="fold", ratio=1)
    lanes = {side: _lane(run, result.side(side), side) for side in SIDES}

    rows = []
    for row in step_rows(result):
        cells = [
            lanes[side][n - 1] if n else {} for side, n in zip(SIDES, row.numbers, strict=True)
        ]
        rows.append((row.number, (row.function, row.differs, cells)))
    # A retry loop is one row, not twenty.
    for (function, differs, cells), group in groupby(rows, key=lambda row: row[1]):
        first, *repeats = [number for number, _ in group]
        label = f"{first}-{repeats[-1]}" if repeats else str(first)
        table.add_row(_label(f"{label} {function}", differs), *_cells(cells[0], cells[1], differs))

    outcomes = [{"outcome": (wording.outcome_of(result.side(side)), "")} for side in SIDES]
    differs = any(
        d.field in ("status", "result", "error", "load") and d.is_the_runs_own
        for d in result.differences
    )
    old, modern = _cells(outcomes[0], outcomes[1], differs or result.verdict == "error")
    if result.old.cursor is not None:
        old.append(f"\ncursor {result.old.cursor}", "dim")
    table.add_row(_label("outcome", differs), old, modern)
    return table


# A cell's lines by what each is about: the line, and a remark on it.
Cell = dict[str, tuple[str, str]]


def _lane(run: Run, trace: Trace, side: Side) -> list[Cell]:
    walk = walk_plan(run, trace.steps, trace.sdk)
    by_executor = side == "old" and not run.old.flow
    cells = []
    for index, call in enumerate(trace.steps):
        origins = sources(walk.at(index), call, old_rules=by_executor)
        remarks = {f"={name}": origin for name, origin in origins.items()}
        cells.append({k: (v, remarks.get(k, "")) for k, v in wording.lines_of(call).items()})
    return cells


def _label(text: str, differs: bool) -> Text:
    mark = ("! ", "bold red") if differs else ("= ", "dim")
    return Text.assemble(mark, wording.visible(text))


def _cells(old: Cell, modern: Cell, differs: bool) -> tuple[Text, Text]:
    shown: dict[str, tuple[Text, Text]] = {
        key: contrasted(
            old.get(key, modern.get(key, ("",)))[0],
            modern.get(key, old.get(key, ("",)))[0],
            _VALUE_WIDTH,
        )
        for key in {**old, **modern}
    }
    left, right = (
        Text("\n").join(
            Text.assemble(shown[key][column], (f" ({remark})" if remark else "", "dim"))
            for key, (_, remark) in cell.items()
        )
        if cell
        else Text("not run", "dim")
        for column, cell in enumerate((old, modern))
    )
    return left, Text("the same", "dim") if old == modern and not differs else right


def _blocks(result: RunResult, notes: Sequence[str]) -> Iterator[Iterator[Row]]:
    yield (("why", lines(problem)) for problem in result.problems)
    causing = [d for d in result.differences if d.cause != "knock-on"]
    for difference in causing[:_DIFFERENCES_SHOWN]:
        yield _difference_block(difference)
    yield _folded(result, len(causing))
    yield _runtime(result.modern)
    yield from _by_side(_traceback(result.old), _traceback(result.modern))
    yield from _by_side(_output(result.old), _output(result.modern))
    yield (("unseen", Text(line)) for line in wording.unseen_of(result))
    yield (("note", lines(note)) for note in [*result.notes, *notes])
    yield _next_steps(result)


def _difference_block(difference: Difference) -> Iterator[Row]:
    yield from difference_rows(difference, 4 * _VALUE_WIDTH)
    if not difference.accepted:
        yield "fix", Text(wording.cause_of(difference).remedy)


def _folded(result: RunResult, causing: int) -> Iterator[Row]:
    if causing > _DIFFERENCES_SHOWN:
        yield "more", Text(f"{causing - _DIFFERENCES_SHOWN:,} more, which --json lists")
    knock_ons = [d for d in result.differences if d.cause == "knock-on"]
    # The table shows steps and the outcome. What a run left behind shows only here.
    for effect in [d for d in knock_ons if d.field in EFFECTS][:_DIFFERENCES_SHOWN]:
        yield from difference_rows(effect, _VALUE_WIDTH)
    if knock_ons:
        yield (
            "then",
            Text(f"{wording.count(len(knock_ons), 'more difference')} as a knock-on", "dim"),
        )


def _runtime(trace: Trace) -> Iterator[Row]:
    if trace.resumed_after is not None:
        yield (
            "pause",
            Text(f"after {wording.count(trace.resumed_after, 'step')}, resumed in a new process"),
        )
    if trace.events:
        shown = (
            wording.shorten(wording.show(e), _VALUE_WIDTH) for e in trace.events[-_OUTPUT_LINES:]
        )
        yield "events", Text("\n".join(shown), "dim")


def _by_side(old: str, modern: str) -> Iterator[Iterator[Row]]:
    for label, text in [("both", old)] if old == modern else [("old", old), ("modern", modern)]:
        if text:
            yield iter([(label, lines(text))])


def _traceback(trace: Trace) -> str:
    failures = [call.error for call in trace.walk()] + [trace.error]
    if failure := next((f for f in failures if f and f.traceback and not f.injected), None):
        return f"Traceback of your code:\n{failure.traceback}{failure}"
    return ""


def _output(trace: Trace) -> str:
    if printed := trace.output.strip().splitlines():
        which = (
            f"the last {_OUTPUT_LINES} lines that it printed"
            if printed[_OUTPUT_LINES:]
            else "printed"
        )
        tail = "\n".join(wording.shorten(line, 300) for line in printed[-_OUTPUT_LINES:])
        return f"{which}:\n{tail}"
    return ""


def _next_steps(result: RunResult) -> Iterator[Row]:
    if result.reason:
        yield "reason", lines(result.reason)
    if result.verdict == "diverged" and why_not_acceptable(result) is None:
        keepable = result.target == "kernel" and any(
            wording.cause_of(d).is_quirk for d in result.differences
        )
        if keepable:
            yield "next", Text("to keep the old behaviour:")
            yield "", Text(wording.command("migrate", result) + " --preserve", no_wrap=True)
        yield "" if keepable else "next", Text("to take the new behaviour:")
        yield "", Text(wording.command("accept", result) + ' --reason "..."', no_wrap=True)
