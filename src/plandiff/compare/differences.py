"""This module lists every difference between two traces, in step order, without causes.

It also has `value_changes`, which finds the places where any two encoded values differ.
"""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, Field

from plandiff.cases.model_settings import split_by_cause
from plandiff.cases.project import Side
from plandiff.cases.tables import Compare
from plandiff.compare.alignment import Pair, align, pair_requests
from plandiff.trace import Call, Request, ServiceRequest, Trace, canonical, same
from plandiff.worker.wire import Failure

T = TypeVar("T")
Path = list[str | int]
Exchange = Request | ServiceRequest

# These fields of a difference hold what a run left behind.
EFFECT_FIELDS = ("files", "memory", "observed")
# This stands for an entry that one side lacks. None will not do, since an entry may be None.
ABSENT = {"$type": "absent", "value": None}


class Place(NamedTuple):
    """A Place says which call a difference is in. The empty Place stands for the run itself.

    The fields mean the same as those of a Difference.
    """

    old_step: int | None = None
    modern_step: int | None = None
    functions: tuple[str, ...] = ()
    nesting: tuple[Pair, ...] = ()


class CodeLines(BaseModel):
    """CodeLines names some lines of one of the user's files, or of one cell of a notebook."""

    # The path from the folder in which plandiff ran.
    file: str
    cell: int | None = None
    lines: list[int]


class Location(CodeLines):
    """A Location is a line of the user's code that is behind a difference."""

    side: Side
    role: Literal["defined", "called", "requested", "printed", "shown", "served", "raised"]


class Hunk(CodeLines):
    """A Hunk is a piece of the change since the old side's commit, with its lines that ran."""

    # The piece as a unified diff. Only the few hunks that are nearest to a difference have one.
    diff: str = ""


class Excerpt(BaseModel):
    """An Excerpt holds the text around the first change between two very long texts."""

    # The number of the first line that differs.
    line: int
    old: str
    modern: str


# These fields of a difference are what an acceptance stores of it.
_RECORDED_FIELDS = {
    "old_step",
    "modern_step",
    "functions",
    "field",
    "path",
    "old",
    "modern",
    "cause",
}


class Difference(BaseModel):
    """A Difference is one place where the two sides disagree, with the value on each side."""

    # The step's number on each side, from 1. It is None where a side has no such step.
    old_step: int | None = None
    modern_step: int | None = None
    # The functions from the step down to the call that differs. It is empty for the run itself.
    functions: list[str] = Field(default_factory=list)
    # The part that differs, such as "received", "value", "error", or "call" for a one-sided call.
    field: str
    # The keys and indices that lead to the differing value inside that part.
    path: Path = []
    old: Any = None
    modern: Any = None
    cause: str = "unknown"
    # A sentence that explains the cause in terms of this run.
    why: str = ""
    # What to do about it in this run, if that is not what the cause's own remedy says.
    remedy: str = ""
    accepted: bool = False
    # The name of the notebook cell or the visit to a server that the difference is in.
    label: str = ""
    locations: list[Location] = Field(default_factory=list)
    # The changed code that the modern side ran on its way here, with the nearest first.
    changes: list[Hunk] = Field(default_factory=list)
    # The text around the change, if `old` or `modern` is only a digest.
    excerpt: Excerpt | None = None
    # The modern side's moment at this difference, as in `Site.moment`, or 0 for the run's end.
    moment: int = Field(0, exclude=True)
    # The old and the modern request that were compared, if the difference is in a request.
    exchanges: tuple[Exchange | None, Exchange | None] = Field((None, None), exclude=True)
    # The old and the modern index of the cell or the visit that `label` names.
    parts: Pair = Field((0, 0), exclude=True)
    # The call's old and modern index among the `calls` of each call that it is nested in.
    nesting: list[Pair] = Field(default_factory=list, exclude=True)
    # The requests, by call and number, that have this change of settings. It is listed only once.
    requests: list[tuple[Place, int]] = Field(default_factory=list, exclude=True)
    # The result of `records` before any secret was redacted from the other fields.
    exact: list[dict[str, Any]] = Field(default_factory=list, exclude=True)

    def records(self) -> list[dict[str, Any]]:
        """Return what an acceptance stores: one record for each place where this occurs."""
        record = self.model_dump(include=_RECORDED_FIELDS) | {"nesting": self.nesting}
        if not self.requests:
            return [record]
        return [record | place._asdict() | {"path": [number]} for place, number in self.requests]

    @property
    def is_run_level(self) -> bool:
        """Check whether the difference is outside every step, as in the run's status or result."""
        return self.old_step is None and self.modern_step is None

    @property
    def is_one_sided_request(self) -> bool:
        """Check whether this is a request, to the model or a service, that one side lacks."""
        is_whole_request = self.field in ("messages", "http") and len(self.path) == 1
        return is_whole_request and ABSENT in (self.old, self.modern)

    @property
    def can_have_effects(self) -> bool:
        """Check whether the user's code may have got something else back because of this.

        It has not if a request differs but got the same answer, or if the difference only lies in
        what the run leaves behind.
        """
        if self.field in ("messages", "http"):
            old, modern = self.exchanges
            return not (old and modern and old.reply is not None and same(old.reply, modern.reply))
        return self.field not in ("settings", "destination", "result", *EFFECT_FIELDS)


