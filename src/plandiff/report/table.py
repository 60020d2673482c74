"""The part of the view that sets the sides next to each other: steps, requests and effects."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple, TypeVar

from plandiff.cases.project import Side
from plandiff.compare.alignment import Pair
from plandiff.compare.differences import ABSENT, pair_steps
from plandiff.compare.result import RunResult
from plandiff.report import wording
from plandiff.report.contrast import Line, Span, contrast
from plandiff.trace import Call

T = TypeVar("T")

# A cell's lines by what each is about, so that two sides' lines pair up.
Cell = dict[str, str]
# For a side and a step from 0, a remark on each argument.
Remarks = Callable[[Side, int], Mapping[str, str]]

_WIDTH = 200
_LONGEST_LOOP = 8


class TableRow(NamedTuple):
    label: str
    differs: bool
    old: list[Line]
    # None where there is nothing to add to the old side's.
    modern: list[Line] | None


def table_of(run: RunResult, remarks: Remarks = lambda side, step: {}) -> Iterator[TableRow]:
    for index, pair in enumerate(zip_longest(run.old.planning, run.modern.planning)):
        old, modern = ({"": f"asks {wording.messages_of(r.messages)}"} if r else {} for r in pair)
        yield _row(f"turn {index + 1}, not compared", False, old, modern)
    yield from _steps(run, remarks)
    fields = {d.field for d in run.differences if d.is_the_runs_own}
    asked = {d.path[0] for d in run.differences if d.is_the_runs_own and d.field == "messages"}
    for index, pair in enumerate(zip_longest(run.old.requests, run.modern.requests)):
        old, modern = ({"": f"asks {wording.messages_of(r.messages)}"} if r else {} for r in pair)
        yield _row(f"request {index + 1}", index in asked, old, modern)
    changed = {d.path[0] for d in run.differences if d.is_the_runs_own and d.field == "http"}
    for index, sent in enumerate(zip_longest(run.old.http, run.modern.http)):
        old, modern = ({"": f"sends {wording.sent_as(s.request)}"} if s else {} for s in sent)
        yield _row(f"HTTP request {index + 1}", index in changed, old, modern)
    old, modern = ({"": wording.outcome_of(trace)} for trace in (run.old, run.modern))
    differs = bool(fields & {"status", "result", "error", "load"}) or run.verdict == "error"
    outcome = _row("outcome", differs, old, modern)
    if run.old.cursor is not None:
        outcome.old.append([Span(f"cursor {run.old.cursor}", "quiet")])
    yield outcome
    yield from _effects(run)


def _steps(run: RunResult, remarks: Remarks) -> Iterator[TableRow]:
    pairs = list(step_pairs(run))
    contents = [(p.function, p.differs, _cell(p.old), _cell(p.modern)) for p in pairs]
    for first, last, times in _loops(contents):
        pair = pairs[first]
        label = f"{pair.number} {pair.function}"
        if times > 1:
            label = f"{pair.number}-{pairs[last].number} {pair.function}, {times} times"
        old, modern = pair.numbers
        said = (
            remarks("old", old - 1) if old else {},
            remarks("modern", modern - 1) if modern else {},
        )
        yield _row(label, *contents[first][1:], *said)


def _loops(items: Sequence[T]) -> Iterator[tuple[int, int, int]]:
    """Each item's place, that of its last repeat, and the count. A loop may have several items."""
    at = 0
    while at < len(items):
        periods = ((size, _rounds(items, at, size)) for size in range(1, _LONGEST_LOOP + 1))
        size, times = next((found for found in periods if found[1] > 1), (1, 1))
        yield from ((at + n, at + n + size * (times - 1), times) for n in range(size))
        at += size * times


def _rounds(items: Sequence[T], at: int, size: int) -> int:
    times = 1
    while items[at : at + size] == items[at + size * times : at + size * (times + 1)]:
        times += 1
    return times


def _cell(call: Call | None) -> Cell:
    if call is None:
        return {}
    given = (call.received or {}).items()
    lines = {f"={name}": f"{wording.visible(name)}={wording.show(value)}" for name, value in given}
    inner = list(_inner_lines(call, ""))
    for number, (first, _, times) in enumerate(_loops(inner)):
        lines[f"inner {number}"] = inner[first] + f", {times} times" * (times > 1)
    if call.wrote:
        lines["wrote"] = f"writes {wording.arguments_of(call.wrote)}"
    return lines | {"ending": f"-> {wording.ending_of(call)}"}


