"""This module builds the table that shows a run's two sides next to each other.

The table has rows for steps, requests, the outcome and effects. `plandiff explain` and the HTML
report both render it.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any, Literal, NamedTuple, TypeVar

from plandiff.cases.project import Side
from plandiff.compare.alignment import Pair
from plandiff.compare.differences import ABSENT, pair_steps
from plandiff.compare.result import RunResult
from plandiff.report import wording
from plandiff.report.contrast import Line, Span, contrast
from plandiff.trace import Call, Request, ServiceRequest, Trace

T = TypeVar("T")

# A cell holds one side's lines of a row. Each line's key says what the line is about, so that the
# lines of the two sides can be paired. An empty cell means that the side did not do this at all.
Cell = dict[str, str]
# This function takes a side and a step's index from 0, and returns a remark for each argument.
ArgumentRemarks = Callable[[Side, int], Mapping[str, str]]

# A row is "neutral" if it was not compared, or if its sides differ in a way that is let off.
Agreement = Literal["agrees", "differs", "neutral"]

# In a cell, the key of an argument's line is this prefix and the argument's name.
_ARGUMENT_PREFIX = "="
_WIDTH = 200
_LONGEST_LOOP = 8


class TableRow(NamedTuple):
    """A TableRow holds what each side did in one step, request, outcome or effect."""

    label: str
    agreement: Agreement
    old: list[Line]
    # This is None if the sides agree and the modern side's lines would repeat the old side's.
    modern: list[Line] | None
    # This says why the row is neutral, and is "" for any other row.
    reason: str = ""


def table_rows(
    run: RunResult, remarks: ArgumentRemarks = lambda side, step: {}
) -> Iterator[TableRow]:
    """Yield a run's rows: planning turns, steps, requests outside steps, outcome and effects."""
    for index, (old, modern) in enumerate(zip_longest(run.old.planning, run.modern.planning)):
        row = _build_row(
            f"turn {index + 1}", False, _model_request_cell(old), _model_request_cell(modern)
        )
        yield row._replace(agreement="neutral", reason="not compared: it only chooses the steps")
    not_compared = _why_not_compared(run)
    for row in (
        *_step_rows(run, remarks),
        *_request_rows(run),
        _outcome_row(run),
        *_effect_rows(run),
    ):
        if not_compared and row.agreement != "differs":
            yield row._replace(agreement="neutral", reason=f"not compared: {not_compared}")
        elif row.agreement == "neutral":
            yield row._replace(reason=_why_let_off(run))
        else:
            yield row


def _why_not_compared(run: RunResult) -> str:
    """Return the reason why a run's sides were not compared row by row, or "" if they were."""
    if run.verdict == "error":
        return "the run broke down"
    if not run.modern.loaded:
        return "the modern side did not load"
    if any(difference.cause == "unstable" for difference in run.differences):
        return "a side differs from itself"
    return ""


def _why_let_off(run: RunResult) -> str:
    """Return the reason why a row whose sides read differently has no difference."""
    if run.rules_matched:
        rules = wording.shorten(wording.make_visible("; ".join(run.rules_matched)), _WIDTH)
        return f"let off under the run's rules: {rules}"
    return "let off: each SDK has its own words or form for this"


def _request_rows(run: RunResult) -> Iterator[TableRow]:
    """Yield a row for each model request, and then each HTTP request, made outside any step."""
    outside_steps = [difference for difference in run.differences if difference.is_run_level]
    differing = {d.path[0] for d in outside_steps if d.field == "messages"}
    for index, (old, modern) in enumerate(zip_longest(run.old.requests, run.modern.requests)):
        cells = _model_request_cell(old), _model_request_cell(modern)
        yield _build_row(f"request {index + 1}", index in differing, *cells)
    differing = {d.path[0] for d in outside_steps if d.field == "http"}
    for index, (old_sent, modern_sent) in enumerate(zip_longest(run.old.http, run.modern.http)):
        cells = _http_request_cell(old_sent), _http_request_cell(modern_sent)
        yield _build_row(f"HTTP request {index + 1}", index in differing, *cells)


