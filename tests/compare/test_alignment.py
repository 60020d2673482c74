from hypothesis import given
from hypothesis import strategies as st

from plandiff.compare.alignment import align
from plandiff.trace import Call

NAMES = st.lists(st.sampled_from("abcd"), max_size=7)
# The calls of a stage are concurrent, and each stage waits for the one before.
STAGES = st.lists(st.lists(st.sampled_from("abcd"), min_size=1, max_size=3), max_size=4)


def staged(stages):
    calls, before = [], []
    for stage in stages:
        numbers = list(range(len(calls) + 1, len(calls) + len(stage) + 1))
        calls += [
            Call(function=f, number=n, after=before) for f, n in zip(stage, numbers, strict=True)
        ]
        before = numbers
    return calls


def unpaired(old, modern):
    return [pair for pair in align(staged(old), staged(modern)) if None in pair]


@given(STAGES, STAGES, st.booleans())
def test_every_call_appears_once_and_pairs_with_its_own_function(old, modern, cut_short):
    old, modern = staged(old), staged(modern)
    pairs = align(old, modern, cut_short=cut_short)
    assert sorted(i for i, _ in pairs if i is not None) == list(range(len(old)))
    assert sorted(j for _, j in pairs if j is not None) == list(range(len(modern)))
    assert all(old[i].function == modern[j].function for i, j in pairs if None not in (i, j))


@given(NAMES, st.data())
def test_sequences_pair_fully_only_in_the_same_order(names, data):
    other = data.draw(st.permutations(names))
    assert bool(unpaired(names, other)) == (names != other)


@given(STAGES, st.data())
def test_the_order_within_a_stage_does_not_count(stages, data):
    assert unpaired(stages, [data.draw(st.permutations(stage)) for stage in stages]) == []


@given(NAMES.filter(len), st.data())
def test_one_missing_step_is_one_difference(names, data):
    gone = data.draw(st.integers(0, len(names) - 1))
    assert len(unpaired(names, names[:gone] + names[gone + 1 :])) == 1


def test_a_missing_step_among_repeats_is_one_difference():
    names = "abababa"
    assert [len(unpaired(names, names[:n] + names[n + 1 :])) for n in range(7)] == [1] * 7
