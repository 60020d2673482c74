"""Every difference between two traces, in step order, as yet without causes."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from plandiff.cases.model_settings import by_cause
from plandiff.cases.tables import Compare
from plandiff.compare.alignment import Pair, align, pair_requests
from plandiff.trace import Call, Request, Sent, Trace, canonical, same
from plandiff.worker.wire import Failure

Path = list[str | int]

# The fields that hold what a run left behind.
EFFECTS = ("files", "memory", "observed")


class Place(NamedTuple):
    old_step: int | None = None
    modern_step: int | None = None
    functions: tuple[str, ...] = ()
    nesting: tuple[Pair, ...] = ()


class Difference(BaseModel):
    old_step: int | None = None
    modern_step: int | None = None
    # The call that differs, after those that it is nested in. Empty for the run's own fields.
    functions: list[str] = Field(default_factory=list)
    field: str
    path: Path = []
    old: Any = None
    modern: Any = None
    cause: str = "unknown"
    # The cause in this run's own terms.
    why: str = ""
    accepted: bool = False
    # The cell or the visit that it is in.
    label: str = ""
    # Where the call is among the `calls` of each call that it is nested in.
    nesting: list[Pair] = Field(default_factory=list, exclude=True)
    # A change of settings is listed once a run. These are its requests, by call and number.
    requests: list[tuple[Place, int]] = Field(default_factory=list, exclude=True)
    # Its records as they were compared. What is shown of it may have had secrets taken out since.
    exact: list[dict[str, Any]] = Field(default_factory=list, exclude=True)

    def records(self) -> list[dict[str, Any]]:
        """What an acceptance keeps of it: one record for each place where it occurs."""
        record = self.model_dump(exclude={"why", "accepted", "label"}) | {"nesting": self.nesting}
        return [record | place._asdict() | {"path": [n]} for place, n in self.requests] or [record]

    @property
    def is_the_runs_own(self) -> bool:
        return self.old_step is None and self.modern_step is None


def pair_steps(old: Trace, modern: Trace) -> list[Pair]:
    shorter = min(old, modern, key=lambda trace: len(trace.steps))
    return align(old.steps, modern.steps, cut_short=shorter.status != "completed")


def pair_inner_calls(old: Call, modern: Call) -> list[Pair]:
    if not (old.calls or modern.calls):
        return []
    shorter = min(old, modern, key=lambda call: len(call.calls))
    return align(old.calls, modern.calls, cut_short=shorter.error is not None)


def find_differences(old: Trace, modern: Trace, rules: Compare) -> list[Difference]:
    finder = _Finder(rules)
    if not modern.loaded:
        return list(finder.compare(Place(), "load", None, finder.error(modern.error)))
    found = [*finder.steps(old, modern), *finder.outcome(old, modern)]
    finder.note_planning(old.planning, modern.planning)
    return [*found, *finder.destinations.values(), *finder.settings.values()]


class _Finder:
    def __init__(self, rules: Compare) -> None:
        self._rules = rules
        # Settings change alike for every prompt, so each change is listed once a run.
        self.settings: dict[str, Difference] = {}
        self.destinations: dict[str, Difference] = {}

    def note_planning(self, old: list[Request], modern: list[Request]) -> None:
        """Hold the tool rounds in a planner's place to the model that the planner asked."""
        asked = [request for request in old if request.kind != "embeddings"]
        for request in modern if asked else ():
            if not any(same(request.destination, other.destination) for other in old):
                self._note_destination(asked[0], request)

    def _note_destination(self, old: Request, modern: Request) -> None:
        if old.destination is not None and modern.destination is not None:
            for change in self.compare(Place(), "destination", old.destination, modern.destination):
                self.destinations.setdefault(canonical(change.records()), change)

    def steps(self, old: Trace, modern: Trace) -> Iterator[Difference]:
        for i, j in pair_steps(old, modern):
            place = Place(None if i is None else i + 1, None if j is None else j + 1)
            yield from self._call(place, _at(old.steps, i), _at(modern.steps, j))

    def outcome(self, old: Trace, modern: Trace) -> Iterator[Difference]:
        place = Place()
        yield from self._http(place, old.http, modern.http)
        yield from self._requests(place, old.requests, modern.requests)
        yield from self.compare(place, "status", old.status, modern.status)
        if not old.status == modern.status == "rejected":
            yield from self._errors(place, old.error, modern.error)
        if old.labels or modern.labels:
            yield from self._parts(old, modern)
        else:
            yield from self.compare(place, "result", old.returned, modern.returned)
        if old.effects is not None and modern.effects is not None:
            are_whole = not (old.was_cut_short or modern.was_cut_short)
            for name in sorted({*old.effects, *modern.effects}) if are_whole else ["files"]:
                sides = old.effects.get(name, ABSENT), modern.effects.get(name, ABSENT)
                yield from self.compare(place, name, *sides)

    def _parts(self, old: Trace, modern: Trace) -> Iterator[Difference]:
        """Cells or responses. A side has none if it is a script, or if a rule ignores them."""
        olds, moderns = (
            dict(enumerate(t.returned if isinstance(t.returned, list) else [t.returned]))
            for t in (old, modern)
        )
        before, after = ([*map(canonical, parts.values())] for parts in (olds, moderns))
        for _, *span in SequenceMatcher(None, before, after).get_opcodes():
            for i, j in zip_longest(range(*span[:2]), range(*span[2:]), fillvalue=-1):
                names = [t.labels[n] for t, n in ((old, i), (modern, j)) if 0 <= n < len(t.labels)]
                sides = olds.get(i, ABSENT), moderns.get(j, ABSENT)
                found = [([], *sides)] if -1 in (i, j) else changes(*sides, self._rules.tolerance)
                for path, was, now in found:
                    difference = _difference(
                        Place(), "result", was, now, [j if i < 0 else i, *path]
                    )
                    difference.label = ", now ".join(dict.fromkeys(names))
                    yield difference

    def compare(self, place: Place, field: str, old: Any, modern: Any) -> Iterator[Difference]:
        for path, left, right in changes(old, modern, self._rules.tolerance):
            yield _difference(place, field, left, right, path)

    def error(self, failure: Failure | None) -> dict[str, Any] | None:
        if failure is None:
            return None
        compared: dict[str, Any] = {"type": failure.type}
        traits = {}
        if not (failure.sdk_wording or self._rules.errors == "type"):
            compared["message"], traits = failure.message, dict(failure.traits)
        if failure.members:
            # The tasks of a group fail in any order.
            traits["exceptions"] = sorted(map(self.error, failure.members), key=canonical)
        return compared | ({"$traits": traits} if traits else {})

    def _call(self, place: Place, old: Call | None, modern: Call | None) -> Iterator[Difference]:
        either = old or modern
        assert either is not None
        place = place._replace(functions=(*place.functions, either.function))
        if old is None or modern is None:
            yield _difference(place, "call", self._whole(old), self._whole(modern))
            return
        # An operation's request says what its arguments came to.
        if not (old.is_operation and modern.is_operation) or old.stubbed:
            yield from self.compare(place, "received", old.received, modern.received)
        for i, j in pair_inner_calls(old, modern):
            inner = place._replace(nesting=(*place.nesting, (i, j)))
            yield from self._call(inner, _at(old.calls, i), _at(modern.calls, j))
        yield from self._http(place, old.http, modern.http)
        yield from self._requests(place, old.requests, modern.requests)
        yield from self._errors(place, old.error, modern.error)
        yield from self.compare(place, "value", old.value, modern.value)

    def _errors(
        self, place: Place, old: Failure | None, modern: Failure | None
    ) -> Iterator[Difference]:
        if not same(self.error(old), self.error(modern)):
            yield _difference(place, "error", self.error(old), self.error(modern))

    def _http(self, place: Place, old: list[Sent], modern: list[Sent]) -> Iterator[Difference]:
        for i, j in pair_requests(old, modern) if old or modern else ():
            number = i if i is not None else j or 0
            was, now = (
                ABSENT if n is None else _sent(side[n]) for side, n in ((old, i), (modern, j))
            )
            found = [([], was, now)] if None in (i, j) else changes(was, now, self._rules.tolerance)
            yield from (_difference(place, "http", a, b, [number, *path]) for path, a, b in found)

    def _requests(
        self, place: Place, old: list[Request], modern: list[Request]
    ) -> Iterator[Difference]:
        # A body may send its requests at once, and they then arrive in any order.
        if len(old) > 1 and sorted(map(_asked, old)) == sorted(map(_asked, modern)):
            old, modern = sorted(old, key=_asked_where), sorted(modern, key=_asked_where)
        for number, (left, right) in enumerate(zip_longest(old, modern)):
            if left is None or right is None or _asked(left) != _asked(right):
                was, now = (request.messages if request else ABSENT for request in (left, right))
                yield _difference(place, "messages", was, now, [number])
            if left and right:
                self._note_destination(left, right)
                self._note_settings((place, number), left.settings, right.settings)

    def _note_settings(
        self, request: tuple[Place, int], old: dict[str, Any], modern: dict[str, Any]
    ) -> None:
        names = {path[0] for path, _, _ in changes(old, modern, self._rules.tolerance) if path}
        changed = [{k: v for k, v in side.items() if k in names} for side in (old, modern)]
        for was, now in by_cause(*changed):
            change = _difference(Place(), "settings", was, now)
            self.settings.setdefault(canonical([was, now]), change).requests.append(request)

    def _whole(self, call: Call | None) -> dict[str, Any] | None:
        """All that is compared of a call, so that accepting it covers no later change to it."""
        if call is None:
            return None
        whole = {
            "function": call.function,
            "received": call.received,
            "value": call.value,
            "error": self.error(call.error),
        }
        traits = {"settings": [r.settings for r in call.requests], "http": [*map(_sent, call.http)]}
        inner = {
            "calls": [self._whole(nested) for nested in call.calls],
            "messages": [request.messages for request in call.requests],
            "$traits": {name: items for name, items in traits.items() if items},
        }
        return whole | {name: items for name, items in inner.items() if items}


