"""Bringing a case's acceptances up to date with its results."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from plandiff.cases.acceptances import Acceptance, Acceptances, sealed
from plandiff.cases.case import run_key
from plandiff.compare.result import EXIT_CODES, RunResult
from plandiff.compare.verdict import why_not_acceptable
from plandiff.plans.targets import TARGETS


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
