"""Every way to a verdict, and what an acceptance does and does not cover."""

import pytest
from sketches import asked, call, failure, judged, run_of, trace

from plandiff.cases.acceptances import Acceptances
from plandiff.cases.tables import Compare, Expect, Fault
from plandiff.compare.acceptance import update_acceptances
from plandiff.trace import BlindSpot, Request

A, B, BAD = call("a", "x"), call("b", "y"), call("bad", error=failure())
FAILED = trace(BAD, status="failed", error=failure())
STOPPED = trace(BAD, BAD, status="timeout", error=failure("RetryLoop"))
BLIND = trace(A, blind_spots=[BlindSpot(kind="file", detail="wrote /elsewhere")])
MISSED = trace(A, requests=[Request(kind="completions", messages="m", missed=[])])


@pytest.mark.parametrize(
    ("keys", "both", "verdict", "problem"),
    [
        ({}, trace(A), "same", ""),
        ({}, trace(A, breakdown="it broke"), "error", "on the old side, it broke"),
        ({}, trace(status="failed", loaded=False), "error", "could not load"),
        ({"expect": Expect(status="failed")}, trace(A), "unmet", "expected status"),
        ({"expect": Expect(result="y")}, trace(A), "unmet", "expected result"),
        ({"expect": Expect(steps=2)}, trace(A), "unmet", "expected steps"),
        ({"expect": Expect(cursor=2)}, trace(A, cursor=1), "unmet", "expected cursor"),
        ({"expect": Expect(failed_steps=(1,))}, trace(A), "unmet", "expected failed_steps"),
        ({"faults": (Fault("OSError", step=1),)}, trace(A), "unmet", "never fired"),
        ({}, MISSED, "unmet", "the recording lacks"),
        ({}, FAILED, "unmet", "expect: {status: failed}"),
        ({"expect": Expect(status="failed")}, FAILED, "same", ""),
        ({}, trace(), "unmet", "expect: {steps: 0}"),
        ({}, trace(**asked("hello")), "same", ""),
        ({}, trace(BAD, A), "unmet", "expect: {failed_steps: [1]}"),
        ({}, trace(call("a", more={"calls": [BAD]})), "unmet", "P-bad failed on both"),
        ({}, trace(call("bad", error=failure(injected=True)), A), "same", ""),
        ({}, BLIND, "same", ""),
        ({"unseen": "fail"}, BLIND, "unmet", "`unseen` is `fail`"),
        ({"unseen": "fail"}, trace(A), "same", ""),
    ],
)
def test_sides_that_agree(keys, both, verdict, problem):
    result = judged(run_of(**keys), both, both)
    assert result.verdict == verdict
    assert problem in result.problems[0] if problem else not result.problems


@pytest.mark.parametrize("expect", [Expect(), Expect(status="completed"), Expect(result="x")])
@pytest.mark.parametrize(("error", "key"), [("RetryLoop", "retry_limit"), ("Timeout", "timeout")])
def test_the_advice_for_a_stop_is_to_raise_the_limit(expect, error, key):
    stopped = STOPPED.model_copy(update={"error": failure(error)})
    result = judged(run_of(expect=expect), stopped, stopped)
    assert result.verdict == "unmet"
    assert all(f"Raise `{key}`" in p and "expect:" not in p for p in result.problems)
    assert [(item.side, item.kind) for item in result.unseen] == [
        ("old", "stopped"),
        ("modern", "stopped"),
    ]


def acceptance_of(run, old, modern):
    book = Acceptances()
    update_acceptances(
        book, [judged(run, old, modern)], reason="meant", prune=False, whole_case=True
    )
    return Acceptances.model_validate_json(book.model_dump_json()).runs["run"]


def outer(*inner):
    return trace(call("outer", "x", more={"calls": list(inner)}))


def prompts(count, **settings):
    return trace(*[call("ask", "x", more=asked("hello", **settings))] * count)


@pytest.mark.parametrize(
    ("then", "now", "verdict"),
    [
        ((outer(), outer(A)), (outer(), outer(A)), "accepted"),
        ((outer(), outer(A)), (outer(), outer(A, A)), "diverged"),
        ((outer(), outer(A, A)), (outer(), outer(A)), "accepted"),
        ((outer(B), outer(B, A)), (outer(B), outer(A, B)), "diverged"),
        ((trace(B), trace(A, B)), (trace(B), trace(A, A, B)), "diverged"),
        ((prompts(1, n=2), prompts(1)), (prompts(1, n=2), prompts(1)), "accepted"),
        ((prompts(1, n=2), prompts(1)), (prompts(2, n=2), prompts(2)), "diverged"),
        ((prompts(2, n=2), prompts(2)), (prompts(1, n=2), prompts(1)), "accepted"),
        ((trace(), prompts(1, n=2)), (trace(), prompts(1, n=9)), "diverged"),
        ((trace(A, B), trace(B, B)), (trace(A, B, BAD), trace(B, B, BAD)), "unmet"),
    ],
)
def test_an_acceptance_holds_that_many_times_at_that_place(then, now, verdict):
    run = run_of(flows="om")
    assert judged(run, *now, acceptance_of(run, *then)).verdict == verdict


