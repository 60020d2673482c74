"""On real releases. MathPlugin takes text from 1.27.0, and adds floats from 1.32.1."""

import json
from contextlib import closing

import pytest

from plandiff.cases.loading import load_case
from plandiff.errors import PlandiffError, UsageError
from plandiff.gate.bisection import Trials, bisect
from plandiff.gate.options import Options
from plandiff.gate.selection import pick_runs
from plandiff.report.boundary import as_json
from plandiff.runtime.pool import EnvironmentOptions

pytestmark = pytest.mark.sweep

KEY = "sk-proj-" + "Zq7Lm2Xv9Rt4Bn6Kd8Wp3Hs5" * 2
CASE = f"""
plugins: {{Math: "semantic_kernel.core_plugins:MathPlugin", P: "plugin.py:P"}}
compare: {{ignore: [Math-Add.received]}}
runs:
  - name: sum
    plan: <plan><function.Math-Add amount="3"/><function.P-echo/></plan>
    arguments: {{input: "2", key: {KEY}}}
  - name: list
    plan: <plan><function.P-items/></plan>
"""
# No such release exists, so it cannot be built.
ABSENT = "1.99.9"


@pytest.fixture
def search(folder):
    folder.plugin("""
        def items(self): return ["a", "b"]
        def echo(self, input: str, key: str) -> str: return f"{input} {key}"
    """)
    case = load_case(folder.write("case.yaml", CASE))

    def run(*releases, name=None):
        with closing(Trials(EnvironmentOptions(), Options(jobs=2), print)) as trials:
            return bisect(trials, pick_runs(case, name), releases)

    return run


def test_it_names_the_release_the_difference_and_its_cause(folder, search):
    ends = "--good", "1.32", "--bad", "1.32.1"
    done = folder.plandiff("bisect", "case.yaml", *ends, "--json", "found.json")
    assert done.returncode == 0, done.stderr
    written = (folder.path / "found.json").read_text()
    found = json.loads(written)
    assert (found["format"], found["last_good"], found["first_bad"]) == (1, "1.32.0", "1.32.1")
    assert (found["tried"], found["skipped"]) == (["1.32.0", "1.32.1"], [])
    assert [run["name"] for run in found["runs"]] == ["sum"]
    for part in ("Last good 1.32.0, first bad 1.32.1", "5.0", "  why ", "'list' is left out"):
        assert part in done.stdout
    assert KEY[-20:] not in done.stdout + done.stderr + written


def test_a_skipped_release_at_the_boundary_makes_the_answer_a_range(search):
    found = search("1.28.1", "1.32.0", ABSENT, "1.36.0", name="sum")
    assert (found.last_good, found.undecided, found.first_bad) == ("1.32.0", [ABSENT], "1.36.0")
    assert found.tried == ["1.28.1", "1.36.0", "1.32.0"]
    assert "cannot resolve" in found.skipped[ABSENT]
    assert (json.loads(as_json(found))["skipped"], found.exit_code()) == ([ABSENT], 3)


def test_a_further_change_before_the_bad_end_is_noted(folder):
    # It agrees on the first release alone, and answers otherwise on each of the others.
    header = "from importlib.metadata import version"
    body = 'def name(self): return version("semantic-kernel").replace("0.9.6b1", "1.28.1")'
    folder.plugin(body, header=header)
    text = "plugins: {P: 'plugin.py:P'}\nplan: <plan><function.P-name/></plan>"
    selection = pick_runs(load_case(folder.write("case.yaml", text)), None)
    with closing(Trials(EnvironmentOptions(), Options(), print)) as trials:
        found = bisect(trials, selection, ["1.28.1", "1.32.0", "1.36.0"])
    assert (found.last_good, found.first_bad) == ("1.28.1", "1.32.0")
    [note] = found.notes
    assert "differs in another way at 1.36.0" in note


def test_a_run_that_always_differs_is_no_bad_end(search):
    with pytest.raises(UsageError, match="the ends do not differ"):
        search("1.28.1", "1.32.0")


def test_a_good_end_that_fails_is_refused_with_the_way_on(search):
    way_on = r"(?s)fails at --good 1.28.1 already.*plandiff accept .*--modern-sdk=1.28.1"
    with pytest.raises(UsageError, match=way_on):
        search("1.28.1", "1.32.0", name="list")


def test_an_end_that_does_not_build_is_not_skipped(search):
    with pytest.raises(PlandiffError, match=f"nothing was compared at --good {ABSENT}"):
        search(ABSENT, "1.36.0")