def _model_request_cell(request: Request | None) -> Cell:
    """Return the cell for a request to the model, which is empty if the side made none."""
    return (
        {"": f"prompts the model: {wording.format_messages(request.messages)}"} if request else {}
    )


def _http_request_cell(sent: ServiceRequest | None) -> Cell:
    """Return the cell for an HTTP request, which is empty if the side sent none."""
    return {"": f"sends {wording.format_http_request(sent.request)}"} if sent else {}


def _outcome_row(run: RunResult) -> TableRow:
    """Return the row that says how each side ended, and how far the old side's plan had got."""
    fields = {difference.field for difference in run.differences if difference.is_run_level}
    differs = bool(fields & {"status", "result", "error", "load", "tests"})
    old_cell = {"": wording.format_outcome(run.old)}
    modern_cell = {"": wording.format_outcome(run.modern)}
    for cell, trace in (old_cell, run.old), (modern_cell, run.modern):
        if trace.tests:
            counts = sorted(Counter(trace.tests.values()).items())
            cell["tests"] = "tests: " + ", ".join(
                f"{count:,} {outcome}" for outcome, count in counts
            )
    row = _build_row("outcome", differs, old_cell, modern_cell)
    if run.old.cursor is not None:
        steps = wording.format_count(run.old.cursor, "step")
        row.old.append([Span(f"the plan counts {steps} as done", "quiet")])
    return row


def _step_rows(run: RunResult, remarks: ArgumentRemarks) -> Iterator[TableRow]:
    """Yield a row for each pair of steps. The repeats of a step in a loop share one row."""
    pairs = list(_step_pairs(run))
    contents = [
        (pair.function, pair.differs, _call_cell(pair.old), _call_cell(pair.modern))
        for pair in pairs
    ]
    for first, last, times in _collapse_loops(contents):
        pair = pairs[first]
        label = f"{pair.number} {pair.function}"
        if times > 1:
            label = f"{pair.number}-{pairs[last].number} {pair.function}, {times} times"
        old_number, modern_number = pair.numbers
        old_remarks = remarks("old", old_number - 1) if old_number else {}
        modern_remarks = remarks("modern", modern_number - 1) if modern_number else {}
        _, differs, old_cell, modern_cell = contents[first]
        yield _build_row(label, differs, old_cell, modern_cell, old_remarks, modern_remarks)


def _collapse_loops(items: Sequence[T]) -> Iterator[tuple[int, int, int]]:
    """Yield (index, index of the last repeat, number of times) for each item, skipping repeats.

    A loop may have several items. So A B A B C gives (0, 2, 2), (1, 3, 2) and (4, 4, 1).
    """
    start = 0
    while start < len(items):
        size, times = _shortest_loop_at(items, start)
        for first in range(start, start + size):
            yield first, first + size * (times - 1), times
        start += size * times


def _shortest_loop_at(items: Sequence[T], start: int) -> tuple[int, int]:
    """Return the size of the shortest loop that begins at `start`, and how often it goes round.

    Return (1, 1) if no loop begins there.
    """
    for size in range(1, _LONGEST_LOOP + 1):
        body = items[start : start + size]
        times = 1
        while body == items[start + size * times : start + size * (times + 1)]:
            times += 1
        if times > 1:
            return size, times
    return 1, 1


def _call_cell(call: Call | None) -> Cell:
    """Return a step's cell: its arguments, what it did inside, what it wrote, and its result.

    The cell is empty if the side did not run the step.
    """
    if call is None:
        return {}
    cell = {
        f"{_ARGUMENT_PREFIX}{name}": f"{wording.make_visible(name)}={wording.format_value(value)}"
        for name, value in (call.received or {}).items()
    }
    inner_lines = list(_inner_lines(call, ""))
    for number, (first, _, times) in enumerate(_collapse_loops(inner_lines)):
        repeats = f", {times} times" if times > 1 else ""
        cell[f"inner {number}"] = inner_lines[first] + repeats
    if call.wrote:
        cell["wrote"] = f"writes {wording.format_arguments(call.wrote)}"
    cell["ending"] = f"-> {wording.format_call_result(call)}"
    return cell


