"""A run's steps in pairs, as they were compared."""

from collections.abc import Iterator
from typing import NamedTuple

from plandiff.compare.alignment import Pair
from plandiff.compare.differences import pair_steps
from plandiff.compare.result import RunResult
from plandiff.trace import Call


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
