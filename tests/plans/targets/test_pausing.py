"""Pausing and resuming, with the old cursor on one side and a hand-written flow on the other."""

import pytest

from plandiff.cases.loading import load_case
from plandiff.errors import MistakesError
from plandiff.gate.selection import with_target

PLUGIN = """
def note(self, input: str, mark: str) -> str:
    with open("log.txt", "a") as file:
        file.write(mark)
    print(os.getpid())
    return input + mark
"""
FLOW = """
async def run(kernel, arguments):
    raise NotImplementedError

async def pause(kernel, arguments, after):
    return {"text": str(await kernel.invoke(None, arguments, "note", "P", mark="1"))}

async def resume(kernel, state, answer):
    return await kernel.invoke(None, None, "note", "P", input=state["text"], mark=state["text"])
"""
CASE = """
plan: <plan><function.P-note mark="1" setContextVariable="V"/><function.P-note mark="$V"/></plan>
plugins: {P: "plugin.py:P"}
goal: a
"""


@pytest.fixture(autouse=True)
def project(folder):
    folder.plugin(PLUGIN, header="import os")
    folder.write("flow.py", FLOW)


def test_each_side_resumes_in_a_new_process_from_its_own_state(folder):
    result = folder.result(CASE + "arguments: {input: a}\npause: {after: 1}\nflow: flow.py:run")
    assert (result.verdict, result.old.result, result.old.cursor) == ("same", "a1a1", 2)
    for trace in (result.old, result.modern):
        assert trace.effects["files"] == {"log.txt": "1a1"}
        assert len(set(trace.output.split())) == 2
    assert (result.old.state["cursor"], result.modern.state) == (1, {"text": "a1"})


def test_a_fault_counts_the_calls_before_the_pause(folder):
    more = "faults: [{step: 2, raise: OSError}]\npause: {after: 1}\nflow: flow.py:run"
    result = folder.result(CASE + "arguments: {input: a}\n" + more)
    for trace in (result.old, result.modern):
        assert [bool(step.error) for step in trace.steps] == [False, True]


def test_a_target_that_cannot_resume_says_so(folder):
    result = folder.result(CASE + "pause: {after: 1}")
    assert result.verdict == "error"
    assert "kernel cannot resume" in result.problems[0]
    assert result.old.result == "a1a1"


def test_a_pause_needs_a_step_to_resume_with(folder):
    with pytest.raises(MistakesError, match="nothing to resume"):
        folder.results(CASE + "pause: {after: 2}")


def test_all_targets_leaves_a_hand_written_flow_on_its_own(folder):
    runs = "runs: [{name: plain}, {name: own, flow: 'flow.py:run', target: process}]"
    case = with_target(load_case(folder.write("case.yaml", CASE + runs)), "all", all_allowed=True)
    assert [run.key for run in case.runs] == [
        "plain",
        "plain [process]",
        "plain [function-calling]",
        "plain [agentscope]",
        "plain [agent-framework]",
        "own [process]",
    ]
