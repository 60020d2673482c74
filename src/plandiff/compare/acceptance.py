"""This module matches acceptances against differences, and updates them for `plandiff accept`.

An acceptance is a team's stored statement that certain differences of a run are intended. It holds
one record for each place where such a difference occurs.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from plandiff.cases.acceptances import (
    Acceptance,
    Acceptances,
    Record,
    identity_of,
    matches_seal,
    seal_if_redacted,
)
from plandiff.cases.case import run_key
from plandiff.compare.differences import Difference
from plandiff.compare.result import EXIT_CODES, RunResult
from plandiff.plans.targets import TARGETS
from plandiff.trace import same

# These keys of a record in format 1 say where its difference is.
_PLACE_KEYS = ("old_step", "modern_step", "functions", "field")
# Encoded values did not have these keys in format 1.
_KEYS_NEWER_THAN_FORMAT_1 = ("$traits", "$keyed", "$opaque")


def mark_accepted(
    acceptance: Acceptance, differences: Sequence[Difference], result_texts: tuple[Any, Any]
) -> list[Record]:
    """Set `accepted` on each difference, and return the acceptance's records that matched.

    `result_texts` holds the old and the modern result as text, in the form that is compared. Only
    an acceptance in format 1 needs them.
    """
    if acceptance.format == 1:
        return _mark_accepted_in_format_1(acceptance.differences, differences, result_texts)
    pool = _RecordPool(acceptance.differences)
    for difference in differences:
        # A generator would let `all` stop at the first miss, and leave later matches untaken.
        matches = [pool.take(record) for record in difference.exact]
        difference.accepted = all(matches)
    return pool.taken()


class _RecordPool:
    """A _RecordPool holds an acceptance's records, and lets each one match only once."""

    def __init__(self, records: Sequence[Record]) -> None:
        self._all = records
        self._taken_ids: set[int] = set()
        self._by_key: defaultdict[str, list[Record]] = defaultdict(list)
        for record in records:
            # A sealed record had its secrets redacted, so only its place can serve as a key.
            key = _place_key(record) if "seal" in record else identity_of(record)
            self._by_key[key].append(record)

    def take(self, current: Record) -> bool:
        """Take one unused record that matches `current`, and return whether there was one."""
        for record in [*self._by_key[identity_of(current)], *self._by_key[_place_key(current)]]:
            is_unused = id(record) not in self._taken_ids
            if is_unused and ("seal" not in record or matches_seal(record, current)):
                self._taken_ids.add(id(record))
                return True
        return False

    def take_all(self, current: Record) -> bool:
        """Take every record that equals `current`, used or not, and return whether any does."""
        records = self._by_key[identity_of(current)]
        self._taken_ids.update(map(id, records))
        return bool(records)

    def taken(self) -> list[Record]:
        """Return the records that have been taken, in their stored order."""
        return [record for record in self._all if id(record) in self._taken_ids]


def _place_key(record: Record) -> str:
    """Return a lookup key made only of a record's step numbers and field."""
    return identity_of({key: record.get(key) for key in ("old_step", "modern_step", "field")})


def _mark_accepted_in_format_1(
    records: Sequence[Record], differences: Sequence[Difference], result_texts: tuple[Any, Any]
) -> list[Record]:
    """Set `accepted` on each difference by records in format 1, and return those that matched.

    Format 1 stored a result as its text, stored no traits of a value, and did not say in which
    request the settings changed.
    """
    pool = _RecordPool(records)
    for difference in differences:
        current = difference.model_dump(include={*_PLACE_KEYS, "path"})
        current["old"] = _as_format_1_value(difference.old)
        current["modern"] = _as_format_1_value(difference.modern)
        if difference.field == "result":
            as_text = {"path": [], "old": result_texts[0], "modern": result_texts[1]}
            difference.accepted = pool.take_all(current | as_text)
        else:
            difference.accepted = pool.take(current)
    # Accepting a change to an object also accepts the change to that object's traits.
    for difference in differences:
        if "$traits" in difference.path:
            object_path = difference.path[: difference.path.index("$traits")]
            place = difference.model_dump(include=set(_PLACE_KEYS))
            difference.accepted |= any(
                same(place, {key: record.get(key) for key in _PLACE_KEYS})
                and record["path"][: len(object_path)] == object_path
                for record in pool.taken()
            )
    return pool.taken()


def _as_format_1_value(encoded: Any) -> Any:
    """Return an encoded value without the keys that format 1 lacked, at any depth."""
    if isinstance(encoded, list):
        return [_as_format_1_value(item) for item in encoded]
    if not isinstance(encoded, dict):
        return encoded
    return {
        key: _as_format_1_value(item)
        for key, item in encoded.items()
        if key not in _KEYS_NEWER_THAN_FORMAT_1
    }


@dataclass(frozen=True)
class Outcome:
    """An Outcome is a line that `plandiff accept` prints, with the exit code it calls for."""

    message: str
    # Whether the acceptances were changed.
    changed: bool = False
    exit_code: int = 0
    # The differences that the line announces as newly accepted.
    differences: Sequence[Difference] = ()


