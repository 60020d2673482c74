"""`plandiff migrate` writes code that a team could commit."""

import json
import os
import subprocess
import sys
from contextlib import closing

import pytest

from plandiff.cases.loading import load_case
from plandiff.environments.interpreters import Recipe, prepare
from plandiff.gate.main import Gate
from plandiff.gate.options import Options
from plandiff.plans.executors import QUIRKS
from plandiff.porting import flow_files

PLUGIN = """
def upper(self, input: str) -> str:
    return input.upper()
def tag(self, input: str, prefix: str) -> str:
    return prefix + input
def split(self, input: str, by: str | None = None, rate: float = 1) -> list[str]:
    return input.split()
def price(self, item: str) -> str:
    return item + " 2"
def join(self, left: str, right: str) -> str:
    return left + right
def size(self, items: list[str]) -> int:
    return len(items)
"""
LABEL = """
goal: label input
plan: <plan><function.P-upper/><function.P-tag prefix="id:"/></plan>
plugins: {P: "plugin.py:P"}
runs:
  - {name: plain, arguments: {input: abc}}
  - {name: reversed, arguments: {input: abc}, edits: [{order: [2, 1]}]}
"""
BUSY = """
goal: it's "busy"
plan: |
  <plan>
    <!-- type: ignore, and keep this remark -->
    <function.P-split setContextVariable="WORDS" appendToResult="RESULT__ALL"/>
    <function.P-gone/>
    <function.P-tag input="other" prefix="$WORDS {$INPUT} $N" class="$N"/>
  </plan>
allow_missing_functions: %s
plugins: {P: "plugin.py:P"}
arguments: {input: a b, N: "1"}
"""
EVERYTHING = frozenset(QUIRKS)


def flow_of(folder, case, quirks=frozenset()):
    folder.plugin(PLUGIN)
    loaded = load_case(folder.write("case.yaml", case))
    with closing(Gate(folder.pool, Options(preserve=quirks))) as gate:
        return flow_files.generate_flow(gate, loaded, flow_files.unedited_run(loaded))


def named_quirks(source):
    return {cause for cause in QUIRKS if f"# {cause}: " in source}


def test_the_label_flow_is_short(folder):
    source = flow_of(folder, LABEL).source
    assert len([line for line in source.splitlines() if line]) <= 22
    assert source.count("kernel.invoke(") == 2


def test_only_quirks_that_can_touch_the_plan_appear(folder):
    expected = {"swallowed-error", "caller-overrides-plan"}
    assert named_quirks(flow_of(folder, LABEL, EVERYTHING).source) == expected
    with_a_dict = flow_of(folder, LABEL + "  - arguments: {input: {a: 1}}", EVERYTHING)
    assert named_quirks(with_a_dict.source) == {*expected, "argument-coercion"}


def test_two_look_ups_and_a_join_stay_short_and_give_each_reason_once(folder):
    case = """
        goal: compare two items
        plan: |
          <plan>
            <function.P-price item="tea" setContextVariable="FIRST"/>
            <function.P-price item="milk" setContextVariable="SECOND"/>
            <function.P-join left="$FIRST" right="$SECOND" appendToResult="RESULT__BOTH"/>
          </plan>
        plugins: {P: "plugin.py:P"}
    """
    source = flow_of(folder, case, EVERYTHING).source
    comments = [line for line in source.splitlines() if line.lstrip().startswith("#")]
    assert len(source.splitlines()) <= 64
    assert len(comments) == len(set(comments))
    assert folder.result(preserve=EVERYTHING).verdict == "same"


def test_each_quirk_can_be_kept_alone(folder):
    everything = named_quirks(flow_of(folder, BUSY % "true", EVERYTHING).source)
    assert len(everything) >= 12
    as_written = set(folder.result().causes())
    for cause in everything:
        only = frozenset([cause])
        assert named_quirks(flow_of(folder, BUSY % "true", only).source) == only
        result = folder.result(preserve=only)
        assert result.modern.status == "completed"
        assert cause not in as_written or cause not in result.causes()