def _sent(sent: Sent) -> dict[str, Any]:
    return sent.request | {"after": sent.after}


def _asked(request: Request) -> str:
    return canonical([request.kind, request.messages])


def _asked_where(request: Request) -> tuple[str, str]:
    return _asked(request), canonical(request.destination)


def _at(calls: Sequence[Call], index: int | None) -> Call | None:
    return None if index is None else calls[index]


def _difference(
    place: Place, field: str, old: Any, modern: Any, path: Path | None = None
) -> Difference:
    return Difference(**place._asdict(), field=field, path=path or [], old=old, modern=modern)


# Stands for an entry that one side lacks, which null would not tell from an entry that is None.
ABSENT = {"$type": "absent", "value": None}


def changes(old: Any, modern: Any, tolerance: float = 0.0) -> Iterator[tuple[Path, Any, Any]]:
    """Each place where the values differ, with what stands there on each side."""
    if same(old, modern):
        return
    found = _deep_changes(old, modern) if type(old) is type(modern) in (dict, list) else []
    # The canonical text decides whether they differ. deepdiff only says where.
    for path, left, right in found or [([], old, modern)]:
        if not _close(left, right, tolerance):
            yield path, left, right


def _close(old: Any, modern: Any, tolerance: float) -> bool:
    return tolerance > 0 and type(old) is type(modern) is float and abs(old - modern) <= tolerance


def _deep_changes(old: Any, modern: Any) -> list[tuple[Path, Any, Any]]:
    # Imported late: it is slow to import, and a suite that passes never needs it.
    from deepdiff import DeepDiff
    from deepdiff.helper import notpresent

    tree = DeepDiff(
        old,
        modern,
        view="tree",
        ignore_private_variables=False,
        zip_ordered_iterables=True,
        threshold_to_diff_deeper=0,
    )
    found = [
        (
            level.path(output_format="list"),
            ABSENT if level.t1 is notpresent else level.t1,
            ABSENT if level.t2 is notpresent else level.t2,
        )
        for levels in tree.values()
        for level in levels
        # deepdiff finds NaN unlike NaN.
        if level.t1 is notpresent or level.t2 is notpresent or not same(level.t1, level.t2)
    ]
    return sorted(found, key=lambda change: [(isinstance(p, str), p) for p in change[0]])
