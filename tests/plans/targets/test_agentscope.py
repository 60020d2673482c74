"""The agentscope target, on the real SOPEngine."""

import json
import subprocess
import sys

import pytest

from plandiff.cases.loading import load_suite
from plandiff.cases.project import SideSettings
from plandiff.environments.recipes import Recipe
from plandiff.plans.targets import target_named

pytestmark = pytest.mark.sweep

PLUGIN = """
def a(self, input: str) -> str:
    return input + "a"
def b(self, input: str) -> str:
    return input + "b"
def c(self, input: str, first: str = "") -> str:
    return input + "c" + first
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


def test_the_trace_holds_events_phases_and_attempts(folder):
    assert check(folder, ["a"]).modern.events == [
        {"event": "SOP_STEP_STARTED", "step": "P-a", "attempt": 1},
        {"event": "SOP_STEP_ENDED", "step": "P-a", "phase": "completed"},
        {"event": "stream ended", "phase": "completed", "verdicts": [1]},
    ]


def test_a_failure_recorded_as_a_refusal_is_a_retried_step(folder):
    folder.write("flow.py", NAIVE_FLOW)
    result = check(folder, ["charge"], flow="flow.py:run")
    assert ran(result.modern) == ["charge"] * 3
    assert result.modern.events[-1] == {"event": "stream ended", "phase": "failed", "verdicts": [3]}
    assert result.causes() == ["retried-step"]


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
    assert result.causes() == ["parked-step"]


def test_a_step_done_outside_hands_on_its_text(folder):
    result = check(folder, THREE_STEPS, pause={"after": 1, "answer": {"result": "outside"}})
    assert (ran(result.modern), result.modern.result) == (["a", "c"], "outsidecxa")
    assert "parked-step" in result.causes()


def test_the_engine_refuses_another_step_count(folder):
    result = check(folder, THREE_STEPS, pause={"after": 1, "edits": [{"remove": 2}]})
    assert str(result.modern.error) == "ValueError: State has 3 steps, but this SOP has 2."
    assert result.causes() == ["resume-refused"]


def test_a_reorder_taken_in_silence_is_stale_state(folder):
    result = check(folder, ["a", "b", "c"], pause={"after": 1, "edits": [{"order": [2, 1, 3]}]})
    assert (result.modern.status, ran(result.modern)) == ("completed", ["a", "a", "c"])
    assert (result.verdict, result.causes()) == ("diverged", ["stale-state"])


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
