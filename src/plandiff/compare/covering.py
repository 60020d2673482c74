"""Which differences an acceptance covers: those very ones, that many times, at that place."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from plandiff.cases.acceptances import Acceptance, Record, identity_of, is_sealed_over
from plandiff.compare.differences import Difference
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
