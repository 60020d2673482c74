"""Pairing the two sides' calls, so that one missing step does not make the rest differ."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest

from plandiff.trace import Call, Sent, canonical

# Positions in each side's list, from 0. None where a side lacks the call.
Pair = tuple[int | None, int | None]


def align(old: Sequence[Call], modern: Sequence[Call], *, cut_short: bool = False) -> list[Pair]:
    """Pair the calls in order. `cut_short` says that the side with fewer of them stopped early."""
    old_order, modern_order = _common_order(old, modern)
    names = [old[i].function for i in old_order], [modern[i].function for i in modern_order]
    shared = min(len(old), len(modern))
    if names[0][:shared] == names[1][:shared] and (cut_short or len(old) == len(modern)):
        return list(zip_longest(old_order, modern_order))

    # Equal calls anchor the alignment, and between them calls pair by function.
    pairs: list[Pair] = []
    exact = [_signature(old[i]) for i in old_order], [_signature(modern[i]) for i in modern_order]
    for _, a, b, c, d in _stretches(*exact):
        for kind, e, f, g, h in _stretches(names[0][a:b], names[1][c:d]):
            olds, moderns = old_order[a + e : a + f], modern_order[c + g : c + h]
            if kind == "equal":
                pairs += zip(olds, moderns, strict=True)
            else:
                pairs += [(i, None) for i in olds] + [(None, i) for i in moderns]
    return pairs


def pair_requests(old: Sequence[Sent], modern: Sequence[Sent]) -> list[Pair]:
    """Equal ones anchor the alignment. Those that a body sends at once may come in any order."""
    is_ordered = not any(sent.is_concurrent for sent in (*old, *modern))
    texts = [[canonical(sent.request) for sent in side] for side in (old, modern)]
    olds, moderns = (sorted(range(len(t)), key=int if is_ordered else t.__getitem__) for t in texts)
    stretches = _stretches([texts[0][i] for i in olds], [texts[1][j] for j in moderns])
    return [pair for _, a, b, c, d in stretches for pair in zip_longest(olds[a:b], moderns[c:d])]


def _stretches(old: list[str], modern: list[str]) -> Iterator[tuple[str, int, int, int, int]]:
    """difflib's opcodes. Equal ends go first, or among repeats it matches one end to the other."""
    head = _shared_start(old, modern)
    tail = _shared_start(old[head:][::-1], modern[head:][::-1])
    old_end, modern_end = len(old) - tail, len(modern) - tail
    yield "equal", 0, head, 0, head
    middle = SequenceMatcher(None, old[head:old_end], modern[head:modern_end], autojunk=False)
    for kind, a, b, c, d in middle.get_opcodes():
        yield kind, head + a, head + b, head + c, head + d
    yield "equal", old_end, len(old), modern_end, len(modern)


def _shared_start(old: list[str], modern: list[str]) -> int:
    shorter = min(len(old), len(modern))
    return next((n for n in range(shorter) if old[n] != modern[n]), shorter)


def _signature(call: Call) -> str:
    return canonical([call.function, call.received])


def _common_order(old: Sequence[Call], modern: Sequence[Call]) -> tuple[list[int], list[int]]:
    """An order for each side that its concurrency allows, as like the other's as can be found."""
    if len(old) < 2 and len(modern) < 2:
        return list(range(len(old))), list(range(len(modern)))
    olds, moderns = _Schedule(old), _Schedule(modern)
    while olds.ready and moderns.ready:
        first, second = _best_next(olds, moderns)
        if first is not None:
            olds.take(first)
        if second is not None:
            moderns.take(second)
    return olds.finish(), moderns.finish()


def _best_next(olds: "_Schedule", moderns: "_Schedule") -> Pair:
    if len(olds.ready) == len(moderns.ready) == 1:
        return olds.ready[0], moderns.ready[0]
    for key in (_signature, lambda call: call.function):
        candidates = {key(moderns.calls[i]): i for i in reversed(moderns.ready)}
        for index in olds.ready:
            if (match := candidates.get(key(olds.calls[index]))) is not None:
                return index, match
    # A call that the other side never makes is out of the way first.
    if olds.calls[olds.ready[0]].function not in moderns.functions:
        return olds.ready[0], None
    if moderns.calls[moderns.ready[0]].function not in olds.functions:
        return None, moderns.ready[0]
    return olds.ready[0], moderns.ready[0]


class _Schedule:
    """One side's calls, handed out in any order in which each follows those it waited for."""

    def __init__(self, calls: Sequence[Call]) -> None:
        self.calls = calls
        self.functions = {call.function for call in calls}
        self._taken: list[int] = []
        # A call may have waited for one that is nested in a sibling.
        owner = {inner.number: i for i, call in enumerate(calls) for inner in call.walk()}
        self._waiting = [
            {owner[number] for number in call.after if owner.get(number, i) < i}
            for i, call in enumerate(calls)
        ]
        self._followers = defaultdict(list)
        for index, earlier in enumerate(self._waiting):
            for other in earlier:
                self._followers[other].append(index)
        self.ready = [index for index, earlier in enumerate(self._waiting) if not earlier]

    def take(self, index: int) -> None:
        self.ready.remove(index)
        self._taken.append(index)
        for follower in self._followers[index]:
            self._waiting[follower].discard(index)
            if not self._waiting[follower]:
                self.ready.append(follower)
        self.ready.sort()

    def finish(self) -> list[int]:
        while self.ready:
            self.take(self.ready[0])
        return self._taken
