"""What a case can hold, on a release of each era."""

import json
from contextlib import closing
from pathlib import Path

import pytest
from eras import PLUGINS, app, is_before, pool, release  # noqa: F401

from plandiff.cases.loading import load_suite
from plandiff.checks.review import review
from plandiff.gate.main import Gate
from plandiff.gate.options import Options
from plandiff.plans.executors import QUIRKS

EVERYTHING = frozenset(QUIRKS)
PETS = Path(__file__).parents[3] / "cases/pets"


@pytest.mark.sweep
def test_a_plan_is_paused_faulted_and_stubbed(app):
    plain, paused, faulted, stubbed = app.results(
        app.spelt(f"""
        {PLUGINS}
        plan: <plan><function.Shop::upper/><function.Shop::price unitCount="2"/></plan>
        arguments: {{input: tea}}
        runs:
          - expect: {{result: TEA costs 6, cursor: 2}}
          - {{pause: {{after: 1}}, target: agentscope, expect: {{result: TEA costs 6}}}}
          - {{faults: [{{step: 2, raise: TimeoutError}}], expect: {{failed_steps: [2]}}}}
          - {{stubs: {{Shop-upper: {{returns: MILK}}}}, expect: {{result: MILK costs 6}}}}
        """)
    )
    assert [r.verdict for r in (plain, paused, stubbed)] == ["same"] * 3
    assert faulted.old.steps[1].error.injected
    assert plain.unseen == []


def test_a_prompt_folder_loads_in_its_eras_format(app, release):
    limit = {"max_tokens": 7}
    early = {"completion": limit, "default_services": ["gpt"]} if is_before(release, "0.9") else {}
    config = early | {"execution_settings": {"default": limit}}
    app.write(
        "my-prompts/sum/config.json",
        json.dumps({"schema": 1, "type": "completion", "description": "d", **config}),
    )
    app.write("my-prompts/sum/skprompt.txt", "Sum up {{$input}} as {{Shop.upper $input}}")
    result = app.result(
        app.spelt("""
        plugins: {Shop: {old: "old.py:Shop", modern: "typed.py:Shop"}, Writer: my-prompts}
        plan: <plan><function.Writer::sum/></plan>
        arguments: {input: tea}
        model: {replies: [{match: as TEA, reply: short}]}
        """)
    )
    (step,) = result.old.steps
    assert (step.function, step.received, step.value) == ("Writer-sum", {"input": "tea"}, "short")
    assert [call.function for call in step.calls] == ["Shop-upper"]
    assert step.requests[0].settings["max_tokens"] == 7
    assert step.requests[0].messages[-1]["content"] == "Sum up tea as TEA"


def test_memory_is_seeded_and_read_back(app, release):
    asking = "input" if is_before(release, "0.9") else "ask"
    result = app.result(
        app.spelt(f"""
        memory: [{{id: a, text: refunds take five days}}, {{id: b, text: we open at nine}}]
        plan: <plan><function.memory::recall {asking}="refunds take five days"/></plan>
        """)
    )
    assert "refunds take five days" in result.old.result
    assert result.old.effects["memory"] == result.modern.effects["memory"] != {}


def test_an_openapi_file_loads_and_its_groups_are_kept(app):
    # These releases lose a server's path, and fail on an operation that is given no `headers`.
    app.write("pets.openapi.yaml", (PETS / "pets.openapi.yaml").read_text().replace("/v1", ""))
    case = app.spelt("""
        plugins: {Pets: {openapi: pets.openapi.yaml}}
        plan: |
          <plan><function.Pets::reservePet path_params='{"petId": "7"}'
            headers='{}' request_body='{"days": 2}'/></plan>
        network: replay
        http: [{match: "POST .*/7/reservations", body: Miso}]
    """)
    assert "request-changed" in app.result(case).causes()
    kept = app.result(preserve=EVERYTHING)
    assert (kept.verdict, kept.old.result) == ("same", "Miso")


def test_a_plan_in_another_eras_spelling_is_no_pass_and_says_so(app):
    wrong = "-" if app.spelt("::") == "." else "."
    result = app.result(f"{PLUGINS}\nplan: <plan><function.Shop{wrong}upper/></plan>")
    assert not result.passed
    assert any("--old-sdk" in note for note in result.notes)


