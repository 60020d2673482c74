"""What was captured with format 2 opens, and passes as it did. That release wrote these files."""

import shutil
from pathlib import Path

import pytest

from plandiff.report.formats import json_report

STORED = Path(__file__).parent / "2"


@pytest.mark.parametrize("settings", ["quick", pytest.param("as stored", marks=pytest.mark.sweep)])
@pytest.mark.long
def test_a_script_a_notebook_and_a_web_app_give_the_reports_results(folder, web_settings, settings):
    shutil.copytree(STORED, folder.path, dirs_exist_ok=True)
    if settings == "quick":
        folder.write("plandiff.toml", f"compare = {{ignore = 'settings'}}\n{web_settings}")
    then, now = json_report.read(STORED / "report.json").runs, folder.check("cases")
    assert len(then) == 3
    assert [(r.name, r.verdict, r.modern.result) for r in now] == [
        (r.name, "same", r.modern.result) for r in then
    ]
