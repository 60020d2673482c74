"""Other releases of the SDK on each side."""

import shutil
from pathlib import Path

import pytest
from conftest import Folder

from plandiff.runtime.pool import EnvironmentOptions, Pool

pytestmark = pytest.mark.sweep

CASES = Path(__file__).parents[3] / "cases"


@pytest.fixture(scope="module", params=[("1.0.5", "1.36.0"), ("1.32.2", "1.28.1")], ids="-".join)
def releases(request):
    return request.param


@pytest.fixture(scope="module")
def pool(releases):
    with Pool(EnvironmentOptions(sdk={"old": releases[0], "modern": releases[1]}), print) as warm:
        yield warm


def test_the_label_case_is_the_same_and_names_what_ran(folder, releases):
    shutil.copytree(CASES / "plugins", folder.path / "plugins")
    results = folder.results((CASES / "label.yaml").read_text(encoding="utf-8"))
    assert {result.verdict for result in results} == {"same"}
    assert (results[0].old.sdk, results[0].modern.sdk) == releases


def test_no_quirk_is_claimed_that_the_release_lacks(folder):
    folder.plugin("""
        def items(self): return ["a", "b"]
        def boom(self): raise ValueError("no")
        def echo(self, input: str) -> str: return input
    """)
    listed, failed = folder.results("""
        plugins: {P: "plugin.py:P"}
        runs:
          - plan: <plan><function.P-items/><function.P-echo/></plan>
          - plan: <plan><function.P-boom/><function.P-echo/></plan>
            expect: {status: failed}
    """)
    assert (listed.verdict, listed.old.result) == ("same", "a,b")
    assert (failed.verdict, failed.old.error.type) == ("same", "ValueError")


def test_a_release_with_no_planner_is_an_old_side_for_flows_alone(tmp_path):
    folder = Folder(tmp_path, None)
    folder.plugin("def echo(self, input: str) -> str: return input")
    folder.write(
        "flow.py", "run = lambda kernel, given: kernel.invoke(kernel.plugins['P']['echo'], given)"
    )
    with Pool(EnvironmentOptions(sdk={"old": "1.36.0"}), print) as folder.pool:
        flows, plan = folder.results("""
            plugins: {P: "plugin.py:P"}
            arguments: {input: abc}
            runs:
              - flow: {old: "flow.py:run", modern: "flow.py:run"}
              - plan: <plan><function.P-echo/></plan>
        """)
    assert (flows.verdict, flows.old.sdk, flows.old.result) == ("same", "1.36.0", "abc")
    assert plan.verdict == "error"
    assert "no sequential planner" in plan.problems[0]