def test_code_for_another_release_is_told_to_name_its_own(app):
    app.write("old.py", "from semantic_kernel.skills import sk_function")
    result = app.result(app.spelt(f"{PLUGINS}\nplan: <plan><function.Shop::upper/></plan>"))
    assert result.verdict == "error"
    assert "--old-sdk" in result.problems[0]


BASIC = """
    planner: basic
    plan: |
      Sure: {"input": "tea", "subtasks": [
        {"function": "Shop.price", "args": {"unitCount": "2"}},
        {"function": "Shop.%s"},
        {"function": "Shop.price"%s}]}
"""
LACKING = """
    planner: basic
    plan: '{"input": "tea", "subtasks": [{"function": "Shop.price"}]}'
"""
ACTION = """
    planner: action
    plan: '{"plan": {"rationale": "r", "function": %s,
      "parameters": {"input": "$5 tea", "unitCount": 2}}}'
"""


@pytest.mark.parametrize(
    ("case", "causes", "result"),
    [
        (BASIC % ("upper", ', "args": {"unitCount": "1"}'), [], "TEA COSTS 6 costs 3"),
        (BASIC % ("upper", ""), ["sticky-arguments"], "TEA COSTS 6 costs 6"),
        (BASIC % ("gone", ""), ["late-lookup"], None),
        (LACKING, ["default-required"], ...),
        (ACTION % '"Shop.price"', [], "$5 tea costs 6"),
        (ACTION % '"Shop.refuse"', ["swallowed-error"], ...),
    ],
)
def test_the_basic_and_the_action_planner_run_and_are_kept(app, case, causes, result):
    written = app.result(f"    {PLUGINS}{case}")
    assert written.causes() == causes
    assert result in (written.old.result, ...)
    assert app.result(preserve=EVERYTHING).differences == []
    assert app.result(f"    {PLUGINS}{case}    target: process").causes()[:1] == causes


STEPWISE = f"""
    {PLUGINS}
    planner: %s
    goal: price the tea
    model:
      replies:
        - calls:
            - {{function: Shop-upper, arguments: {{input: tea}}}}
          times: 1
        - {{calls: [{{function: Shop-price, arguments: {{input: TEA, unitCount: "2"}}}}], times: 1}}
        - {{match: TEA costs 6, reply: six}}
"""


@pytest.mark.parametrize("planner", ["stepwise", "function-calling-stepwise"])
def test_a_stepwise_planner_is_held_to_the_calls_that_its_turns_make(app, release, planner):
    result = app.result(STEPWISE % planner)
    first, last = ("0", "0.9.8") if planner == "stepwise" else ("0.9.2", "1.33")
    if is_before(release, first) or not is_before(release, last):
        assert f"no {planner} planner" in result.problems[0]
        return
    if planner == "stepwise" and not is_before(release, "0.9") and is_before(release, "0.9.3"):
        # As published, it fails on an attribute of its own, and the plan swallows that.
        assert (result.passed, result.old.steps[0].error.type) == (False, "AttributeError")
        return
    assert (result.verdict, result.old.result) == ("same", "six")
    assert [step.function for step in result.old.steps] == ["Shop-upper", "Shop-price"]
    assert [unseen.kind for unseen in result.unseen] == ["choice"]
    app.write("typed.py", (app.path / "typed.py").read_text().replace("upper() +", "lower() +"))
    assert "function-changed" in app.result().causes()


def test_check_foretells_only_what_this_executor_does(app, release):
    plan = '<plan><function.Shop::upper/><function.Shop::upper input="x"/></plan>'
    case = app.write("case.yaml", app.spelt(f"{PLUGINS}\nplan: {plan}\ngoal: tea"))
    with closing(Gate(app.pool, Options())) as gate:
        errors = review(load_suite([case]).cases, gate.tasks.describe).of("error")
    foretold = [finding.rule for finding in errors]
    assert foretold == app.result().causes() == ["input-ignored"] * (not is_before(release, "0.9"))
