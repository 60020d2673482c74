"""Values that differ must never be encoded alike."""

import collections
import copy
import dataclasses
import datetime
import decimal
import enum
import itertools
import json
import pathlib
import re
import sqlite3
import zoneinfo
from contextlib import closing

import numpy
import pandas
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plandiff.worker.tracing import object_parts, values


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


class Forgetful:
    def __init__(self, kept):
        self.kept = kept

    def __getstate__(self):
        return None


@dataclasses.dataclass(init=False)
class Code(str):
    checked: bool = True


class Prices(collections.UserDict):
    def __init__(self, currency):
        super().__init__(tea=2)
        self.terms = {"currency": currency}


class Order(pydantic.BaseModel):
    amount: int = 0


class Node:
    def __init__(self, name):
        self.name, self.links = name, set()


def row(column, cell):
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        return database.execute(f"SELECT ? AS {column}", [cell]).fetchone()


def tagged(kind, tag):
    value = type(f"My{kind.__name__}", (kind,), {})()
    value.tag = tag
    return value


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
        yield from (ValueError(leaf), ExceptionGroup("both", [KeyError(leaf)]), Forgetful(leaf))
        yield from (row("a", leaf), row(f"a{leaf}", 1), enum.Enum("State", {"PAID": leaf}).PAID)
        yield from (Point(leaf).__eq__, re.compile("a" * leaf), collections.deque(maxlen=leaf))
        yield from (Code(leaf), Prices(leaf), numpy.ma.array([0], mask=[1], fill_value=leaf))
        yield memoryview(b"ab").cast("BH"[leaf - 1])
        for kind in (dict, list, set, tuple, bytes, str, int, collections.UserDict):
            yield tagged(kind, leaf)
    yield from (tagged(collections.Counter, 1), tagged(collections.Counter, 2))
    yield from (collections.defaultdict(list), collections.defaultdict(set))
    for names in ("xy", "yx"):
        yield collections.namedtuple("Pair", list(names))(1, 2)
        yield collections.OrderedDict.fromkeys(names)
    yield from (Order(), Order(amount=0), pydantic.AnyUrl("http://a.example"), pathlib.Path("a"))
    for zone in (datetime.UTC, zoneinfo.ZoneInfo("Europe/London"), None):
        yield datetime.datetime(2024, 1, 1, tzinfo=zone)
    for dtype in ("uint8", "int64", "longdouble"):
        yield from (numpy.array([200], dtype), pandas.Series([200], dtype=dtype))
    yield from (numpy.zeros((0, 2)), numpy.zeros((0, 3)))
    for cell in (None, "", 1, "1"):
        yield from (pandas.DataFrame({"a": [cell, "x"]}), pandas.DataFrame({cell: [1]}))


def test_near_misses_all_differ_and_each_equals_itself():
    first, second = ([encoded(value) for value in near_misses()] for _ in range(2))
    assert first == second
    assert len(set(first)) == len(first)
    assert max(map(len, first)) < 10_000


def test_encoding_does_not_use_up_an_iterator():
    numbers = (n for n in range(3))
    assert b"0x" not in encoded(numbers) and values.encode(numbers)["$opaque"]
    assert list(numbers) == [0, 1, 2]


def test_no_near_miss_is_opaque():
    assert [value for value in near_misses() if b'"$opaque"' in encoded(value)] == []


def test_an_address_counts_only_where_it_is_not_pythons_own():
    nodes = [Node(1), Node(1)]
    assert encoded(f"{nodes[0]} {nested}") == encoded(f"{nodes[1]} {nested}")
    assert encoded("<Register at 0x7f0000000010>") != encoded("<Register at 0x7f0000000020>")


def clique(size):
    nodes = [Node(name) for name in range(size)]
    for node in nodes:
        node.links.update(nodes)
    return nodes


@pytest.mark.parametrize("size", [2, 7, 40])
def test_objects_that_all_link_to_each_other(size, monkeypatch):
    first, second, changed = (clique(size) for _ in range(3))
    changed[-1].links.remove(changed[0])
    assert encoded(first[0]) == encoded(second[0]) != encoded(changed[0])
    visits, take_apart = [], object_parts.take_apart
    monkeypatch.setattr(object_parts, "take_apart", lambda v: visits.append(v) or take_apart(v))
    encoded(first[0])
    assert len(visits) <= size * size + 2 * size


@pytest.mark.parametrize("pair", [lambda v: [v, v], lambda v: {1: v, 2: v}, lambda v: (v, v)])
def test_a_small_graph_that_stands_for_a_vast_tree(pair):
    def doubled(leaf):
        for _ in range(200):
            leaf = pair(leaf)
        return leaf

    assert encoded(doubled(1)) == encoded(doubled(1)) != encoded(doubled(2))


def test_sharing_an_object_is_no_difference_from_copying_it():
    shared = Point([1])
    assert encoded([shared, shared]) == encoded([shared, copy.deepcopy(shared)])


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


Pair, Swapped = (collections.namedtuple("Pair", names) for names in ("a b", "b a"))
# Each builds a value from two others, and no two of them build values that are alike.
BUILDERS = {
    "list": lambda a, b: [a, b],
    "tuple": lambda a, b: (a, b),
    "dict": lambda a, b: {"a": a, "b": b},
    "numbered": lambda a, b: {0: a, 1: b},
    "lookalike": lambda a, b: {"$type": a, "value": b},
    "pairs": lambda a, b: {0: a, "b": b},
    "ordered": lambda a, b: collections.OrderedDict(a=a, b=b),
    "reversed": lambda a, b: collections.OrderedDict(b=b, a=a),
    "named": Pair,
    "renamed": Swapped,
    "deque": lambda a, b: collections.deque([a, b]),
    "record": lambda a, b: Point((a, b)),
    "slotted": lambda a, b: Slotted((a, b)),
    "tagged": lambda a, b: tagged(list, (a, b)),
    "error": ValueError,
    "ring": lambda a, b: cyclic((a, b)),
}
LEAVES = [None, False, 0, 0.0, "", "0", b"", "dict", float("nan")]
RECIPES = st.recursive(
    st.integers(0, len(LEAVES) - 1),
    lambda inner: st.tuples(st.sampled_from(sorted(BUILDERS)), inner, inner),
    max_leaves=6,
)


def build(recipe):
    return LEAVES[recipe] if type(recipe) is int else BUILDERS[recipe[0]](*map(build, recipe[1:]))


def neighbours(recipe):
    """Every recipe that is this one with one part changed, and this one itself."""
    if type(recipe) is int:
        return range(len(LEAVES))
    name, a, b = recipe
    return [
        *((other, a, b) for other in BUILDERS),
        *((name, other, b) for other in neighbours(a)),
        *((name, a, other) for other in neighbours(b)),
    ]


@given(RECIPES)
def test_values_encode_alike_exactly_if_they_were_built_alike(recipe):
    original = encoded(build(recipe))
    for other in neighbours(recipe):
        assert (encoded(build(other)) == original) == (other == recipe)
