"""A target is refused by name on a release that it cannot run on."""

import pytest

from plandiff.cases.loading import load_case
from plandiff.environments.interpreters import Recipe, prepare
from plandiff.errors import UsageError
from plandiff.gate.selection import (
    drop_unsupported_runs,
    pick_runs,
    require_supported_sdk,
    with_target,
)
from plandiff.runtime.pool import EnvironmentOptions, Pool


@pytest.fixture
def case_of(folder):
    folder.plugin("def echo(self, input: str) -> str: return input")
    folder.write("flow.py", "async def run(kernel, arguments): ...")

    def write(steps=1, more=""):
        plan = "<function.P-echo/>" * steps
        text = f"plugins: {{P: 'plugin.py:P'}}\nplan: <plan>{plan}</plan>\n{more}"
        return load_case(folder.write("case.yaml", text))

    return write


def pool_on(release):
    return Pool(EnvironmentOptions(sdk={"modern": release}), print)


@pytest.mark.parametrize(
    ("target", "steps", "more", "before", "first"),
    [
        ("function-calling", 1, "", "1.31.0", "1.32.0"),
        ("process", 100, "", "1.14.0", "1.15.0"),
        ("process", 101, "", "1.29.0", "1.30.0"),
        ("process", 101, "flow: flow.py:run", "1.11.0", "1.12.0"),
    ],
)
def test_a_range_begins_at_its_first_release(case_of, target, steps, more, before, first):
    selection = pick_runs(with_target(case_of(steps, more), target), None)
    named = f"the {target} target needs Semantic Kernel {first} or later.* has {before}"
    with pool_on(before) as pool, pytest.raises(UsageError, match=named):
        require_supported_sdk(pool, selection)
    with pool_on(first) as pool:
        require_supported_sdk(pool, selection)


def test_all_targets_are_those_that_the_release_can_run(case_of):
    with pool_on("1.28.1") as pool:
        [case], [note] = drop_unsupported_runs(
            pool, [with_target(case_of(), "all", all_allowed=True)]
        )
    targets = [run.target for run in case.runs]
    assert targets[:2] == ["kernel", "process"] and "function-calling" not in targets
    assert note.startswith("left out: the function-calling target needs")


def test_a_hand_written_flow_is_never_left_out(case_of):
    case = with_target(case_of(more="flow: flow.py:run\ntarget: process"), "all", all_allowed=True)
    with pool_on("1.11.0") as pool:
        assert drop_unsupported_runs(pool, [case]) == ([case], [])


@pytest.mark.sweep
def test_a_users_own_interpreter_is_asked_for_its_release(folder, case_of):
    [python] = prepare([Recipe("modern").with_sdk("1.28.1")], print)
    folder.write("plandiff.toml", f"[modern]\ninterpreter = '{python}'")
    case_of(more="target: function-calling")
    for command in (["run", "case.yaml"], ["migrate", "case.yaml", "--output", "written.py"]):
        done = folder.plandiff(*command)
        assert done.returncode == 2
        assert "1.32.0 or later, and the modern side has 1.28.1" in done.stderr
    assert not (folder.path / "written.py").exists()


@pytest.mark.sweep
def test_function_calling_works_on_its_first_release(folder, case_of):
    case_of(steps=2, more="target: function-calling\narguments: {input: tea}")
    with pool_on("1.32.0") as folder.pool:
        result = folder.result()
    assert (result.verdict, result.modern.sdk) == ("same", "1.32.0")