def update_acceptances(
    acceptances: Acceptances,
    results: Sequence[RunResult],
    *,
    reason: str | None,
    prune: bool,
    whole_case: bool,
    causes: Collection[str] = (),
) -> list[Outcome]:
    """Change a case's acceptances in place to fit the results, and return the lines to print.

    With a `reason`, each run's differences are accepted, or only those of `causes` if any are
    given. With `prune`, records that no longer match are dropped. `whole_case` says that the
    results cover every run of the case, so that pruning may also drop the acceptances of runs that
    no longer exist.
    """
    outcomes: list[Outcome] = []
    for result in results:
        if (obstacle := why_not_acceptable(result)) is not None:
            # A broken run is not pruned either, since it does not show which records still match.
            if reason or _acceptance_key(result) in acceptances.runs:
                exit_code = max(1, EXIT_CODES[result.verdict])
                outcomes.append(Outcome(f"refused   {result.key}: {obstacle}", exit_code=exit_code))
            continue
        # A run that already passes keeps its stored reason, unless the run was picked by name.
        chosen = _chosen_differences(result, causes)
        if reason and chosen and not (whole_case and result.passed):
            outcomes += _accept(acceptances, result, chosen, reason)
        elif prune:
            outcomes += _prune(acceptances, result)
    if prune and whole_case:
        # The keys cover every target, so that an acceptance for another target stays.
        current_keys = {
            run_key(result.own_name, target) for result in results for target in TARGETS
        }
        for name in sorted(acceptances.runs.keys() - current_keys):
            del acceptances.runs[name]
            outcomes.append(Outcome(f"pruned    {name}: the case has no such run", changed=True))
    return outcomes or [Outcome(f"There is nothing to {'accept' if reason else 'prune'}.")]


def _acceptance_key(result: RunResult) -> str:
    """Return the key under which the run's acceptance is stored."""
    return run_key(result.own_name, result.target)


def _chosen_differences(result: RunResult, causes: Collection[str]) -> list[Difference]:
    """Return the differences to accept: all of them, or those of `causes` and their knock-ons.

    A knock-on is chosen only if every difference that may have led to it is chosen or accepted.
    """
    if not causes:
        return result.differences
    if not any(difference.cause in causes for difference in result.differences):
        return []
    has_open_cause = any(
        difference.can_have_effects and not difference.accepted
        for difference in result.differences
        if difference.cause not in (*causes, "knock-on")
    )
    chosen_causes = causes if has_open_cause else (*causes, "knock-on")
    return [difference for difference in result.differences if difference.cause in chosen_causes]


def _accept(
    acceptances: Acceptances, result: RunResult, chosen: list[Difference], reason: str
) -> Iterator[Outcome]:
    """Store the chosen differences beside those that are accepted, and yield the lines to print."""
    chosen_ids = set(map(id, chosen))
    others = [difference for difference in result.differences if id(difference) not in chosen_ids]
    records = [
        seal_if_redacted(shown, exact)
        for difference in result.differences
        if difference.accepted or id(difference) in chosen_ids
        for shown, exact in zip(difference.records(), difference.exact, strict=True)
    ]
    key = _acceptance_key(result)
    if any(difference.accepted for difference in others):
        earlier_reason = acceptances.runs[key].reason
        reason = earlier_reason if reason in earlier_reason else f"{earlier_reason}\n{reason}"
    acceptances.runs[key] = Acceptance(reason=reason, differences=records)
    yield Outcome(f"accepted  {result.key}: {_causes_of(chosen)}", changed=True, differences=chosen)
    if left := [difference for difference in others if not difference.accepted]:
        yield Outcome(f"diverged  {result.key}: still not accepted are {_causes_of(left)}")
    elif result.unearned:
        yield Outcome(f"unmet     {result.key}: {' '.join(result.unearned.splitlines())}")


def _causes_of(differences: Sequence[Difference]) -> str:
    """Return the differences' causes as a list in words, with `knock-on` only if it is alone."""
    causes = dict.fromkeys(d.cause for d in differences if d.cause != "knock-on")
    return ", ".join(causes) or "knock-on"


def _prune(acceptances: Acceptances, result: RunResult) -> Iterator[Outcome]:
    """Drop the run's records that no longer match, and yield a line if anything was dropped.

    An acceptance with no record left is removed.
    """
    if (acceptance := acceptances.runs.get(_acceptance_key(result))) is None:
        return
    kept = result.records_used
    stale_count = len(acceptance.differences) - len(kept)
    if stale_count or not kept:
        acceptance.differences = kept
        if not kept:
            del acceptances.runs[_acceptance_key(result)]
        yield Outcome(f"pruned    {result.key}: {stale_count} no longer matched", changed=True)


def why_not_acceptable(result: RunResult) -> str | None:
    """Return the reason why the run's differences may not be accepted, or None if they may."""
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