def _inner_lines(call: Call, indent: str) -> Iterator[str]:
    for inner in call.calls:
        signature = f"{wording.visible(inner.function)}({wording.arguments_of(inner.received)})"
        yield f"{indent}calls {signature} -> {wording.ending_of(inner)}"
        yield from _inner_lines(inner, indent + "  ")
    yield from (f"{indent}sends {wording.sent_as(sent.request)}" for sent in call.http)
    for request in call.requests:
        if request.kind != "embeddings":
            yield f"{indent}asks {wording.messages_of(request.messages)}"


def _effects(run: RunResult) -> Iterator[TableRow]:
    old, modern = (dict(_left_behind(trace.effects or {})) for trace in (run.old, run.modern))
    changed = {(d.field, *d.path[:n]) for d in run.differences for n in range(3)}
    whole = {(d.field, *d.path) for d in run.differences}
    for place in old | modern:
        differs = place in changed or any(place[:n] in whole for n in (1, 2))
        label = " ".join([("file", "table")[len(place) - 2], *place[1:]]) if place[1:] else place[0]
        yield _row(label, differs, *({"": side.get(place, "untouched")} for side in (old, modern)))


def _left_behind(effects: dict[str, Any]) -> Iterator[tuple[tuple[str, ...], str]]:
    for name, content in effects.get("files", {}).items():
        if isinstance(content, dict) and "$type" not in content:
            for table, rows in content.items():
                told = [f"{how} {wording.show(each)}" for how, each in rows.items() if each]
                yield ("files", name, table), ", ".join(told)
        else:
            yield ("files", name), wording.show(content)
    for name in ("memory", "observed"):
        if effects.get(name, ABSENT) != ABSENT:
            yield (name,), wording.show(effects[name])


def _row(
    label: str,
    differs: bool,
    old: Cell,
    modern: Cell,
    old_remarks: Mapping[str, str] = {},
    modern_remarks: Mapping[str, str] = {},
) -> TableRow:
    # A line that the other side's call lacks differs. A call that the other side lacks is said to.
    lines = {
        key: contrast((old or modern).get(key, ""), (modern or old).get(key, ""), _WIDTH)
        for key in old | modern
    }
    left, right = (
        [
            [*lines[key][column], *_remark(said.get(key[1:]) if key[:1] == "=" else "")]
            for key in cell
        ]
        or [[Span("not run", "quiet")]]
        for column, (cell, said) in enumerate([(old, old_remarks), (modern, modern_remarks)])
    )
    if not differs:
        # A `compare` rule lets these pass.
        left, right = ([[_unmarked(s) for s in line] for line in side] for side in (left, right))
    return TableRow(
        wording.visible(label), differs, left, None if left == right and not differs else right
    )


def _remark(text: str | None) -> Line:
    return [Span(f" ({text})", "quiet")] if text else []


def _unmarked(span: Span) -> Span:
    return Span(span.text) if span.mark == "differs" else span


class StepPair(NamedTuple):
    number: int
    function: str
    # Each side's step, from 1.
    numbers: Pair
    old: Call | None
    modern: Call | None
    differs: bool


def step_pairs(run: RunResult) -> Iterator[StepPair]:
    """The pairs that the differences name, with the steps that agree between them.

    A saved report no longer says which calls were concurrent, so aligning afresh is not enough.
    """
    named = dict.fromkeys(
        (difference.old_step, difference.modern_step)
        for difference in run.differences
        if not difference.is_the_runs_own and difference.cause != "unstable"
    )
    olds = _others(len(run.old.steps), {old for old, _ in named})
    moderns = _others(len(run.modern.steps), {modern for _, modern in named})
    rest = [
        trace.model_copy(update={"steps": [trace.steps[number - 1] for number in numbers]})
        for trace, numbers in ((run.old, olds), (run.modern, moderns))
    ]
    agreeing = [
        (None if i is None else olds[i], None if j is None else moderns[j])
        for i, j in pair_steps(rest[0], rest[1])
    ]
    for numbers in _in_order([*named, *agreeing]):
        old = run.old.steps[numbers[0] - 1] if numbers[0] else None
        modern = run.modern.steps[numbers[1] - 1] if numbers[1] else None
        call, number = old or modern, numbers[0] or numbers[1]
        assert call is not None and number is not None
        yield StepPair(number, call.function, numbers, old, modern, numbers in named)


def _others(count: int, taken: set[int | None]) -> list[int]:
    return [number for number in range(1, count + 1) if number not in taken]


def _in_order(pairs: list[Pair]) -> list[Pair]:
    """By the old side's order. A step that only the modern side has follows the one before it."""
    places: dict[Pair, tuple[int, int]] = {pair: (pair[0], 0) for pair in pairs if pair[0]}
    latest = 0
    for old, modern in sorted((pair for pair in pairs if pair[1]), key=lambda pair: pair[1] or 0):
        latest = max(latest, old or 0)
        places.setdefault((old, modern), (latest, modern or 0))
    return sorted(pairs, key=places.__getitem__)
