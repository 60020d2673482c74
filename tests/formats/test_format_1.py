"""What users stored with format 1 opens, and means what it did. That release wrote these files."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from plandiff.cases import acceptances
from plandiff.cases.loading import load_suite
from plandiff.compare.acceptance import update_acceptances
from plandiff.gate.main import Gate
from plandiff.gate.options import Options
from plandiff.report.formats import FORMATS, json_report, render

STORED = Path(__file__).parent / "1"


@pytest.fixture
def project(folder, monkeypatch):
    shutil.copytree(STORED, folder.path, dirs_exist_ok=True)
    monkeypatch.chdir(folder.path)
    return folder


def check(project, path):
    selection = [(case, run) for case in load_suite([Path(path)]).cases for run in case.runs]
    with closing(Gate(project.pool, Options(jobs=2))) as gate:
        return list(gate.check(selection))


def test_cases_acceptances_and_recordings_give_the_verdicts_of_the_report(project):
    then, now = json_report.read(STORED / "report.json").runs, check(project, "cases")
    assert len(then) == 15
    # This run differed only in settings at the API's own defaults, which are no difference.
    assert (then[0].causes(), then[0].verdict) == (["model-settings"], "accepted")
    then[0].verdict = "same"
    assert [(r.case, r.name, r.verdict) for r in now] == [(r.case, r.name, r.verdict) for r in then]


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], item) for key, item in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def test_the_report_opens_whole(project):
    done = project.plandiff("report", "report.json", "--json=again.json", "--html=page.html")
    assert (done.returncode, "15 runs: 8 same, 7 accepted" in done.stdout) == (0, True)
    assert holds(*(json.loads(Path(name).read_text()) for name in ("again.json", "report.json")))


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("verdict", ["accepted", "diverged"])
def test_the_report_renders_in_every_format(name, verdict):
    report = json_report.read(STORED / "report.json")
    for run in (run for run in report.runs if run.differences):
        run.verdict = verdict
        for difference in run.differences:
            difference.accepted = verdict == "accepted"
    text = "".join(render(name, report))
    assert all(part in text for part in ("out of stock", "swallowed-error", "sent to customer"))


def test_an_acceptance_covers_no_other_value(project):
    case = Path("cases/objects.yaml")
    case.write_text(case.read_text().replace("number: 1", "number: 3"))
    assert not check(project, case)[0].passed


def test_accepting_another_run_leaves_an_earlier_acceptance_at_work(project):
    case = Path("cases/objects.yaml")
    case.write_text(case.read_text() + "runs: [{name: default}, {name: new}]")
    with acceptances.editing(case) as book:
        update_acceptances(book, check(project, case), reason="too", prune=True, whole_case=True)
    assert json.loads(acceptances.path_for(case).read_text())["format"] == 2
    assert [result.verdict for result in check(project, case)] == ["accepted", "accepted"]
