import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from plandiff.cases import schema
from plandiff.cases.case import Plugin, Reference
from plandiff.cases.loading import load_case
from plandiff.cases.tables import Compare, Expect, Fault, Memory, Record, Reply

TEXTS = ["no", "12:30", "2024-05-01", "007", "1.10", "1e3", "inf", "nan", "+1", "1_000", "-0"]
VALUES = {"3": 3, "-2": -2, "1.5": 1.5, "3.0": 3.0, "True": True, "null": None, "'3'": "3"}


@pytest.mark.parametrize(("typed", "value"), [*zip(TEXTS, TEXTS, strict=True), *VALUES.items()])
def test_an_argument_means_what_was_typed(folder, typed, value):
    loaded = folder.runs(f"arguments:\n  x: {typed}\n")[0].arguments["x"]
    assert (type(loaded), loaded) == (type(value), value)


@pytest.mark.parametrize("typed", ["7", "True", "1.50", "no", "None"])
def test_a_key_that_wants_text_takes_any_scalar(folder, typed):
    text = "goal: @\nenv: {A: @}\nedits: [{step: 1, set: {x: @}}]\nexpect: {result: @}\n"
    (run,) = folder.runs((text + "runs: [{name: @}]").replace("@", typed))
    loaded = run.goal, run.env["A"], run.plan.steps[0].attributes["x"], run.expect.result, run.name
    assert {(type(value), value) for value in loaded} == {(str, typed)}


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=8), inner),
    max_leaves=8,
)