def find_differences(old: Trace, modern: Trace, rules: Compare) -> list[Difference]:
    """Return the differences in the steps, then in the outcome, then in the model's settings.

    If the modern side did not load, that is the only difference. Of the `rules`, only `tolerance`
    and `errors` are applied here; the caller applies the others to the traces beforehand.
    """
    finder = _DifferenceFinder(rules)
    if not modern.loaded:
        return list(finder.compare(Place(), "load", None, finder.comparable_error(modern.error)))
    differences = [*finder.compare_steps(old, modern), *finder.compare_outcome(old, modern)]
    finder.note_planning(old.planning, modern.planning)
    return [*differences, *finder.destinations.values(), *finder.settings.values()]


def pair_steps(old: Trace, modern: Trace) -> list[Pair]:
    """Return pairs of indices that say which old step corresponds to which modern step."""
    shorter = min(old, modern, key=lambda trace: len(trace.steps))
    return align(old.steps, modern.steps, cut_short=shorter.status != "completed")


def pair_inner_calls(old: Call, modern: Call) -> list[Pair]:
    """Return pairs of indices that match up the calls nested directly in two calls."""
    if not (old.calls or modern.calls):
        return []
    shorter = min(old, modern, key=lambda call: len(call.calls))
    return align(old.calls, modern.calls, cut_short=shorter.error is not None)


