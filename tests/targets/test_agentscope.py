"""The agentscope target, on the real SOPEngine."""

import json
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from plandiff.cases.loading import load_suite
from plandiff.cases.model import SideSettings
from plandiff.gate import Gate, Options
from plandiff.runtime.recipes import Recipe
from plandiff.targets import target_named

LABEL = Path(__file__).parents[2] / "cases" / "label.yaml"

PLUGIN = """
def a(self, input: str) -> str:
    return input + "a"
def b(self, input: str) -> str:
    return input + "b"
def c(self, input: str, first: str = "") -> str:
    return input + "c" + first
def nothing(self, input: str) -> None:
    return None
def charge(self, input: str) -> str:
    raise ValueError("declined")
"""

NAIVE_FLOW = """
from agentscope.sop import SOP, SOPEngine, SOPStepBase


async def run(kernel, arguments):
    class Call(SOPStepBase):
        async def reply_stream(self, inputs, state):
            try:
                await kernel.invoke(kernel.get_function("P", self.subject), input="x")
            except Exception as error:
                self.record(state, False, str(error))
            else:
                self.record(state, True)
            return
            yield

    async for _ in SOPEngine(SOP("plan", [Call("charge", "")])).reply_stream():
        pass
    return ""
"""

THREE_STEPS = ['a setContextVariable="FIRST"', "b", 'c first="$FIRST"']


def case(folder, steps, **keys):
    folder.plugin(PLUGIN)
    plan = "".join(f"<function.P-{step}/>" for step in steps)
    return json.dumps(
        {
            "plan": f"<plan>{plan}</plan>",
            "plugins": {"P": "plugin.py:P"},
            "arguments": {"input": "x"},
            "target": "agentscope",
            **keys,
        }
    )


def check(folder, steps, **keys):
    return folder.result(case(folder, steps, **keys))


def ran(trace):
    return [step.function.removeprefix("P-") for step in trace.steps]


def causes(result):
    return {difference.cause for difference in result.differences} - {"knock-on"}


def test_the_label_case_is_the_same(pool):
    (label,) = load_suite([LABEL]).cases
    with closing(Gate(pool, Options(strict=True))) as gate:
        (result,) = gate.check([(label, replace(label.runs[0], target="agentscope"))])
    assert result.verdict == "same"


def test_the_trace_holds_events_phases_and_attempts(folder):
    assert check(folder, ["a"]).modern.events == [
        {"event": "SOP_STEP_STARTED", "step": "P-a", "attempt": 1},
        {"event": "SOP_STEP_ENDED", "step": "P-a", "phase": "completed"},
        {"event": "stream ended", "phase": "completed", "verdicts": [1]},
    ]


@pytest.mark.parametrize("length", [0, 150])
def test_a_plan_runs_to_its_end(folder, length):
    modern = check(folder, ["a"] * length).modern
    assert (modern.status, len(modern.steps)) == ("completed", length)
    assert modern.result == ("x" + "a" * length if length else "")


def test_none_does_not_end_the_chain(folder):
    modern = check(folder, ["nothing", "a"]).modern
    assert (modern.status, ran(modern)) == ("completed", ["nothing", "a"])


def test_an_unknown_function_is_rejected_before_any_step(folder):
    modern = check(folder, ["a", "unknown"]).modern
    assert (modern.status, ran(modern)) == ("rejected", [])


def test_a_failure_is_raised_after_one_attempt(folder):
    result = check(folder, ["a", "charge", "b"])
    assert (result.modern.status, ran(result.modern)) == ("failed", ["a", "charge"])
    assert str(result.modern.error) == "ValueError: declined"
    assert "retried-step" not in causes(result)


def test_a_failure_recorded_as_a_refusal_is_a_retried_step(folder):
    folder.write("flow.py", NAIVE_FLOW)
    result = check(folder, ["charge"], flow="flow.py:run")
    assert ran(result.modern) == ["charge"] * 3
    assert result.modern.events[-1] == {"event": "stream ended", "phase": "failed", "verdicts": [3]}
    assert causes(result) == {"retried-step"}


def test_a_resumed_run_keeps_its_variables_and_repeats_no_step(folder):
    result = check(folder, THREE_STEPS, pause={"after": 1})
    modern = result.modern
    assert (result.verdict, ran(modern), modern.result) == ("same", ["a", "b", "c"], "xabcxa")
    assert [step["phase"] for step in modern.state["steps"]] == ["completed", "awaiting", "pending"]
    assert {"event": "RequireUserConfirmEvent"} in modern.events


@pytest.mark.parametrize(("answer", "why"), [("deny", "denied"), ("interrupt", "interrupted")])
def test_a_step_that_is_not_confirmed_never_runs(folder, answer, why):
    result = check(folder, THREE_STEPS, pause={"after": 1, "answer": answer})
    assert (result.modern.status, ran(result.modern)) == ("failed", ["a"])
    assert result.modern.error.message == f"P-b was {why}"
    assert causes(result) == {"parked-step"}


def test_a_step_done_outside_hands_on_its_text(folder):
    result = check(folder, THREE_STEPS, pause={"after": 1, "answer": {"result": "outside"}})
    assert (ran(result.modern), result.modern.result) == (["a", "c"], "outsidecxa")
    assert "parked-step" in causes(result)


def test_the_engine_refuses_another_step_count(folder):
    result = check(folder, THREE_STEPS, pause={"after": 1, "edits": [{"remove": 2}]})
    assert str(result.modern.error) == "ValueError: State has 3 steps, but this SOP has 2."
    assert causes(result) == {"resume-refused"}


def test_a_reorder_taken_in_silence_is_stale_state(folder):
    result = check(folder, ["a", "b", "c"], pause={"after": 1, "edits": [{"order": [2, 1, 3]}]})
    assert (result.modern.status, ran(result.modern)) == ("completed", ["a", "a", "c"])
    assert (result.verdict, causes(result)) == ("diverged", {"stale-state"})


def test_the_flow_passes_ruff(folder):
    (loaded,) = load_suite([folder.write("case.yaml", case(folder, THREE_STEPS))]).cases
    source = target_named("agentscope").translate(loaded.runs[0].plan, "", False)
    command = [sys.executable, "-m", "ruff", "check", "--isolated", folder.write("flow.py", source)]
    linted = subprocess.run(command, cwd=folder.path, capture_output=True, text=True, check=False)
    assert linted.returncode == 0, linted.stdout


def test_the_runtime_stays_when_a_project_adds_packages():
    recipe = Recipe("agentscope", SideSettings(requirements=("six",)))
    assert (recipe.side, recipe.is_shipped) == ("modern", False)
    assert "agentscope==2.0.9" in recipe.runtime_requirements
