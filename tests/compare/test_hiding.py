"""A harmless difference hides no other, and the advice fits the run."""

from dataclasses import replace

import pytest
from scenes import BAD, PAY, PROGRAM, RAISED, SCENES, A, asked, inside
from sketches import call, failure, judged, run_of, trace

from plandiff.cases.acceptances import Acceptances
from plandiff.cases.tables import Compare, Expect
from plandiff.compare.acceptance import update_acceptances
from plandiff.report.view import RunView, plain_lines
from plandiff.trace import Request, ServiceRequest


def brief(result):
    return " ".join(" ".join(plain_lines(RunView(result).brief_rows())).split())


def turn(text, reply="go on", **more):
    messages = [{"role": "user", "content": text, **more}]
    return Request(kind="chat/completions", messages=messages, reply=reply)


def chat(turns, **more):
    """An agent asks this often, and prints each turn."""
    requests = [turn(f"turn {n}", **more) for n in range(turns)]
    return trace(requests=requests, returned="".join(f"{n}\n" for n in range(turns)))


def test_a_changed_setting_does_not_hide_a_changed_tool():
    old = asked("q", max_tokens=256, tools=[{"name": "f", "description": "sort"}])
    modern = asked("q", tools=[{"name": "f", "description": "tidy"}])
    said = brief(judged(*inside(old, modern)))
    assert "model-settings" in said and "tool-schema: f is described otherwise" in said


def test_a_new_name_on_a_message_does_not_hide_an_agent_that_goes_on():
    result = judged(PROGRAM, chat(2), chat(9, name="Writer"))
    assert result.causes() == ["prompt-changed", "request-count"]
    assert "9 on the modern side, and 2 on the old" in brief(result)


@pytest.mark.parametrize("reply", ["go on", "another"])
def test_nor_does_it_inside_a_function(reply):
    modern = {"requests": [turn("q", reply, name="Writer")] * 3}
    causes = judged(*inside({"requests": [turn("q")]}, modern)).causes()
    assert causes == ["prompt-changed", "request-count"]


def test_a_changed_request_with_the_same_answer_accounts_for_nothing_else():
    sides = [
        trace(
            call("f", value, more={"http": [ServiceRequest(request=PAY | {"json": n}, reply=7)]}),
            returned=printed,
        )
        for n, value, printed in ((1, "paid", "Thanks"), (2, "refused", "Go away"))
    ]
    assert judged(PROGRAM, *sides).causes() == [
        "request-changed",
        "function-changed",
        "program-output",
    ]


@pytest.mark.parametrize(
    ("printed", "causes"),
    [
        ("TEA is ready. Total: 5", ["function-changed"]),
        ("TEA is ready. Total: 50", ["function-changed", "program-output"]),
        ("TEA is ready.", ["function-changed", "program-output"]),
    ],
)
def test_output_is_a_knock_on_only_as_far_as_an_earlier_value_shows_in_it(printed, causes):
    old = trace(call("f", {"drink": "coffee"}), returned="COFFEE is ready. Total: 5")
    modern = trace(call("f", {"drink": "tea"}), returned=printed)
    assert judged(PROGRAM, old, modern).causes() == causes


def test_one_cause_can_be_accepted_and_then_the_other():
    sides, book = (PROGRAM, chat(2), chat(9, name="Writer")), Acceptances()

    def accept(cause, reason):
        result = judged(*sides, book.runs.get("run"))
        options = {"reason": reason, "prune": False, "whole_case": True, "causes": [cause]}
        return update_acceptances(book, [result], **options), judged(*sides, book.runs.get("run"))

    assert accept("tool-schema", "none")[0][0].message == "There is nothing to accept."
    (accepted, left), result = accept("prompt-changed", "Names are new.")
    assert {difference.cause for difference in accepted.differences} == {"prompt-changed"}
    assert (result.verdict, "request-count" in left.message) == ("diverged", True)
    _, result = accept("request-count", "It talks more.")
    assert (result.verdict, result.reason) == ("accepted", "Names are new.\nIt talks more.")


def test_an_old_side_that_raised_is_shown_its_error_and_no_mask():
    run = replace(PROGRAM, expect=Expect(status="completed", result="Total: 5"))
    for old in (
        trace(A, status="failed", error=RAISED),
        trace(call("f", error=RAISED), returned=""),
    ):
        said = " ".join(judged(run, old, old).problems)
        assert "LookupError: no such shelf" in said and "mask" not in said
    assert "mask" in judged(run, trace(A), trace(A)).problems[0]


@pytest.mark.parametrize(("value", "is_advised"), [("x", True), ("other", False)])
def test_recording_is_not_advised_for_a_request_that_follows_from_a_difference(value, is_advised):
    missed = turn(f"{value}!", None).model_copy(update={"missed": []})
    modern = trace(call("a", value), requests=[missed])
    result = judged(PROGRAM, trace(A, requests=[turn("x")]), modern)
    assert ("--record" in brief(result), "recording lacks" in brief(result)) == (is_advised, True)


def test_only_the_side_that_loops_is_told_to_bound_its_tries():
    run, looping, direct = run_of(flows="om"), trace(*[BAD] * 5, A), trace(A)
    assert "bound" in brief(judged(run, direct, looping))
    said = brief(judged(run, looping, direct))
    assert "the loop is the old side's" in said and "bound" not in said


@pytest.mark.parametrize(
    ("scene", "address"),
    [
        (inside(asked("q"), asked("q", stream_options={"a": 1})), "settings.stream_options"),
        (SCENES["request-changed"], "http.json.amount"),
    ],
)
def test_the_rule_that_is_advised_lets_the_run_pass(scene, address):
    run, old, modern = scene
    assert f"compare: {{ignore: [{address}]}}" in brief(judged(run, old, modern))
    assert judged(replace(run, compare=Compare(ignore=(address,))), old, modern).verdict == "same"


def test_a_missing_package_is_not_a_matter_of_porting():
    missing = failure("ModuleNotFoundError", "No module named 'flask'")
    said = brief(judged(PROGRAM, trace(A), trace(status="failed", loaded=False, error=missing)))
    assert "`requirements` under [modern]" in said and "plandiff port" not in said