def _inner_lines(call: Call, indent: str) -> Iterator[str]:
    """Yield a line for each nested call, HTTP request and prompt that a call made, at any depth."""
    for inner in call.calls:
        signature = (
            f"{wording.make_visible(inner.function)}({wording.format_arguments(inner.received)})"
        )
        yield f"{indent}calls {signature} -> {wording.format_call_result(inner)}"
        yield from _inner_lines(inner, indent + "  ")
    for sent in call.http:
        yield f"{indent}sends {wording.format_http_request(sent.request)}"
    for request in call.requests:
        if request.kind != "embeddings":
            yield f"{indent}prompts the model: {wording.format_messages(request.messages)}"


def _effect_rows(run: RunResult) -> Iterator[TableRow]:
    """Yield a row for each file, database table or other effect that either side left behind."""
    old = dict(_describe_effects(run.old.effects or {}))
    modern = dict(_describe_effects(run.modern.effects or {}))
    # An effect differs if a difference lies inside it, or if a difference covers all of it.
    containing = {(d.field, *d.path[:length]) for d in run.differences for length in range(3)}
    exact = {(d.field, *d.path) for d in run.differences}
    for place in old | modern:
        differs = place in containing or any(place[:length] in exact for length in (1, 2))
        old_cell = {"": old.get(place, "untouched")}
        modern_cell = {"": modern.get(place, "untouched")}
        yield _build_row(_effect_label(place), differs, old_cell, modern_cell)


def _effect_label(place: tuple[str, ...]) -> str:
    """Return the row's label for a place that `_describe_effects` yields."""
    match place:
        case (_, file):
            return f"file {file}"
        case (_, file, table):
            return f"table {file} {table}"
    return place[0]


