from functools import reduce
from operator import getitem

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plandiff.compare.differences import ABSENT, value_changes
from plandiff.trace import same

SCALARS = st.sampled_from([None, True, False, 0, 1, 1.0, 0.0, 2.5, "1", "", "a\nb", "a\nb\n"])
KEYS = st.sampled_from(["a", "1", "__b", "a.b", "'\"]"])
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@given(VALUES, VALUES)
def test_each_change_is_real_and_stands_at_its_path(old, modern):
    found = list(value_changes(old, modern))
    assert bool(found) != same(old, modern)
    for path, left, right in found:
        assert not same(left, right)
        for whole, part in ((old, left), (modern, right)):
            assert part == ABSENT or same(reduce(getitem, path, whole), part)


@given(VALUES, VALUES)
def test_a_tolerated_change_hides_no_other(old, modern):
    assert bool(list(value_changes([5.0, old], [5.001, modern], 0.01))) != same(old, modern)


@pytest.mark.parametrize("other", [1.0, True, "1", [1]])
def test_types_differ_whatever_the_tolerance(other):
    assert [path for path, _, _ in value_changes({"n": 1}, {"n": other}, 9.0)] == [["n"]]


def test_nan_equals_nan_beside_a_change():
    assert list(value_changes([float("nan"), 1], [float("nan"), 2])) == [([1], 1, 2)]


def test_a_missing_entry_is_not_none():
    assert list(value_changes({"a": None}, {})) == [(["a"], None, ABSENT)]