def test_other_parameter_types_are_named(folder):
    flow = flow_of(folder, LABEL.replace("P-upper", "P-size"), EVERYTHING)
    assert len(flow.warnings) == 1
    assert "P-size(items)" in flow.warnings[0]


@pytest.mark.parametrize("checker", ["ruff", pytest.param("mypy", marks=pytest.mark.sweep)])
def test_flows_are_clean_and_run_without_plandiff(folder, checker):
    cases = [LABEL, BUSY % "true", BUSY % "false", "plan: <plan/>"]
    for number, case in enumerate(cases):
        for name, quirks in (("written", frozenset()), ("kept", EVERYTHING)):
            folder.write(f"flows/{name}_{number}.py", flow_of(folder, case, quirks).source)
    assert "and keep this remark" in (folder.path / "flows/kept_1.py").read_text()
    (python,) = prepare([Recipe("modern")], print)
    for tool in (
        ["ruff", "check", "--isolated", "--select", "E,F,W,I,B,UP,SIM", "flows"],
        ["ruff", "format", "--isolated", "--diff", "flows"],
        ["mypy", "--strict", f"--python-executable={python}", "--python-version=3.12", "flows"],
    ):
        if tool[0] == checker:
            command = [sys.executable, "-m", *tool]
            done = subprocess.run(command, cwd=folder.path, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr

    script = """
        import asyncio
        from semantic_kernel import Kernel
        from semantic_kernel.functions import KernelArguments
        from flows import kept_0, written_0
        from plugin import P

        kernel = Kernel()
        kernel.add_plugin(P(), "P")
        for flow in (written_0, kept_0):
            print(asyncio.run(flow.run(kernel, KernelArguments(input="abc", prefix="own:"))))
    """
    printed = subprocess.check_output([python, folder.write("bare.py", script)], text=True)
    assert printed.split() == ["id:ABC", "own:ABC"]


def test_output_is_the_text_that_runs_and_is_then_proved(folder):
    source = flow_of(folder, LABEL).source
    assert folder.plandiff("migrate", "case.yaml").stdout == source
    done = folder.plandiff("migrate", "case.yaml", "--output", "flows/label.py")
    assert done.returncode == 0
    assert "1 run: 1 same" in done.stdout
    assert "the run 'plain'" in done.stdout
    assert "flow: flows/label.py:run" in done.stdout

    again = folder.plandiff("migrate", "case.yaml", "--run", "reversed", "-o", "flows/label.py")
    assert (again.returncode, "--force" in again.stderr) == (2, True)
    assert (folder.path / "flows/label.py").read_text() == source


def test_run_preserve_gates_on_the_preserving_flow(folder):
    flow_of(folder, BUSY % "true")
    assert folder.result().verdict == "diverged"
    done = folder.plandiff("run", "case.yaml", "--preserve", "--json", "report.json")
    assert done.returncode == 0
    assert json.loads((folder.path / "report.json").read_text())["runs"][0]["verdict"] == "same"


def test_a_folder_gets_a_flow_for_each_case_and_one_flow_serves_every_goal(folder):
    folder.plugin("def upper(self, input: str) -> str: return input.upper()")
    case = "plugins: {P: ../plugin.py:P}\nplan: <plan><function.P-upper/></plan>\n"
    folder.write("cases/json.yaml", case + "goal: a\nruns: [{name: a}, {name: b, goal: b}]")
    folder.write("cases/my-label.yaml", case + "arguments: {input: c}")
    folder.write("cases/whole.yaml", "program: main.py")
    done = folder.plandiff("migrate", "cases", "--output", "flows")
    assert done.returncode == 0 and "3 runs: 3 same" in done.stdout, done
    assert "left out: cases/whole.yaml" in done.stderr
    assert sorted(os.listdir(folder.path / "flows")) == ["json_2.py", "my_label.py"]