def _describe_effects(effects: dict[str, Any]) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yield the place and the text of each of one side's effects.

    A place is ("files", file), ("files", database file, table), ("memory",) or ("observed",).
    """
    for file, content in effects.get("files", {}).items():
        is_database = isinstance(content, dict) and "$type" not in content
        if is_database:
            for table, changes in content.items():
                texts = [
                    f"{kind} {wording.format_value(rows)}" for kind, rows in changes.items() if rows
                ]
                yield ("files", file, table), ", ".join(texts)
        else:
            yield ("files", file), wording.format_value(content)
    for name in ("memory", "observed"):
        if effects.get(name, ABSENT) != ABSENT:
            yield (name,), wording.format_value(effects[name])


def _build_row(
    label: str,
    differs: bool,
    old: Cell,
    modern: Cell,
    old_remarks: Mapping[str, str] = {},
    modern_remarks: Mapping[str, str] = {},
) -> TableRow:
    """Return the row for two cells. If `differs` is true, the words that differ are highlighted."""
    # A line that the other cell lacks is highlighted whole. But if the other cell is empty, it will
    # say "not run", so this cell is contrasted with itself and nothing is highlighted.
    old_texts, modern_texts = old or modern, modern or old
    contrasted = {
        key: contrast(old_texts.get(key, ""), modern_texts.get(key, ""), _WIDTH)
        for key in old | modern
    }
    old_lines = _cell_lines({key: contrasted[key][0] for key in old}, old_remarks)
    modern_lines = _cell_lines({key: contrasted[key][1] for key in modern}, modern_remarks)
    label = wording.make_visible(label)
    if differs:
        return TableRow(label, "differs", old_lines, modern_lines)
    # The texts can still be unequal, as where a `compare` rule of the case lets that pass.
    agreement: Agreement = "agrees" if old == modern else "neutral"
    old_lines, modern_lines = _without_highlights(old_lines), _without_highlights(modern_lines)
    return TableRow(
        label, agreement, old_lines, None if old_lines == modern_lines else modern_lines
    )


def _cell_lines(lines_by_key: dict[str, Line], remarks: Mapping[str, str]) -> list[Line]:
    """Return a cell's lines with each argument's remark added, or "not run" for an empty cell."""
    if not lines_by_key:
        return [[Span("not run", "quiet")]]
    lines = []
    for key, line in lines_by_key.items():
        spans = list(line)
        is_argument = key.startswith(_ARGUMENT_PREFIX)
        if is_argument and (remark := remarks.get(key.removeprefix(_ARGUMENT_PREFIX))):
            spans.append(Span(f" ({remark})", "quiet"))
        lines.append(spans)
    return lines


def _without_highlights(lines: list[Line]) -> list[Line]:
    """Return the lines with no span marked as differing."""
    return [
        [Span(span.text) if span.mark == "differs" else span for span in line] for line in lines
    ]


class StepPair(NamedTuple):
    """A StepPair holds an old step and the modern step that matches it. Either may be missing."""

    # This is the number that is shown: the old step's, or else the modern step's.
    number: int
    function: str
    # These are the old and the modern step's numbers, from 1. A missing step has None.
    numbers: Pair
    old: Call | None
    modern: Call | None
    differs: bool


def _step_pairs(run: RunResult) -> Iterator[StepPair]:
    """Yield StepPair records that cover all the steps of both sides, in the old side's order.

    Each record has the two sides' calls, of which one may be None, with their numbers, the
    function's name and whether they differ.

    The pairs that the differences name are kept as they are, and only the other steps are aligned.
    Aligning all the steps again would not do, because a saved report no longer says which calls
    were concurrent.
    """
    differing = dict.fromkeys(
        (difference.old_step, difference.modern_step)
        for difference in run.differences
        if not difference.is_run_level and difference.cause != "unstable"
    )
    old_numbers = _step_numbers_except(run.old, {old for old, _ in differing})
    modern_numbers = _step_numbers_except(run.modern, {modern for _, modern in differing})
    aligned = pair_steps(_with_steps(run.old, old_numbers), _with_steps(run.modern, modern_numbers))
    agreeing: list[Pair] = []
    for old_index, modern_index in aligned:
        old_number = None if old_index is None else old_numbers[old_index]
        modern_number = None if modern_index is None else modern_numbers[modern_index]
        agreeing.append((old_number, modern_number))

    for numbers in _sort_pairs([*differing, *agreeing]):
        old_number, modern_number = numbers
        old = run.old.steps[old_number - 1] if old_number else None
        modern = run.modern.steps[modern_number - 1] if modern_number else None
        call, number = old or modern, old_number or modern_number
        assert call is not None and number is not None
        yield StepPair(number, call.function, numbers, old, modern, numbers in differing)


def _step_numbers_except(trace: Trace, excluded: set[int | None]) -> list[int]:
    """Return the numbers, from 1, of the trace's steps that are not in `excluded`."""
    return [number for number in range(1, len(trace.steps) + 1) if number not in excluded]


def _with_steps(trace: Trace, numbers: list[int]) -> Trace:
    """Return a copy of the trace that has only the steps with these numbers."""
    return trace.model_copy(update={"steps": [trace.steps[number - 1] for number in numbers]})


def _sort_pairs(pairs: list[Pair]) -> list[Pair]:
    """Return pairs of step numbers in the old side's order.

    A step that only the modern side has goes after the steps that came before it on that side.
    """
    sort_keys: dict[Pair, tuple[int, int]] = {pair: (pair[0], 0) for pair in pairs if pair[0]}
    in_modern_order = sorted((pair for pair in pairs if pair[1]), key=lambda pair: pair[1] or 0)
    latest_old = 0
    for old, modern in in_modern_order:
        latest_old = max(latest_old, old or 0)
        sort_keys.setdefault((old, modern), (latest_old, modern or 0))
    return sorted(pairs, key=sort_keys.__getitem__)