class _DifferenceFinder:
    """A _DifferenceFinder compares two traces part by part.

    Most differences are yielded. Those in the model's settings and destination are collected in
    `settings` and `destinations` instead.
    """

    def __init__(self, rules: Compare) -> None:
        self._rules = rules
        # Settings change in the same way for every prompt, so each change is listed only once.
        self.settings: dict[str, Difference] = {}
        self.destinations: dict[str, Difference] = {}

    def note_planning(self, old: list[Request], modern: list[Request]) -> None:
        """Collect a difference if the tool rounds go to another model than the planner asked."""
        planner_requests = [request for request in old if request.kind != "embeddings"]
        if not planner_requests:
            return
        for request in modern:
            if not any(same(request.destination, other.destination) for other in old):
                self._note_destination(planner_requests[0], request)

    def _note_destination(self, old: Request, modern: Request) -> None:
        """Collect the differences in where two requests went, if both destinations are known."""
        if old.destination is not None and modern.destination is not None:
            for change in self.compare(Place(), "destination", old.destination, modern.destination):
                change.exchanges = old, modern
                self.destinations.setdefault(canonical(change.records()), change)

    def compare_steps(self, old: Trace, modern: Trace) -> Iterator[Difference]:
        """Yield the differences in the steps, and in the calls nested in them."""
        for old_index, modern_index in pair_steps(old, modern):
            place = Place(
                old_step=None if old_index is None else old_index + 1,
                modern_step=None if modern_index is None else modern_index + 1,
            )
            yield from self._compare_call(
                place, _item_at(old.steps, old_index), _item_at(modern.steps, modern_index)
            )

    def compare_outcome(self, old: Trace, modern: Trace) -> Iterator[Difference]:
        """Yield the differences outside any step: requests, tests, the ending and effects."""
        place = Place()
        yield from self._compare_http(place, old.http, modern.http)
        yield from self._compare_model_requests(place, old.requests, modern.requests)
        yield from self.compare(place, "tests", old.tests, modern.tests)
        yield from self.compare(place, "status", old.status, modern.status)
        if not old.status == modern.status == "rejected":
            yield from self._compare_errors(place, old.error, modern.error)
        if old.labels or modern.labels:
            yield from self._compare_result_parts(old, modern)
        else:
            yield from self.compare(place, "result", old.returned, modern.returned)
        if old.effects is not None and modern.effects is not None:
            if old.was_cut_short or modern.was_cut_short:
                # Only the files can be read after a process has died.
                names = ["files"]
            else:
                names = sorted({*old.effects, *modern.effects})
            for name in names:
                effects = old.effects.get(name, ABSENT), modern.effects.get(name, ABSENT)
                yield from self.compare(place, name, *effects)

    def _compare_result_parts(self, old: Trace, modern: Trace) -> Iterator[Difference]:
        """Yield the labelled differences between notebook cells or between a server's responses."""
        old_parts, modern_parts = _result_parts(old), _result_parts(modern)
        for old_index, modern_index in _pair_parts(old_parts, modern_parts):
            labels = [
                trace.labels[index]
                for trace, index in ((old, old_index), (modern, modern_index))
                if index is not None and index < len(trace.labels)
            ]
            old_part = ABSENT if old_index is None else old_parts[old_index]
            modern_part = ABSENT if modern_index is None else modern_parts[modern_index]
            found = self._pair_changes((old_index, modern_index), old_part, modern_part)
            for path, old_value, modern_value in found:
                difference = _make_difference(Place(), "result", old_value, modern_value, path)
                difference.label = ", now ".join(dict.fromkeys(labels))
                difference.parts = old_index, modern_index
                yield difference

    def _pair_changes(self, pair: Pair, old: Any, modern: Any) -> Iterator[tuple[Path, Any, Any]]:
        """Yield the changes between two paired items of a list, with the index first in each path.

        An item that one side lacks is a single change. The index is the old side's, if it has one.
        """
        old_index, modern_index = pair
        index = modern_index if old_index is None else old_index
        assert index is not None
        if None in pair:
            yield [index], old, modern
            return
        for path, old_value, modern_value in value_changes(old, modern, self._rules.tolerance):
            yield [index, *path], old_value, modern_value

    def compare(self, place: Place, field: str, old: Any, modern: Any) -> Iterator[Difference]:
        """Yield a difference for each place where two encoded values differ."""
        for path, old_value, modern_value in value_changes(old, modern, self._rules.tolerance):
            yield _make_difference(place, field, old_value, modern_value, path)

    def comparable_error(self, failure: Failure | None) -> dict[str, Any] | None:
        """Return the parts of an error that are compared, or None if there is no error.

        The message and the traits are left out if the SDK worded the error, or under `errors:
        type`.
        """
        if failure is None:
            return None
        compared: dict[str, Any] = {"type": failure.type}
        traits = {}
        if not (failure.sdk_wording or self._rules.errors == "type"):
            compared["message"], traits = failure.message, dict(failure.traits)
        if failure.members:
            # The tasks of a group fail in any order.
            members = map(self.comparable_error, failure.members)
            traits["exceptions"] = sorted(members, key=canonical)
        if traits:
            compared["$traits"] = traits
        return compared

    def _compare_call(
        self, place: Place, old: Call | None, modern: Call | None
    ) -> Iterator[Difference]:
        """Yield the differences between two calls, or just one if a side lacks the call."""
        either = old or modern
        assert either is not None
        place = place._replace(functions=(*place.functions, either.function))
        if old is None or modern is None:
            yield _make_difference(
                place, "call", self._comparable_call(old), self._comparable_call(modern)
            )
            return
        # Each SDK gives an OpenAPI operation other parameters, so its request is compared instead.
        if not (old.is_operation and modern.is_operation) or old.stubbed:
            yield from self.compare(place, "received", old.received, modern.received)
        for old_index, modern_index in pair_inner_calls(old, modern):
            inner = place._replace(nesting=(*place.nesting, (old_index, modern_index)))
            yield from self._compare_call(
                inner, _item_at(old.calls, old_index), _item_at(modern.calls, modern_index)
            )
        yield from self._compare_http(place, old.http, modern.http)
        yield from self._compare_model_requests(place, old.requests, modern.requests)
        yield from self._compare_errors(place, old.error, modern.error)
        yield from self.compare(place, "value", old.value, modern.value)

    def _compare_errors(
        self, place: Place, old: Failure | None, modern: Failure | None
    ) -> Iterator[Difference]:
        """Yield one difference if the compared parts of the two errors are not the same."""
        old_error, modern_error = self.comparable_error(old), self.comparable_error(modern)
        if not same(old_error, modern_error):
            yield _make_difference(place, "error", old_error, modern_error)

    def _compare_http(
        self, place: Place, old: list[ServiceRequest], modern: list[ServiceRequest]
    ) -> Iterator[Difference]:
        """Yield the differences between the HTTP requests that the two sides sent at one place."""
        if not (old or modern):
            return
        for old_index, modern_index in pair_requests(old, modern):
            old_request = ABSENT if old_index is None else _comparable_http(old[old_index])
            modern_request = (
                ABSENT if modern_index is None else _comparable_http(modern[modern_index])
            )
            found = self._pair_changes((old_index, modern_index), old_request, modern_request)
            for path, old_value, modern_value in found:
                difference = _make_difference(place, "http", old_value, modern_value, path)
                difference.exchanges = _item_at(old, old_index), _item_at(modern, modern_index)
                yield difference

    def _compare_model_requests(
        self, place: Place, old: list[Request], modern: list[Request]
    ) -> Iterator[Difference]:
        """Yield the differences in messages, and collect those in settings and destination."""
        # A function may send its requests concurrently, and they then arrive in any order.
        if len(old) > 1 and sorted(map(_request_key, old)) == sorted(map(_request_key, modern)):
            old, modern = (
                sorted(old, key=_request_and_destination_key),
                sorted(modern, key=_request_and_destination_key),
            )
        for number, (old_request, modern_request) in enumerate(zip_longest(old, modern)):
            is_paired = old_request is not None and modern_request is not None
            if not is_paired or _request_key(old_request) != _request_key(modern_request):
                old_messages = old_request.messages if old_request else ABSENT
                modern_messages = modern_request.messages if modern_request else ABSENT
                change = _make_difference(
                    place, "messages", old_messages, modern_messages, [number]
                )
                change.exchanges = old_request, modern_request
                yield change
            if is_paired:
                self._note_destination(old_request, modern_request)
                self._note_settings((place, number), old_request, modern_request)

    def _note_settings(
        self, request: tuple[Place, int], old_request: Request, modern_request: Request
    ) -> None:
        """Collect one request's changed settings, as one difference for each kind of setting."""
        old, modern = old_request.settings, modern_request.settings
        changed = {
            path[0] for path, _, _ in value_changes(old, modern, self._rules.tolerance) if path
        }
        old_changed = {name: value for name, value in old.items() if name in changed}
        modern_changed = {name: value for name, value in modern.items() if name in changed}
        for old_group, modern_group in split_by_cause(old_changed, modern_changed):
            difference = _make_difference(Place(), "settings", old_group, modern_group)
            difference.exchanges = old_request, modern_request
            listed = self.settings.setdefault(canonical([old_group, modern_group]), difference)
            listed.requests.append(request)

    def _comparable_call(self, call: Call | None) -> dict[str, Any] | None:
        """Return everything that is compared of a call, or None if there is no call.

        A one-sided call is recorded in full, so that accepting it covers no later change to it.
        """
        if call is None:
            return None
        whole = {
            "function": call.function,
            "received": call.received,
            "value": call.value,
            "error": self.comparable_error(call.error),
        }
        traits = {
            "settings": [r.settings for r in call.requests],
            "http": [*map(_comparable_http, call.http)],
        }
        inner = {
            "calls": [self._comparable_call(nested) for nested in call.calls],
            "messages": [request.messages for request in call.requests],
            "$traits": {name: items for name, items in traits.items() if items},
        }
        return whole | {name: items for name, items in inner.items() if items}


