"""The real command, as CI and people run it."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from plandiff.cases.loading import load_suite
from plandiff.gate.options import Options
from plandiff.gate.suite import Scope, run_suite

CASES = Path(__file__).parents[2] / "cases"


@pytest.fixture
def shipped(folder):
    shutil.copytree(CASES, folder.path / "cases")
    return folder


def test_the_shipped_cases_pass_and_the_report_has_their_traces(shipped):
    done = shipped.plandiff("run", "cases/", "--json", "out/report.json")
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads((shipped.path / "out/report.json").read_text())
    label = [run for run in report["runs"] if run["case"] == "cases/label.yaml"]
    assert report["format"] == 1
    assert [(run["modern"]["result"], run["old"]["cursor"]) for run in label] == [
        ("id:ABC", 2),
        ("sku:ABC", 2),
        ("ID:ABC", 2),
        ("batch:id:ABC", 3),
        (None, None),
    ]
    assert (label[0]["old"]["sdk"], label[0]["modern"]["sdk"]) == ("0.9.6b1", "1.36.0")


def test_strict_with_fail_fast_stops_at_the_first_difference(shipped):
    done = shipped.plandiff("run", "cases/", "-k", "ORDER.yaml", "--strict", "--fail-fast")
    assert done.returncode == 1
    assert "swallowed-error" in done.stdout
    assert "2 runs: 1 same, 1 diverged" in done.stdout


def test_explain_then_accept(shipped):
    (shipped.path / "cases/order.accepted.json").unlink()
    name = ("cases/order.yaml", "--run", "out of stock")
    explained = shipped.plandiff("explain", *name, "--code")
    assert explained.returncode == 1
    for shown in (
        "(caller)",
        "(step before)",
        "(variable)",
        "not run",
        "the plan counts 3 steps as done",
        "in reserve",
        "async def run",
    ):
        assert shown in explained.stdout
    assert shipped.plandiff("accept", *name, "--reason", "it should stop").returncode == 0
    book = json.loads((shipped.path / "cases/order.accepted.json").read_text())
    assert list(book["runs"]) == ["out of stock"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "broken.yaml"], "broken.yaml:2: plugin"),
        (["run", "nowhere"], "nowhere"),
        (["run", "cases/plugins"], "no case was found"),
        (["run", "cases", "-k", "no such run"], "no run matches"),
        (["run", "cases", "--record"], "--endpoint"),
        (["explain", "cases/label.yaml", "--run", "revrsed"], "'reversed'"),
        (["accept", "cases/order.yaml", "--reason", " "], "--reason"),
    ],
)
def test_a_mistake_exits_2(shipped, arguments, message):
    shipped.write("broken.yaml", "plan: <plan/>\nplugin: {}")
    done = shipped.plandiff(*arguments)
    assert done.returncode == 2
    assert message in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        pytest.param(
            "preload = ['absent']", [], "`absent` cannot be preloaded", marks=pytest.mark.long
        ),
        ("", ["--python", "/no/such/python"], "/no/such/python"),
    ],
    ids=["worker", "environment"],
)
def test_a_side_that_cannot_start_is_an_error_in_every_report(folder, settings, options, message):
    folder.write("plandiff.toml", settings)
    folder.write("case.yaml", "plan: <plan/>\nruns: [{name: a}, {name: b}]")
    reports = [f"--{kind}=out/{kind}" for kind in ("json", "junit", "markdown", "html")]
    done = folder.plandiff("run", ".", *options, *reports)
    assert (done.returncode, done.stdout) == (3, "2 runs: 2 error\n")
    runs = json.loads((folder.path / "out/json").read_text())["runs"]
    assert [run["verdict"] for run in runs] == ["error", "error"]
    assert done.stderr.count(runs[0]["problems"][0].splitlines()[0]) == 1
    assert all(message in report.read_text() for report in (folder.path / "out").iterdir())
    assert folder.plandiff("report", "out/json").returncode == 3


def test_a_report_on_stdout_is_alone_there_and_its_advice_can_be_followed(folder):
    folder.write("case.yaml", 'plan: <plan/>\nruns: [{name: "two\\nlines"}]')
    done = folder.spawn("run", "case.yaml", "--json", "/dev/stdout")
    assert json.loads(done.stdout)["runs"][0]["verdict"] == "unmet"
    advice = next(line for line in done.stderr.splitlines() if "plandiff explain" in line)
    assert folder.plandiff(*shlex.split(advice)[2:]).returncode == 1


def test_a_stub_is_called_idle_only_when_every_run_was_looked_at(folder):
    folder.plugin("def a(self): return 'a'\ndef b(self): return 'b'")
    folder.write(
        "case.yaml",
        """
        plan: <plan><function.P-a/></plan>
        plugins: {P: "plugin.py:P"}
        stubs: {P-b: {returns: x}}
        runs: [{name: one}, {name: two}]
        """,
    )
    cases = load_suite([folder.path])
    assert "never called" in run_suite(folder.pool, cases, Options(), Scope()).notes[0]
    assert run_suite(folder.pool, cases, Options(), Scope(keyword="> one")).notes == []


def test_an_old_side_that_cannot_load_exits_3(folder):
    folder.write("case.yaml", "plan: <plan/>\nplugins: {P: 'absent.py:P'}")
    done = folder.plandiff("run", ".")
    assert done.returncode == 3
    assert "there is no file" in done.stdout
    assert "Traceback" not in done.stdout + done.stderr
