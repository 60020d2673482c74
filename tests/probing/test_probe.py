"""`plandiff probe` finds what a case's runs miss, on the real SDKs."""

import json
from contextlib import closing

from hypothesis import given
from hypothesis import strategies as st

from plandiff.cases import acceptances
from plandiff.cases.loading import load_case
from plandiff.compare.acceptance import update_acceptances
from plandiff.gate.main import Gate
from plandiff.gate.options import Options
from plandiff.plans.executors import QUIRKS
from plandiff.probing import findings
from plandiff.probing.inputs import shrink
from plandiff.probing.search import Prober

PLUGIN = """
def split(self, input: str) -> list[str]:
    return input.split()
def log(self, input: str, times: int = 1) -> str:
    with open("log.txt", "a") as file:
        file.write(input * times)
    return input
"""
CASE = """
# One word, on which the sides agree.
plan: <plan><function.P-split/><function.P-log/></plan>
plugins: {P: "plugin.py:P"}
expect: {result: red}
runs:
  - name: one word   # keep me
    arguments: {input: red}
"""


def probe(folder, case=None, faults=True, examples=20, seed=0, **options):
    folder.plugin(PLUGIN)
    loaded = load_case(folder.write("case.yaml", case) if case else folder.path / "case.yaml")
    with closing(Gate(folder.pool, Options(jobs=2, **options))) as gate:
        return Prober(gate, loaded).probe(loaded.runs, faults=faults, examples=examples, seed=seed)


def test_an_input_is_found_and_shrunk(folder):
    survey = probe(folder, CASE, faults=False)
    found = {f.result.causes()[0]: f.run.arguments for f in survey.findings}
    assert found["list-as-text"] == {"input": "a a"}
    assert survey.inputs_tried == 20


def test_a_run_that_was_not_picked_hides_no_finding(folder):
    folder.plugin(PLUGIN)
    loaded = load_case(folder.write("case.yaml", CASE + "  - arguments: {input: two words}"))
    with closing(Gate(folder.pool, Options())) as gate:
        survey = Prober(gate, loaded).probe(loaded.runs[:1], faults=False, examples=1, seed=0)
    assert [finding.run.arguments for finding in survey.findings] == [{"input": "a a"}]


def test_a_fault_is_tried_before_and_after_every_step(folder):
    survey = probe(folder, CASE, examples=0)
    assert [finding.result.causes() for finding in survey.findings] == [["swallowed-error"]] * 4
    written = [trial.result.modern.effects["files"] for trial in survey.fault_trials]
    assert written == [{}, {}, {}, {"log.txt": "red"}]


def test_a_preserving_flow_gives_no_finding_and_no_claim_of_equality(folder):
    report = findings.report_of(probe(folder, CASE, preserve=frozenset(QUIRKS)))
    assert (report.runs, report.exit_code()) == ([], 0)
    assert report.notes == [
        "Tried 4 faults and 20 inputs, and found no difference. Other inputs may still differ."
    ]


def test_saved_findings_run_and_once_accepted_pass(folder):
    edited = CASE + "    edits: [{step: 2, set: {times: 1}}]\n"
    survey = probe(folder, edited)
    before = (folder.path / "case.yaml").read_text()
    added = findings.save(load_case(folder.path / "case.yaml"), survey)
    assert (folder.path / "case.yaml").read_text().startswith(before)

    results = folder.results()
    assert [result.verdict for result in results] == ["same"] + ["diverged"] * added
    found = [[d.model_dump() for d in f.result.differences] for f in survey.findings]
    assert [[d.model_dump() for d in r.differences] for r in results[1:]] == found
    with acceptances.editing(folder.path / "case.yaml") as book:
        update_acceptances(book, results, reason="intended", prune=False, whole_case=True)
    again = probe(folder)
    assert findings.report_of(again).exit_code() == 0
    assert findings.save(load_case(folder.path / "case.yaml"), again) == 0


def test_the_command_shows_the_matrix_and_reports_each_finding(folder):
    folder.plugin(PLUGIN)
    folder.write("case.yaml", CASE)
    done = folder.plandiff("probe", "case.yaml", "--examples", "3", "--json", "found.json")
    assert done.returncode == 1
    for shown in (
        "before step 1",
        "then ran P-log",
        "wrote log.txt",
        "the caller got TimeoutError",
    ):
        assert shown in done.stdout
    runs = json.loads((folder.path / "found.json").read_text())["runs"]
    assert {run["differences"][0]["cause"] for run in runs} == {"swallowed-error", "list-as-text"}
    assert sorted(path.name for path in folder.path.iterdir()) == [
        "case.yaml",
        "found.json",
        "plugin.py",
    ]


@given(st.text(max_size=30), st.text(max_size=30))
def test_shrinking_keeps_only_what_matters(before, after):
    arguments = {"input": f"{before}&{after}", "spare": 1}
    assert shrink(arguments, {"input"}, lambda a: "&" in a["input"]) == {"input": "&"}