def _result_parts(trace: Trace) -> list[Any]:
    """Return the result as a list of notebook cells or of a server's responses.

    The result is a single part if the side is a script, or if a rule ignores the result.
    """
    return trace.returned if isinstance(trace.returned, list) else [trace.returned]


def _pair_parts(old: list[Any], modern: list[Any]) -> Iterator[Pair]:
    """Yield pairs of indices into the two lists of parts, with equal parts as the anchors."""
    matcher = SequenceMatcher(None, [*map(canonical, old)], [*map(canonical, modern)])
    for _, old_start, old_stop, modern_start, modern_stop in matcher.get_opcodes():
        yield from zip_longest(range(old_start, old_stop), range(modern_start, modern_stop))


def _comparable_http(sent: ServiceRequest) -> dict[str, Any]:
    """Return an HTTP request as it is compared, together with the calls that it followed."""
    return sent.request | {"after": sent.after}


def _request_key(request: Request) -> str:
    """Return text that is equal for two requests that ask the model the same thing."""
    return canonical([request.kind, request.messages])


def _request_and_destination_key(request: Request) -> tuple[str, str]:
    """Return a sort key that orders requests by what they ask, and then by where they go."""
    return _request_key(request), canonical(request.destination)


def _item_at(items: Sequence[T], index: int | None) -> T | None:
    """Return the item at `index`, or None if the index is None."""
    return None if index is None else items[index]


