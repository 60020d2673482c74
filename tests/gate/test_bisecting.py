"""The search by halves, on drawn histories."""

import math

from hypothesis import given
from hypothesis import strategies as st

from plandiff.gate.bisection import Search


def searched(history):
    """The finished search of releases that turn out as `history` says, and those that it asked."""
    search, asked, foreseen = Search([str(n) for n in range(len(history))]), [], None
    while release := search.candidate:
        assert foreseen is None or release in foreseen
        outcome = history[int(release)]
        foreseen = None if outcome == "skipped" else search.successors
        asked.append(int(release))
        search = search.with_outcome(release, outcome)
    return search, asked


@given(st.integers(1, 100), st.integers(1, 100))
def test_a_change_is_found_by_halves(good, bad):
    search, asked = searched(["good"] * good + ["bad"] * bad)
    assert (search.last_good, search.first_bad) == (str(good - 1), str(good))
    assert len(asked) <= math.ceil(math.log2(good + bad - 1))


@given(st.lists(st.sampled_from(["good", "bad", "skipped"]), max_size=60))
def test_any_history_ends_on_a_true_boundary_with_only_skipped_releases_in_it(middle):
    history = ["good", *middle, "bad"]
    search, asked = searched(history)
    low, high = int(search.last_good), int(search.first_bad)
    assert history[low : high + 1] == ["good", *["skipped"] * len(search.between), "bad"]
    assert set(range(low, high + 1)) <= {0, *asked, len(history) - 1}
    assert len(asked) == len(set(asked) - {0, len(history) - 1})
