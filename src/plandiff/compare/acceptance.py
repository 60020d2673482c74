"""Which differences an acceptance covers, and bringing acceptances up to date with results."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from plandiff.cases.acceptances import (
    Acceptance,
    Acceptances,
    Record,
    identity_of,
    is_sealed_over,
    sealed,
)
from plandiff.cases.case import run_key
from plandiff.compare.differences import Difference
from plandiff.compare.result import EXIT_CODES, RunResult
from plandiff.plans.targets import TARGETS
from plandiff.trace import same

_PLACE = ("old_step", "modern_step", "functions", "field")
_SINCE_FORMAT_1 = ("$traits", "$keyed", "$opaque")


def cover(
    acceptance: Acceptance, differences: Sequence[Difference], results: tuple[Any, Any]
) -> list[Record]:
    """Mark the differences that it covers, and give the records that covered one.

    `results` are the texts of the two results, as they would be compared.
    """
    if acceptance.format == 1:
        return _cover_as_format_1(acceptance.differences, differences, results)
    unused = _Records(acceptance.differences)
    for difference in differences:
        # A list, since each record that matches is to be taken.
        taken = [unused.take(record) for record in difference.exact]
        difference.accepted = all(taken)
    return unused.taken()


class _Records:
    """Each can be taken once."""

    def __init__(self, records: Sequence[Record]) -> None:
        self._all = records
        self._taken: set[int] = set()
        self._left: defaultdict[str, list[Record]] = defaultdict(list)
        for record in records:
            self._left[_place_of(record) if "seal" in record else identity_of(record)] += [record]

    def take(self, present: Record) -> bool:
        for record in [*self._left[identity_of(present)], *self._left[_place_of(present)]]:
            is_free = id(record) not in self._taken
            if is_free and ("seal" not in record or is_sealed_over(record, present)):
                self._taken.add(id(record))
                return True
        return False

    def take_all(self, present: Record) -> bool:
        records = self._left[identity_of(present)]
        self._taken.update(map(id, records))
        return bool(records)

    def taken(self) -> list[Record]:
        return [record for record in self._all if id(record) in self._taken]


def _place_of(record: Record) -> str:
    return identity_of({key: record.get(key) for key in ("old_step", "modern_step", "field")})


def _cover_as_format_1(
    records: Sequence[Record], differences: Sequence[Difference], results: tuple[Any, Any]
) -> list[Record]:
    """It knew a result by its text, no trait of a value, and no place for a change of settings."""
    unused = _Records(records)
    for difference in differences:
        record = difference.model_dump(include={*_PLACE, "path"})
        record |= {side: _without_traits(getattr(difference, side)) for side in ("old", "modern")}
        if difference.field == "result":
            as_text = {"path": [], "old": results[0], "modern": results[1]}
            difference.accepted = unused.take_all(record | as_text)
        else:
            difference.accepted = unused.take(record)
    # An object that was accepted as changed has changed in its traits too.
    for difference in differences:
        if "$traits" in difference.path:
            path = difference.path[: difference.path.index("$traits")]
            place = difference.model_dump(include=set(_PLACE))
            difference.accepted |= any(
                same(place, {key: r.get(key) for key in _PLACE}) and r["path"][: len(path)] == path
                for r in unused.taken()
            )
    return unused.taken()


def _without_traits(encoded: Any) -> Any:
    if isinstance(encoded, list):
        return [_without_traits(item) for item in encoded]
    if not isinstance(encoded, dict):
        return encoded
    return {k: _without_traits(item) for k, item in encoded.items() if k not in _SINCE_FORMAT_1}


@dataclass(frozen=True)
class Outcome:
    message: str
    changed: bool = False
    exit_code: int = 0


def update(
    book: Acceptances,
    results: Sequence[RunResult],
    *,
    reason: str | None,
    prune: bool,
    whole_case: bool,
) -> list[Outcome]:
    outcomes: list[Outcome] = []
    for result in results:
        if (obstacle := why_not_acceptable(result)) is not None:
            # Nor is it pruned: a broken run says nothing of what it would differ in.
            if reason or _key(result) in book.runs:
                code = max(1, EXIT_CODES[result.verdict])
                outcomes.append(Outcome(f"refused   {result.key}: {obstacle}", exit_code=code))
            continue
        # Runs that pass already keep their own reasons, unless one was picked by name.
        if reason and result.differences and not (whole_case and result.passed):
            outcomes += _accept(book, result, reason)
        elif prune:
            outcomes += _prune(book, result)
    if prune and whole_case:
        # What is accepted for another target stays.
        known = {run_key(result.own_name, target) for result in results for target in TARGETS}
        for name in sorted(book.runs.keys() - known):
            del book.runs[name]
            outcomes.append(Outcome(f"pruned    {name}: the case has no such run", changed=True))
    return outcomes or [Outcome(f"There is nothing to {'accept' if reason else 'prune'}.")]


def _key(result: RunResult) -> str:
    return run_key(result.own_name, result.target)


def _accept(book: Acceptances, result: RunResult, reason: str) -> Iterator[Outcome]:
    records = [
        sealed(shown, exact)
        for difference in result.differences
        for shown, exact in zip(difference.records(), difference.exact, strict=True)
    ]
    book.runs[_key(result)] = Acceptance(reason=reason, differences=records)
    yield Outcome(f"accepted  {result.key}: {', '.join(result.causes())}", changed=True)
    if result.unearned:
        yield Outcome(f"unmet     {result.key}: {' '.join(result.unearned.splitlines())}")


def _prune(book: Acceptances, result: RunResult) -> Iterator[Outcome]:
    if (acceptance := book.runs.get(_key(result))) is None:
        return
    kept = result.records_used
    if (gone := len(acceptance.differences) - len(kept)) or not kept:
        acceptance.differences = kept
        if not kept:
            del book.runs[_key(result)]
        yield Outcome(f"pruned    {result.key}: {gone} no longer matched", changed=True)


def why_not_acceptable(result: RunResult) -> str | None:
    if result.problems:
        return f"its verdict is {result.verdict}: {result.problems[0]}"
    if any(difference.cause == "unstable" for difference in result.differences):
        return "it is unstable, so its differences would not stay the same"
    if not result.modern.loaded:
        return "its modern side did not load"
    if result.modern.status in ("timeout", "crashed"):
        return f"its modern side ended as {result.modern.status}"
    if any(request.missed is not None for request in result.modern.all_requests()):
        return "the recording lacks a request of its modern side; record it first"
    return None