@pytest.mark.parametrize(
    ("old", "modern", "differing"),
    [
        (
            {
                "n": 1,
                "top_p": 1.0,
                "presence_penalty": 0.0,
                "frequency_penalty": 0,
                "logit_bias": {},
            },
            {},
            [],
        ),
        ({"n": 1, "max_tokens": 9}, {}, [({"max_tokens": 9}, {})]),
        ({"n": 1}, {"n": 2}, [({"n": 1}, {"n": 2})]),
        ({}, {"top_p": 0.5}, [({}, {"top_p": 0.5})]),
        ({"temperature": 0}, {}, [({"temperature": 0}, {})]),
    ],
)
def test_a_setting_at_the_apis_default_is_as_good_as_none(old, modern, differing):
    result = judged(run_of(flows="om"), prompts(1, **old), prompts(1, **modern))
    assert [(d.old, d.modern) for d in result.differences] == differing


def test_a_format_1_acceptance_of_settings_holds_without_the_defaults():
    place = {
        "old_step": None,
        "modern_step": None,
        "functions": [],
        "field": "settings",
        "path": [],
    }
    records = [place | {"old": old, "modern": {}} for old in ({"n": 1, "seed": 2}, {"n": 1})]
    book = Acceptances(format=1, runs={"run": {"reason": "meant", "differences": records}})
    result = judged(run_of(flows="om"), prompts(1, n=1, seed=2), prompts(1), book.runs["run"])
    assert (result.verdict, result.notes) == ("accepted", [])


@pytest.mark.parametrize(
    ("expect", "old", "modern", "verdict"),
    [
        (Expect(), trace(BAD, A), FAILED, "accepted"),
        (Expect(), FAILED, trace(BAD, status="failed", error=failure("KeyError")), "unmet"),
        (Expect(), trace(BAD, A), trace(BAD, B), "unmet"),
        (Expect(failed_steps=(1,)), trace(BAD, A), trace(BAD, B), "accepted"),
        (Expect(), trace(returned="a"), trace(returned="b"), "unmet"),
        (Expect(status="timeout"), STOPPED, trace(BAD, returned="gave up"), "accepted"),
    ],
)
def test_an_accepted_run_must_earn_its_pass(expect, old, modern, verdict):
    run = run_of(flows="om", expect=expect)
    assert judged(run, old, modern).verdict == "diverged"
    assert judged(run, old, modern, acceptance_of(run, old, modern)).verdict == verdict


def keyed(*pairs):
    return {"$type": "dict", "value": [list(pair) for pair in pairs], "$keyed": True}


@pytest.mark.parametrize(
    ("rule", "key", "is_hidden"),
    [
        ("value.7", 7, True),
        ("value[7]", 7, True),
        ("value.*", 7, True),
        ("value.0", 7, False),
        ("value.1", True, False),
        ("value.7", 7.5, False),
        ("value.7.1", 7, False),
    ],
)
def test_a_path_names_a_key_and_not_its_position(rule, key, is_hidden):
    old, modern = (trace(call("a", keyed((key, n), (9, "x")), text="")) for n in (1, 2))
    assert judged(run_of(compare=Compare(ignore=(rule,))), old, modern).passed == is_hidden


@pytest.mark.parametrize(
    ("rule", "left"),
    [
        ("files.*.log", ["shop.db"]),
        ("files.s*.log", ["app.log", "shop.db"]),
        ("files.shop.db.log", ["app.log"]),
        ("files.*.db.log", ["app.log"]),
        ("files.*.log.added", ["app.log"]),
        ("files.*", []),
    ],
)
def test_a_pattern_for_files_hides_no_table(rule, left):
    old, modern = (
        trace(A, effects={"files": {"app.log": str(n), "shop.db": {"log": {"added": [n]}}}})
        for n in (1, 2)
    )
    result = judged(run_of(compare=Compare(ignore=(rule,))), old, modern)
    assert [difference.path[0] for difference in result.differences] == left
