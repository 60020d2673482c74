"""This module pairs up the two sides' calls and HTTP requests, as a diff pairs up lines.

Pairing comes before comparing, so that one missing step does not make all later steps differ.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest

from plandiff.trace import Call, ServiceRequest, canonical

# A Pair is an index into the old list and one into the modern list. None means a side lacks it.
Pair = tuple[int | None, int | None]


def align(old: Sequence[Call], modern: Sequence[Call], *, cut_short: bool = False) -> list[Pair]:
    """Return pairs of indices that say which old call corresponds to which modern call.

    Concurrent calls are first put in a common order. A call that one side lacks is paired with
    None. `cut_short` says that the side with fewer calls stopped early.
    """
    old_order, modern_order = _common_order(old, modern)
    old_names = [old[i].function for i in old_order]
    modern_names = [modern[i].function for i in modern_order]
    shared = min(len(old), len(modern))
    if old_names[:shared] == modern_names[:shared] and (cut_short or len(old) == len(modern)):
        return list(zip_longest(old_order, modern_order))

    # Equal calls anchor the alignment. Between the anchors, calls are paired by function name.
    pairs: list[Pair] = []
    old_signatures = [_signature(old[i]) for i in old_order]
    modern_signatures = [_signature(modern[i]) for i in modern_order]
    for _, old_block, modern_block in _diff_blocks(old_signatures, modern_signatures):
        by_name = _diff_blocks(old_names[old_block], modern_names[modern_block])
        for kind, old_part, modern_part in by_name:
            old_indices = old_order[old_block][old_part]
            modern_indices = modern_order[modern_block][modern_part]
            if kind == "equal":
                pairs += zip(old_indices, modern_indices, strict=True)
            else:
                pairs += [(i, None) for i in old_indices]
                pairs += [(None, i) for i in modern_indices]
    return pairs


def pair_requests(old: Sequence[ServiceRequest], modern: Sequence[ServiceRequest]) -> list[Pair]:
    """Return pairs of indices that say which old HTTP request corresponds to which modern one.

    Equal requests anchor the alignment. If any request was sent concurrently, order is ignored.
    """
    old_texts = [canonical(sent.request) for sent in old]
    modern_texts = [canonical(sent.request) for sent in modern]
    old_order, modern_order = list(range(len(old))), list(range(len(modern)))
    if any(sent.is_concurrent for sent in (*old, *modern)):
        old_order.sort(key=old_texts.__getitem__)
        modern_order.sort(key=modern_texts.__getitem__)
    pairs: list[Pair] = []
    blocks = _diff_blocks(
        [old_texts[i] for i in old_order], [modern_texts[i] for i in modern_order]
    )
    for _, old_block, modern_block in blocks:
        pairs += zip_longest(old_order[old_block], modern_order[modern_block])
    return pairs


def _diff_blocks(old: list[str], modern: list[str]) -> Iterator[tuple[str, slice, slice]]:
    """Yield difflib's opcodes, each as its kind, a slice of `old` and a slice of `modern`.

    The common prefix and suffix are split off first. Among repeated items, difflib might otherwise
    match the start of one list with the end of the other.
    """
    prefix = _common_prefix_length(old, modern)
    suffix = _common_prefix_length(old[prefix:][::-1], modern[prefix:][::-1])
    old_end, modern_end = len(old) - suffix, len(modern) - suffix
    yield "equal", slice(0, prefix), slice(0, prefix)
    middle = SequenceMatcher(None, old[prefix:old_end], modern[prefix:modern_end], autojunk=False)
    for kind, old_start, old_stop, modern_start, modern_stop in middle.get_opcodes():
        old_block = slice(prefix + old_start, prefix + old_stop)
        modern_block = slice(prefix + modern_start, prefix + modern_stop)
        yield kind, old_block, modern_block
    yield "equal", slice(old_end, len(old)), slice(modern_end, len(modern))


def _common_prefix_length(old: list[str], modern: list[str]) -> int:
    """Return how many items at the start of the two lists are equal."""
    shorter = min(len(old), len(modern))
    return next((n for n in range(shorter) if old[n] != modern[n]), shorter)


def _signature(call: Call) -> str:
    """Return text that is equal for two calls only if their functions and arguments are equal."""
    return canonical([call.function, call.received])


def _common_order(old: Sequence[Call], modern: Sequence[Call]) -> tuple[list[int], list[int]]:
    """Return each side's call indices, reordered to match the other side's as far as can be found.

    Only concurrent calls move: a call never comes before a call that it waited for.
    """
    if len(old) < 2 and len(modern) < 2:
        return list(range(len(old))), list(range(len(modern)))
    old_schedule, modern_schedule = _Schedule(old), _Schedule(modern)
    while old_schedule.ready and modern_schedule.ready:
        old_index, modern_index = _choose_next(old_schedule, modern_schedule)
        if old_index is not None:
            old_schedule.take(old_index)
        if modern_index is not None:
            modern_schedule.take(modern_index)
    return old_schedule.finish(), modern_schedule.finish()


def _choose_next(old: "_Schedule", modern: "_Schedule") -> Pair:
    """Return the index of the ready call that each side should take next, or None if it waits.

    An equal call on both sides is preferred, and then a call of the same function.
    """
    if len(old.ready) == len(modern.ready) == 1:
        return old.ready[0], modern.ready[0]
    for key in (_signature, lambda call: call.function):
        candidates = {key(modern.calls[i]): i for i in reversed(modern.ready)}
        for index in old.ready:
            if (match := candidates.get(key(old.calls[index]))) is not None:
                return index, match
    # A function that the other side never calls is taken alone, so that it blocks no later match.
    if old.calls[old.ready[0]].function not in modern.functions:
        return old.ready[0], None
    if modern.calls[modern.ready[0]].function not in old.functions:
        return None, modern.ready[0]
    return old.ready[0], modern.ready[0]


class _Schedule:
    """A _Schedule hands out one side's calls in any order that respects what each waited for.

    `ready` holds the sorted indices of the calls that may be taken next.
    """

    def __init__(self, calls: Sequence[Call]) -> None:
        self.calls = calls
        self.functions = {call.function for call in calls}
        self._taken: list[int] = []
        # A call may have waited for a call inside a sibling, which counts as that sibling.
        index_by_number = {inner.number: i for i, call in enumerate(calls) for inner in call.walk()}
        self._waiting = [
            {index_by_number[number] for number in call.after if index_by_number.get(number, i) < i}
            for i, call in enumerate(calls)
        ]
        self._followers = defaultdict(list)
        for index, earlier in enumerate(self._waiting):
            for other in earlier:
                self._followers[other].append(index)
        self.ready = [index for index, earlier in enumerate(self._waiting) if not earlier]

    def take(self, index: int) -> None:
        """Put a ready call next in the order, and release the calls that waited only for it."""
        self.ready.remove(index)
        self._taken.append(index)
        for follower in self._followers[index]:
            self._waiting[follower].discard(index)
            if not self._waiting[follower]:
                self.ready.append(follower)
        self.ready.sort()

    def finish(self) -> list[int]:
        """Take all the remaining calls, earliest first, and return the complete order."""
        while self.ready:
            self.take(self.ready[0])
        return self._taken
