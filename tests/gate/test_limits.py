"""Values past a limit are still compared in full, and a failed write spoils nothing."""

import errno

import pytest

from plandiff import limits
from plandiff.compare.result import Report
from plandiff.errors import MistakesError, UsageError
from plandiff.files import write_atomically
from plandiff.report.formats import html_report, json_report

HEADER = """
import functools, importlib.metadata
SIDE = importlib.metadata.version("semantic-kernel")[0]

class Unprintable:
    def __init__(self, state):
        self.state = state
    def __repr__(self):
        raise RuntimeError

def ring(item):
    items = [item]
    items.append(items)
    return items
"""
# The last entry is the step's text, so the difference shows in the value alone.
PLUGIN = """
def make(self, code: str, x: str) -> dict:
    return {"v": eval(code, globals(), {"x": x or SIDE}), "text": 1}
"""
CASE = """
plan: <plan><function.P-make/></plan>
plugins: {P: "plugin.py:P"}
runs:
  - {name: alike, arguments: {code: %r, x: "0"}}
  - {name: unlike, arguments: {code: %r, x: ""}}
"""


@pytest.mark.parametrize(
    "code",
    [
        '"a" * 5_000_000 + x + "a" * 99',
        "ring(x)",
        "bytes([255, int(x)])",
        "chr(0xDC80 + int(x))",
        "Unprintable(x)",
        "functools.reduce(lambda inner, _: [inner], range(5000), x)",
    ],
)
def test_an_awkward_value_is_compared_in_full(folder, code):
    folder.plugin(PLUGIN, header=HEADER)
    report = Report(runs=folder.results(CASE % (code, code)))
    assert [run.verdict for run in report.runs] == ["same", "diverged"]
    for render in (json_report.render, html_report.render):
        assert len("".join(render(report)).encode()) < 100_000


@pytest.mark.parametrize(
    ("inside", "name"),
    [
        ("<function.P-a/>" * (limits.PLAN_STEPS + 1), "steps"),
        ("<if>" * 60 + "</if>" * 60, "nesting"),
    ],
    ids=["steps", "nesting"],
)
def test_a_plan_past_a_limit_is_refused_by_name(folder, inside, name):
    with pytest.raises(MistakesError, match=f"limit on {name}"):
        folder.results(f"plan: <plan>{inside}</plan>")


@pytest.mark.parametrize(
    ("failure", "raised"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), UsageError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
def test_a_write_that_fails_halfway_leaves_the_file_as_it_was(tmp_path, failure, raised):
    def pieces():
        yield "x" * 100_000
        raise failure

    file = tmp_path / "report.json"
    file.write_text("whole")
    with pytest.raises(raised):
        write_atomically(file, pieces())
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("report.json", "whole")
    ]
