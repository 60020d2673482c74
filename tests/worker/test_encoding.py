"""Values that differ must never be encoded alike."""

import collections
import dataclasses
import datetime
import decimal
import enum
import itertools
import json

from hypothesis import given
from hypothesis import strategies as st

from plandiff.worker import values


def encoded(value):
    text = json.dumps(values.encode(value), sort_keys=True, allow_nan=False, ensure_ascii=False)
    return text.encode()


@dataclasses.dataclass
class Point:
    x: object


class Secretive:
    def __init__(self, hidden):
        self._hidden = hidden

    def __repr__(self):
        raise RuntimeError("unprintable")


class Slotted:
    __slots__ = ("x",)

    def __init__(self, x):
        self.x = x


Colour = enum.StrEnum("Colour", ["a", "b"])


def nested(depth, leaf):
    for _ in range(depth):
        leaf = [leaf]
    return leaf


def cyclic(leaf):
    ring = [leaf]
    ring.append(ring)
    return ring


def near_misses():
    yield from (None, True, 1, 1.0, "1", b"1", [1], (1,), {1}, {1: 1}, {"1": 1}, {True: 1})
    yield from (float("nan"), float("inf"), "nan", {"$type": "float", "value": "nan"})
    yield from (decimal.Decimal(1), datetime.date(2024, 5, 1), "2024-05-01", Colour.a, "a")
    yield from ("\udc80", "\udc81", "\\udc80", b"\xff", 10**5000, 10**5000 + 1)
    for leaf in (1, 2):
        yield from (Point(leaf), Secretive(leaf), Slotted(leaf), collections.deque([leaf]))
        yield from (nested(20_000, leaf), cyclic(leaf), "x" * 300_000 + str(leaf) + "x" * 9)
        yield ValueError(leaf)


def test_near_misses_all_differ_and_each_equals_itself():
    first, second = ([encoded(value) for value in near_misses()] for _ in range(2))
    assert first == second
    assert len(set(first)) == len(first)
    assert max(map(len, first)) < 10_000


def test_encoding_does_not_use_up_an_iterator():
    numbers = (n for n in range(3))
    assert b"0x" not in encoded(numbers)
    assert list(numbers) == [0, 1, 2]


def test_long_texts_differ_by_their_digest():
    texts = ["x" * 300_000 + end for end in ("a", "b", "\udc80")]
    assert all(values.text(a) != values.text(b) for a, b in itertools.combinations(texts, 2))


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: (
        st.lists(inner) | st.dictionaries(st.text().filter(lambda k: k != "$type"), inner)
    ),
    max_leaves=10,
)


@given(JSON)
def test_json_stands_as_it_is(value):
    assert json.dumps(values.encode(value)) == json.dumps(value)
