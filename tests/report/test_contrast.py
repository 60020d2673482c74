"""However long two texts are, the place where they differ is shown."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plandiff.report.contrast import contrast

FILLER = "and so on and so forth " * 40
TEXTS = st.lists(st.sampled_from(["a", "b ", " ", "word ", "\\n", "x" * 90, FILLER])).map("".join)


def text(line, mark=None):
    return "".join(span.text for span in line if mark in (None, span.mark))


@given(TEXTS, TEXTS, TEXTS, TEXTS, st.integers(80, 800))
def test_texts_that_differ_never_look_alike_and_stay_short(start, left, right, end, width):
    old, modern = contrast(start + left + end, start + right + end, width)
    assert (text(old) == text(modern)) == (left == right)
    assert max(len(text(old)), len(text(modern))) < 2 * width + 200


def test_every_change_is_shown_in_whole_words_with_its_context():
    old, modern = contrast(
        *(f"{FILLER}pay {a} now {FILLER}to {b}." for a, b in ("1a", ("12", "b"))), 200
    )
    assert (text(old, "differs"), text(modern, "differs")) == ("1a", "12b")
    assert "so forth pay 12 now and so on" in text(modern)
    assert len(text(modern)) < 200


@pytest.mark.parametrize(
    ("old", "modern", "shown"),
    [
        ("a b", "a  b", "␣"),
        ("caf\xe9", "cafe\u0301", "\\u0301"),
        ("x" * 9000 + "1", "x" * 9000 + "2", "2"),
    ],
)
def test_a_change_that_is_hard_to_see(old, modern, shown):
    assert shown in text(contrast(old, modern, 200)[1], "differs")


def test_changes_past_the_width_are_counted():
    old, modern = (" ".join(f"the {side}{n} of" for n in range(100)) for side in "ab")
    assert text(contrast(old, modern, 200)[0]).endswith("more changes")
