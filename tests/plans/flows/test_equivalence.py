"""Drawn plans, on the real old executor and on both translations.

`make equivalence` sets PLANDIFF_PLANS to draw many more.
"""

import os
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from plandiff.cases.case import Case, Code, Fault, Plugin, Project, Reference, Run
from plandiff.gate.main import Gate
from plandiff.gate.options import Options
from plandiff.plans.edits import plan_of
from plandiff.plans.executors import QUIRKS
from plandiff.plans.plan import Step

pytestmark = pytest.mark.slow

PLANS = int(os.environ.get("PLANDIFF_PLANS", "200"))
PLUGIN = Path(__file__).with_name("drawn_plugin.py")
CODE = Code({"P": Plugin(Reference("file", str(PLUGIN), "P"))})
CASE = Case(PLUGIN.with_name("drawn.yaml"), Project(), ())

PARAMETERS = {
    "upper": ["input"],
    "tag": ["input", "prefix"],
    "say": ["text"],
    "split": ["input", "by"],
    "pair": ["text", "count"],
    "length": ["input"],
    "add": ["input", "count"],
    "scale": ["rate", "count"],
    "maybe": ["flag", "rate"],
    "switch": ["flag", "settings"],
    "class": ["input", "metadata"],
    "run": ["function"],
}
NAMES = st.sampled_from(
    ["V", "V", "V2", "input", "INPUT", "prefix", "text", "count", "rate", "flag", "kernel", "é"]
)
PIECES = [
    "",
    "a",
    "b c",
    "7",
    "0",
    "2.5",
    "false",
    " ",
    "$",
    '"',
    "'",
    "\\",
    "{x}",
    "&<",
    "\n",
    "订",
]
TEXT = st.lists(NAMES.map("${}".format) | st.sampled_from(PIECES), min_size=1, max_size=3).map(
    "".join
)
NUMBER = st.sampled_from(["2", "0", "3"]) | TEXT
VALUES = st.one_of(
    TEXT, TEXT, st.sampled_from([0, 3, 1.5, True, False, None, [], ["a", "b"], {}, {"k": 1}])
)


@st.composite
def steps(draw, allow_missing):
    name = draw(st.sampled_from([*PARAMETERS, *["gone"] * allow_missing]))
    # Mostly supplied and well-formed, or nearly every plan would end at its first step.
    attributes = {
        parameter: draw(NUMBER if parameter in ("count", "rate") else TEXT)
        for parameter in PARAMETERS.get(name, ())
        if draw(
            st.sampled_from([True, False, False] if parameter == "input" else [True] * 3 + [False])
        )
    }
    if draw(st.booleans()):
        attributes["setContextVariable"] = draw(NAMES)
    if draw(st.integers(0, 4)) == 0:
        attributes[draw(NAMES | st.just("a-b"))] = draw(TEXT)
    if draw(st.integers(0, 4)) == 0:
        attributes["appendToResult"] = draw(NAMES)
    return Step(f"P-{name}", attributes)


@st.composite
def runs(draw):
    allow_missing = draw(st.integers(0, 4)) == 0
    plan = plan_of(draw(st.lists(steps(allow_missing), min_size=1, max_size=5)))
    fault = st.builds(Fault, st.just("TimeoutError"), st.integers(1, len(plan.steps)))
    arguments = draw(st.fixed_dictionaries({"input": VALUES}) | st.just({}))
    return Run(
        "drawn",
        1,
        CODE,
        CODE,
        plan,
        goal=draw(st.sampled_from(["", "the goal", "4", "$V"])),
        allow_missing_functions=allow_missing,
        arguments=arguments | draw(st.dictionaries(NAMES, VALUES, max_size=3)),
        faults=(draw(fault),) if draw(st.integers(0, 5)) == 0 else (),
    )


def drawn_runs():
    distinct = {}

    @settings(max_examples=PLANS * 2, suppress_health_check=list(HealthCheck))
    @given(runs())
    def collect(run):
        distinct[repr(run)] = run

    collect()
    return list(distinct.values())[-PLANS:]


def failures(pool, drawn, options, is_wrong):
    """The runs with a wrong result, smallest first, and how often each cause came up."""
    wrong, causes = [], Counter()
    with closing(Gate(pool, options)) as gate:
        for run, result in zip(
            drawn, gate.check([(replace(CASE, runs=(run,)), run) for run in drawn]), strict=True
        ):
            causes.update(result.causes())
            if result.verdict == "error" or not result.modern.loaded or is_wrong(result):
                given = f"goal={run.goal!r} {run.arguments} {run.faults}"
                found = "\n".join(map(repr, [*result.problems, *result.differences]))
                wrong.append(f"{run.plan.text}{given}\n{found}")
    return sorted(wrong, key=len), causes


def has_no_cause(result):
    # Both sides have the same plugin, so to blame a function would be as wrong as `unknown`.
    wrong = {"unknown", "function-changed"} & set(result.causes())
    return wrong or (result.lead() and result.lead().cause == "knock-on")


def test_preserving_flows_match_the_old_executor_and_plain_ones_have_a_cause(pool):
    drawn = drawn_runs()
    assert len(drawn) == PLANS

    preserving = Options(jobs=2, preserve=frozenset(QUIRKS))
    differing, _ = failures(pool, drawn, preserving, lambda result: result.differences)
    unexplained, causes = failures(pool, drawn, Options(jobs=2), has_no_cause)

    print(f"{len(drawn)} plans: {len(differing)} differ when preserved, {len(unexplained)} have")
    print(f"an unknown cause as written. Plans by cause, as written: {causes.most_common()}")
    assert not differing, "\n\n".join(differing[:5])
    assert not unexplained, "\n\n".join(unexplained[:5])
    # The sample is worth something only if it reaches the old executor's quirks.
    assert len(causes.keys() & QUIRKS.keys()) >= 9
