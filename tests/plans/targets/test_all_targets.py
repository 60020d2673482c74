"""Choosing where to go: every target at once, through the real command."""

import json
import re
from pathlib import Path

import pytest

from plandiff.plans.targets import TARGETS

LABEL = Path(__file__).parents[3] / "cases/label.yaml"


@pytest.mark.sweep
def test_the_label_case_is_the_same_on_every_target(folder):
    done = folder.plandiff("run", LABEL, "--target", "all", "--json", "report.json")
    assert done.returncode == 0, done.stdout + done.stderr
    runs = json.loads((folder.path / "report.json").read_text())["runs"]
    assert [(run["target"], run["verdict"]) for run in runs] == [(t, "same") for t in TARGETS] * 5
    assert re.search(r"case +kernel +process +function-calling", done.stdout)
    assert re.search(r"( +same){5}\n", done.stdout)
