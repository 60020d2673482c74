"""Seeds, the clock, `compare` rules and repeats."""

import pytest

from plandiff.cases.loading import load_case
from plandiff.compare.acceptance import why_not_acceptable
from plandiff.compare.noise import rule_names

IMPORTS = "import asyncio, datetime, os, random, time, uuid, numpy"
CASE = "plan: <plan><function.P-get/><function.P-end/></plan>\nplugins: {P: 'plugin.py:P'}\n"


@pytest.fixture
def check(folder):
    """Run a step that returns this expression, in which MODERN tells the sides apart."""

    def run(expression, more="", **options):
        body = f"async def get(self): return {expression}\ndef end(self): return 'end'"
        header = (
            f"{IMPORTS}\nfrom semantic_kernel import Kernel\n"
            "MODERN = hasattr(Kernel, 'add_filter')\ndef fail(error): raise error"
        )
        folder.plugin(body, header=header)
        return folder.result(CASE + more, **options)

    return run


@pytest.mark.parametrize("draw", ["random.random()", "str(uuid.uuid4())", "numpy.random.rand()"])
def test_both_sides_draw_alike_from_the_seed(check, draw):
    first, second = check(draw, repeat=2), check(draw, "seed: 7")
    assert first.verdict == second.verdict == "same"
    assert first.old.steps[0].value != second.old.steps[0].value


def test_both_sides_hash_alike(check):
    assert check("[hash('text'), list(set('abcdefgh'))]").verdict == "same"


def test_the_clock_stands_still_and_sleep_still_ends(check):
    now = "[await asyncio.sleep(0.01), time.time(), str(datetime.datetime.now(datetime.UTC))]"
    result = check(now, "clock: 2024-05-01T12:00:00")
    assert result.verdict == "same"
    assert result.old.steps[0].value == [None, 1714564800.0, "2024-05-01 12:00:00+00:00"]


@pytest.mark.parametrize(
    ("rule", "old", "hidden", "shown"),
    [
        ("ignore: value.at", {"at": 1, "n": 1}, {"at": 2, "n": 1}, {"at": 1, "n": 2}),
        ("ignore: value.at", {"at": 1, "atom": 1}, {"atom": 1}, {"at": 1, "atom": 2}),
        ("ignore: P-get.value.*.id", [{"id": 1}], [{"id": 2}], [{"id": 1}, {"id": 1}]),
        ("ignore: 'steps.1.value[0]'", [1, 2], [9, 2], [1, 9]),
        ("ignore: value.*.id", {"a.b": {"id": 1}}, {"a.b": {"id": 2}}, {"a.c": {"id": 1}}),
        ("mask: 'id-[0-9]+'", "id-1 ok", "id-22 ok", "id-1 no"),
        ("mask: 'id-[0-9]'", {"id-1": 1, "id-2": 2}, {"id-3": 1, "id-4": 2}, {"id-2": 2}),
        ("unordered: value", [1, 1, 2], [2, 1, 1], [1, 2, 2]),
        ("unordered: value", [[1, 2], 3], [3, [1, 2]], [[2, 1], 3]),
        ("unordered: value", (1, 2), (2, 1), [1, 2]),
        ("tolerance: 0.01", [1.0], [1.005], [1.02]),
        ("tolerance: 0.01", [1.0, 1], [1.005, 1], [1.005, True]),
        ("tolerance: 2", [1.0, 1], [2.0, 1], [1.0, 2]),
        ("tolerance: 0.01, unordered: value", [9.999, 5.0], [5.0, 10.001], [5.0, 11.0]),
    ],
)
def test_a_rule_hides_only_what_it_names(check, rule, old, hidden, shown):
    for modern, verdict in ((hidden, "same"), (shown, "diverged")):
        result = check(f"{modern!r} if MODERN else {old!r}", f"compare: {{{rule}}}")
        assert result.verdict == verdict


@pytest.mark.parametrize("path", ["P-end.value", "steps.2.value", "received", "result"])
def test_a_rule_for_another_place_hides_nothing(check, path):
    assert check("MODERN", f"compare: {{ignore: {path}}}").verdict == "diverged"


@pytest.mark.parametrize(
    ("errors", "modern", "differs"),
    [("message", "OSError", True), ("type", "OSError", False), ("type", "KeyError", True)],
)
def test_errors_are_compared_by_type_or_by_message(check, errors, modern, differs):
    raising = f"fail({modern}('new') if MODERN else OSError('old'))"
    result = check(raising, f"compare: {{errors: {errors}}}")
    assert any(d.field == "error" and d.old_step for d in result.differences) == differs


@pytest.mark.parametrize(
    "rule", ["ignore: value.x", "mask: z*", "unordered: value", "tolerance: 0.1", "errors: type"]
)
def test_a_rule_that_matches_nothing_is_idle(check, folder, rule):
    result = check("'text'", f"compare: {{{rule}}}")
    assert rule_names(load_case(folder.path / "case.yaml").runs[0].compare) == [rule]
    assert result.rules_matched == []


@pytest.mark.parametrize("side", ["old", "modern"])
def test_a_side_that_varies_is_unstable_and_cannot_be_accepted(check, side):
    result = check(f"{{'id': MODERN == {side == 'modern'} and os.urandom(8).hex()}}", repeat=2)
    (difference,) = result.differences
    assert (result.verdict, difference.cause, difference.path) == ("diverged", "unstable", ["id"])
    assert f"the {side} side" in difference.why
    assert "unstable" in why_not_acceptable(result)


def test_what_a_rule_hides_is_not_unstable(check):
    assert (
        check("os.urandom(8).hex()", "compare: {ignore: P-get.value}", repeat=3).verdict == "same"
    )


def test_the_command_names_what_varies_and_the_idle_rule(check, folder):
    check("os.urandom(8).hex()", "compare: {ignore: value.nothing}")
    done = folder.plandiff("run", "case.yaml", "--repeat", 2)
    assert done.returncode == 1
    assert "unstable" in done.stdout
    assert "ignore: value.nothing" in done.stdout