@settings(
    derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(JSON)
@pytest.mark.slow
def test_pasted_json_keeps_its_value(folder, value):
    (run,) = folder.runs(f"arguments: {json.dumps({'x': value})}")
    assert repr(run.arguments["x"]) == repr(value)


def test_bom_and_crlf_change_nothing(folder):
    files = {
        "plandiff.toml": 'goal = """a\nb"""\n',
        "plan.xml": "<plan>\n<function.A-b/>\n</plan>\n",
        "case.yaml": "plan_file: plan.xml\narguments:\n  x: |\n    é\n    b\n",
    }
    loaded = []
    for start, newline in ("", "\n"), ("\ufeff", "\r\n"):
        for name, text in files.items():
            folder.write(name, start + text.replace("\n", newline))
        loaded.append(load_case(Path("case.yaml")))
    assert loaded[0] == loaded[1]
    assert loaded[1].runs[0].arguments == {"x": "é\nb\n"}


def test_the_nearest_key_replaces_the_others_whole_and_null_clears(folder):
    folder.write("plandiff.toml", "timeout = 5\nseed = 4\nenv = {A = 1}\n")
    first, second = folder.runs(
        "timeout: 1.50\narguments: {a: 1}\nexpect: {steps: 2}\n"
        "runs:\n- {}\n- {arguments: {b: 2}, timeout: null, env: null, expect: null}"
    )
    assert (first.timeout, first.seed, first.env, first.expect.steps) == (1.5, 4, {"A": "1"}, 2)
    assert (second.timeout, second.env, second.arguments) == (30, {}, {"b": 2})
    assert second.expect == Expect()
    assert first.plan is second.plan
    assert first.old is second.old


def test_a_plan_file_replaces_a_plan(folder):
    folder.write("plans/other.xml", "<plan><function.A-b/></plan>")
    (run,) = folder.runs("runs:\n- plan_file: plans\\other.xml")
    assert [step.function for step in run.plan.steps] == ["A-b"]


def test_the_plan_source_starts_at_its_text(folder):
    source = load_case(folder.write("case.yaml", "goal: x\nplan: |\n  <plan/>\n")).source
    assert (source.file, source.line) == (Path("case.yaml"), 3)


def test_merge_keys_yield_to_own_keys(folder):
    runs = folder.runs(
        "runs:\n- &base {name: a, seed: 1, goal: g}\n- {seed: 2, <<: *base, name: b}"
    )
    assert [(run.name, run.seed, run.goal) for run in runs] == [("a", 1, "g"), ("b", 2, "g")]


def test_edits_apply_in_order(folder):
    (run,) = folder.runs(
        "edits:\n- {step: 2, set: {prefix: null, n: 1}}\n- order: [2, 1]\n"
        "- {insert: <function.A-b/>, after: 0}\n- remove: 3"
    )
    steps = [(step.function, step.attributes) for step in run.plan.steps]
    assert steps == [("A-b", {}), ("Text-tag", {"n": "1"})]
    assert run.edited


def test_an_unnamed_run_is_named_from_its_content(folder):
    before = folder.runs("runs:\n- arguments: {input: abc, n: 1}\n- seed: 2")
    after = folder.runs("runs:\n- {seed: 2}\n- arguments:\n    n: 1\n    input: 'abc'")
    assert [run.name for run in before] == [run.name for run in reversed(after)]
    assert before[0].name.startswith("input=abc n=1 (")
    assert folder.runs("runs:\n- arguments: {input: abc, n: '1'}")[0].name != before[0].name


def test_every_form_of_plugin(folder):
    (run,) = folder.runs(
        "plugins:\n  A: lib\\a.py:A\n  B: m:B\n  C: lib/C\n"
        "  D: {use: shop.d:D, with: {n: 3}}\n  E: {old: e.py:E, modern: {use: 'e:E'}}\n"
        "  F: {modern: f:F}"
    )
    both = {
        "A": Plugin(Reference("file", str(folder.path / "lib/a.py"), "A")),
        "B": Plugin(Reference("module", "m", "B")),
        "C": Plugin(Reference("folder", str(folder.path / "lib/C"))),
        "D": Plugin(Reference("module", "shop.d", "D"), {"n": 3}),
    }
    assert run.old.plugins == both | {
        "E": Plugin(Reference("file", str(folder.path / "e.py"), "E"))
    }
    assert run.modern.plugins == both | {
        name: Plugin(Reference("module", name.lower(), name)) for name in "EF"
    }


def test_a_flow_is_modern_and_a_kernel_is_for_both_sides(folder):
    (run,) = folder.runs("flow: app:run\nkernel: app:build")
    assert (run.old.flow, run.modern.flow.name) == (None, "run")
    assert run.old.kernel == run.modern.kernel == Reference("module", "app", "build")


def test_two_flows_need_no_plan(folder):
    case = load_case(folder.write("case.yaml", "flow: {old: 'app:a', modern: 'app:b'}"))
    assert (case.source, case.runs[0].plan) == (None, None)


def test_the_surroundings_of_a_run(folder):
    folder.write("shared.db")
    folder.write("cases/data/a.txt")
    (run,) = folder.runs(
        "files: [data/a.txt, ../shared.db]\nclock: 2024-05-01\nmemory: [{id: 1, text: t}]\n"
        "stubs: {A-b: {returns: null}}\ncompare: {mask: '\\d+', tolerance: 1e-6}\n"
        "model: {replies: [{match: x, status: 429, times: 2}, {reply: 5}]}\n"
        "faults: [{step: 9, raise: 'app:Oops', when: after}]",
        name="cases/case.yaml",
    )
    assert run.files == {
        "data/a.txt": folder.path / "cases/data/a.txt",
        "shared.db": folder.path / "shared.db",
    }
    assert run.clock == datetime(2024, 5, 1, tzinfo=UTC)
    assert run.memory == Memory(records=(Record("1", "t"),))
    assert run.stubs == {"A-b": [{"returns": None}]}
    assert run.compare == Compare(mask=("\\d+",), tolerance=1e-6)
    assert run.model.replies == (Reply("x", None, 429, 2), Reply(reply="5"))
    assert run.faults == (Fault("app:Oops", step=9, when="after"),)


@pytest.mark.parametrize("keys", [schema.CaseFile, schema.SettingsFile])
def test_the_json_schema_describes_every_key(keys):
    described = keys.model_json_schema()
    for table in described, *described["$defs"].values():
        assert all(key["description"] for key in table["properties"].values())
