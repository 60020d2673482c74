"""Drawn plans, on each real old executor and on both translations.

`make equivalence` sets PLANDIFF_PLANS to draw many more.
"""

import json
import os
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from plandiff.cases.case import Case, Code, Plugin, Reference, Run
from plandiff.cases.project import Project
from plandiff.cases.tables import Fault
from plandiff.gate.main import Gate
from plandiff.gate.options import Options
from plandiff.plans.edits import plan_from_steps
from plandiff.plans.executors import QUIRKS, executor_for
from plandiff.plans.flows.specializing import CallSite, write_short_flow
from plandiff.plans.flows.writer import FlowSpec
from plandiff.plans.plan import step_from_name
from plandiff.plans.planners import parse_plan
from plandiff.porting.flow_files import with_flow
from plandiff.runtime.pool import EnvironmentOptions, Pool

pytestmark = pytest.mark.slow

PLANS = int(os.environ.get("PLANDIFF_PLANS", "0"))
HERE = Path(__file__).parent
CASE = Case(HERE / "drawn.yaml", Project(pythonpath=(HERE.parents[1],)), ())

# A release for each executor, and how many plans it gets when none are asked for.
EXECUTORS = {
    ("0.3.15", "sequential"): 60,
    ("0.3.15", "basic"): 25,
    ("0.3.15", "action"): 15,
    ("0.4.7", "sequential"): 0,
    ("0.5.1", "sequential"): 60,
    ("0.5.1", "basic"): 0,
    ("0.5.1", "action"): 0,
    ("0.9.1b1", "sequential"): 30,
    ("0.9.6b1", "sequential"): 200,
    ("0.9.6b1", "basic"): 40,
    ("0.9.6b1", "action"): 25,
    ("1.0.1", "sequential"): 0,
    ("1.32.2", "sequential"): 40,
}
QUICK_SAMPLES = [
    ("0.9.6b1", "sequential", 50),
    ("0.9.6b1", "basic", 12),
    ("0.9.6b1", "action", 10),
    ("0.5.1", "sequential", 20),
]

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
CONTEXT_PARAMETERS = {
    **{name: ["input"] for name in ("upper", "shout", "echo", "note", "stash", "swap", "class")},
    "tag": ["input", "prefix"],
    "greet": ["input", "userName"],
    "peek": ["text"],
    "blank": [],
}
NAMES = st.sampled_from(
    [
        *("V", "V", "V2", "v", "input", "INPUT", "prefix", "Prefix", "text", "userName"),
        *("count", "rate", "flag", "kernel", "é"),
    ]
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


def code(file):
    return Code({"P": Plugin(Reference("file", str(HERE / file), "P"))})


@st.composite
def steps(draw, executor, allow_missing):
    parameters = CONTEXT_PARAMETERS if executor.has_context else PARAMETERS
    name = draw(st.sampled_from([*parameters, *["gone"] * allow_missing]))
    # Mostly supplied and well-formed, or nearly every plan would end at its first step.
    attributes = {
        parameter: draw(NUMBER if parameter in ("count", "rate") else TEXT)
        for parameter in parameters.get(name, ())
        if draw(
            st.sampled_from([True, False, False] if parameter == "input" else [True] * 3 + [False])
        )
    }
    if draw(st.integers(0, 4)) == 0:
        attributes[draw(NAMES | st.just("a-b"))] = draw(TEXT)
    if executor.planner == "sequential" and draw(st.booleans()):
        attributes["setContextVariable"] = draw(NAMES)
    if executor.planner == "sequential" and draw(st.integers(0, 4)) == 0:
        attributes["appendToResult"] = draw(NAMES)
    if executor.planner != "sequential" and not executor.has_context:
        attributes |= draw(st.dictionaries(NAMES, VALUES, max_size=1))
    plugin = "p" if executor.has("function-case") and draw(st.integers(0, 19)) == 19 else "P"
    return step_from_name(
        f"{plugin}{'.' if executor.is_dotted else '-'}{name}", attributes=attributes
    )


@st.composite
def plans(draw, executor, allow_missing):
    most = 1 if executor.planner == "action" else 5
    drawn = draw(st.lists(steps(executor, allow_missing), min_size=1, max_size=most))
    if executor.planner == "sequential":
        return plan_from_steps(drawn)
    if executor.planner == "action":
        reply = {"plan": {"function": drawn[0].written_name, "parameters": drawn[0].attributes}}
    else:
        subtasks = [{"function": step.written_name, "args": step.attributes} for step in drawn]
        reply = {"input": draw(TEXT), "subtasks": subtasks}
    text = json.dumps(
        reply, ensure_ascii=draw(st.booleans()), indent=draw(st.sampled_from([None, 1]))
    )
    return parse_plan(f"Here it is: {text}", executor.planner)


@st.composite
def runs(draw, executor):
    is_missing = draw(st.integers(0, 4)) == 0
    plan = draw(plans(executor, is_missing))
    fault = st.builds(Fault, st.just("TimeoutError"), st.integers(1, len(plan.steps) or 1))
    # A context is for text. What the modern SDK makes of anything else, no flow can mend.
    values = st.one_of(TEXT, TEXT, TEXT, st.none()) if executor.has_context else VALUES
    arguments = draw(st.fixed_dictionaries({"input": values}) | st.just({}))
    arguments |= draw(st.dictionaries(NAMES, values, max_size=3))
    files = (
        ("drawn_contexts.py", "drawn_ports.py") if executor.has_context else ["drawn_plugin.py"] * 2
    )
    return Run(
        "drawn",
        1,
        *map(code, files),
        plan,
        planner=executor.planner,
        goal=draw(st.sampled_from(["", "the goal", "4", "$V"])),
        allow_missing_functions=is_missing and executor.planner == "sequential",
        arguments=arguments if executor.planner == "sequential" or draw(st.booleans()) else {},
        faults=(draw(fault),) if draw(st.integers(0, 5)) == 0 else (),
    )


def drawn_runs(executor, count):
    distinct = {}

    @settings(max_examples=count * 2, suppress_health_check=list(HealthCheck))
    @given(runs(executor))
    def collect(run):
        distinct[repr(run)] = run

    collect()
    return list(distinct.values())[-count:]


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
                found = "\n".join(
                    [*result.problems, *(str(d.exact) for d in result.differences[:3])]
                )
                wrong.append(f"{' '.join(run.plan.text.split(chr(10)))} {given}\n{found}")
    return sorted(wrong, key=len), causes


def has_no_cause(result):
    # Both sides have the same functions, so to blame a function would be as wrong as `unknown`.
    wrong = {"unknown", "function-changed"} & set(result.causes())
    return wrong or (result.lead_difference() and result.lead_difference().cause == "knock-on")


def samples():
    """Yield each executor with its number of plans. A smaller sample of a few is no sweep."""
    for (release, planner), count in EXECUTORS.items():
        if PLANS or count:
            yield pytest.param(release, planner, PLANS or count, marks=pytest.mark.sweep)
    if not PLANS:
        yield from QUICK_SAMPLES


@pytest.mark.parametrize(("release", "planner", "count"), list(samples()))
def test_preserving_flows_match_and_plain_ones_have_a_cause(release, planner, count):
    executor = executor_for(release, planner)
    drawn = drawn_runs(executor, count)
    assert len(drawn) == count

    preserving = Options(jobs=2, preserve=frozenset(QUIRKS))
    with Pool(EnvironmentOptions(sdk={"old": release}), print) as pool:
        differing, _ = failures(pool, drawn, preserving, lambda result: result.differences)
        unexplained, causes = failures(pool, drawn, Options(jobs=2), has_no_cause)

    print(f"\n{release} {planner}: of {count} plans, {len(differing)} differ when preserved and")
    print(f"{len(unexplained)} have an unknown cause as written. By cause: {causes.most_common()}")
    assert not differing + unexplained, "\n\n".join(differing[:3] + unexplained[:3])
    # A quirk that this executor lacks would be a wrong cause.
    own = {quirk.name for quirk in executor.quirks}
    assert causes.keys() & QUIRKS.keys() <= own | {"argument-coercion"}
    # The sample is worth something only if it reaches the executor's quirks.
    assert len(causes.keys() & own) >= min(1 + count // 40, len(own) // 2)


def with_short_flow(run, release, contracts, file):
    """The run with a flow that is written for just its arguments, or None if none can be."""
    spec = FlowSpec(run.plan, run.goal or "no goal", False, set(), *contracts)
    short = write_short_flow(spec, release, CallSite("short", [*run.arguments]))
    if short is None:
        return None
    values = ", ".join(f"arguments[{name!r}]" for name in run.arguments)
    entry = f"async def run(kernel, arguments):\n    return await short(kernel, {values})\n"
    file.write_text(f"{short.source}\n{entry}", "utf-8")
    return with_flow(replace(run, goal=spec.goal), Reference("file", str(file), "run"))


@pytest.mark.parametrize(("release", "planner", "count"), list(samples()))
def test_short_flows_match_at_their_call_site(release, planner, count, tmp_path):
    executor = executor_for(release, planner)
    drawn = [
        replace(run, arguments={k: v for k, v in run.arguments.items() if isinstance(v, str)})
        for run in drawn_runs(executor, count)
        if not run.allow_missing_functions
    ]
    with Pool(EnvironmentOptions(sdk={"old": release}), print) as pool:
        with closing(Gate(pool, Options())) as gate:
            contracts = [side.contracts for side in gate.tasks.describe(CASE, drawn[0])]
        files = (tmp_path / f"flow_{number}.py" for number in range(len(drawn)))
        short = [with_short_flow(run, release, contracts, next(files)) for run in drawn]
        short = [run for run in short if run]
        differing, _ = failures(pool, short, Options(jobs=2), lambda result: result.differences)

    print(f"\n{release} {planner}: {len(short)} of {len(drawn)} have a short flow")
    assert not differing, "\n\n".join(differing[:3])
    assert len(short) >= len(drawn) // 6