def _make_difference(
    place: Place, field: str, old: Any, modern: Any, path: Path | None = None
) -> Difference:
    """Return a Difference at the given place, with no cause yet."""
    return Difference(**place._asdict(), field=field, path=path or [], old=old, modern=modern)


def value_changes(old: Any, modern: Any, tolerance: float = 0.0) -> Iterator[tuple[Path, Any, Any]]:
    """Yield the path, the old value and the modern value of each place where two values differ.

    Floats that are within `tolerance` of each other count as equal.
    """
    if same(old, modern):
        return
    are_like_containers = type(old) is type(modern) and type(old) in (dict, list)
    found = _deep_changes(old, modern) if are_like_containers else []
    # The canonical text decides whether the values differ, and deepdiff only says where.
    for path, old_value, modern_value in found or [([], old, modern)]:
        if not _within_tolerance(old_value, modern_value, tolerance):
            yield path, old_value, modern_value


def _within_tolerance(old: Any, modern: Any, tolerance: float) -> bool:
    """Check whether both values are floats that differ by no more than a positive tolerance."""
    return tolerance > 0 and type(old) is type(modern) is float and abs(old - modern) <= tolerance


def _deep_changes(old: Any, modern: Any) -> list[tuple[Path, Any, Any]]:
    """Return the changes that deepdiff finds between two dicts or two lists, sorted by path."""
    # deepdiff is slow to import, and a suite that passes never needs it.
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
        # deepdiff reports NaN as different from NaN, which `same` does not.
        if level.t1 is notpresent or level.t2 is notpresent or not same(level.t1, level.t2)
    ]
    return sorted(found, key=lambda change: [(isinstance(p, str), p) for p in change[0]])
