"""Each cause is named where the traces bear it out, and a knock-on where the value travelled."""

import pytest
from scenes import SCENES, A, B, inside
from sketches import call, judged, run_of, trace

from plandiff.compare.causes import CAUSES
from plandiff.trace import Request


def causes(run, old, modern):
    return judged(run, old, modern).causes()


@pytest.mark.parametrize("cause", sorted(CAUSES.keys() - {"knock-on"}))
def test_each_cause_is_named_and_no_other(cause):
    assert causes(*SCENES[cause]) == [cause]


@pytest.mark.parametrize(
    ("flows", "step", "values", "amounts", "follows"),
    [
        ("m", 'f amount="5"', ("", "0"), ("5", "5000"), False),
        ("m", 'f amount="5"', ("5", "9"), ("5", "9"), False),
        ("om", "f", ("5", "50"), ("15", "150"), False),
        ("om", "f", ("", "0"), ("5", "50"), False),
        ("om", "f", ("5", "9"), ("5 of 1", "9 of 1000"), False),
        ("om", "f", ("5", "9"), ("5", "9"), True),
        ("om", "f", (5, 9), ("pay 5 now", "pay 9 now"), True),
        ("om", "f", ("", "due"), ("state: ", "state: due"), True),
        ("om", "f", ({"n": 5}, {"n": 9}), (5, 9), True),
        ("=", "f", (5, 9), (500, 900), True),
    ],
)
def test_an_argument_is_a_knock_on_only_if_it_came_from_there(
    flows, step, values, amounts, follows
):
    old, modern = (
        trace(call("a", value), call("f", "done", amount=amount))
        for value, amount in zip(values, amounts, strict=True)
    )
    found = causes(run_of("a", step, flows=flows), old, modern)
    assert found == ["function-changed"] + ["flow-differs"] * (not follows)


@pytest.mark.parametrize(("modern", "follows"), [("got y", True), ("cancelled", False)])
def test_a_result_is_a_knock_on_only_if_it_came_from_there(modern, follows):
    sides = trace(A, B, returned="got x"), trace(call("a", "y"), B, returned=modern)
    assert ("flow-differs" not in causes(run_of(flows="om"), *sides)) == follows


@pytest.mark.parametrize(("written", "follows"), [("y", True), ("deleted", False)])
def test_a_file_is_a_knock_on_only_if_it_came_from_there(written, follows):
    old = trace(A, effects={"files": {"f": "x"}})
    modern = trace(call("a", "y"), effects={"files": {"f": written}})
    assert ("side-effect" not in causes(run_of("a"), old, modern)) == follows


def chat(*texts, **more):
    messages = [{"role": "user", "content": text, **more} for text in texts]
    return {"requests": [Request(kind="chat/completions", messages=messages)]}


@pytest.mark.parametrize(
    ("old", "modern", "said"),
    [
        (
            chat("a", "b", "c"),
            chat("a", "c"),
            'modern request lacks message 2 (from the user: "b")',
        ),
        (
            chat("a", "b", "c"),
            chat("c", name="n"),
            'lacks message 1 (from the user: "a") and 1 more',
        ),
        (chat("a"), chat("a", "b"), 'old request lacks message 2 (from the user: "b")'),
        (
            chat("a", "b", "c"),
            chat("b", "c", "a"),
            'moves message 1 (from the user: "a") to place 3',
        ),
        (chat("a", "b"), chat("a", "B"), "message 2 (from the user) is not the same"),
        (chat("a", "b"), chat("a", "b", name="n"), "message 1 (from the user) is not the same"),
    ],
)
def test_a_chat_that_changes_says_which_message(old, modern, said):
    (difference,) = judged(*inside(old, modern)).differences
    assert (difference.cause, said in difference.why) == ("prompt-changed", True), difference.why


def test_markup_is_blamed_only_where_a_variable_with_markup_was_changed():
    for modern, is_blamed in (("say a &lt;b&gt;", True), ("tell a <b>", False)):
        sides = (chat(text) | {"received": {"v": "a <b>"}} for text in ("say a <b>", modern))
        assert ("markup" in judged(*inside(*sides)).differences[0].why) == is_blamed
