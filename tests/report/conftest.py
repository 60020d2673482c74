"""A report from the real SDKs, with every verdict and with text that a format could act on."""

import json
from contextlib import chdir, closing
from pathlib import Path

import pytest
from browser import launch
from playwright.sync_api import sync_playwright

from plandiff.cases import acceptances
from plandiff.cases.loading import load_suite
from plandiff.compare.acceptance import update_acceptances
from plandiff.compare.differences import Difference
from plandiff.compare.result import Part, Report
from plandiff.gate.main import Gate
from plandiff.gate.options import Options
from plandiff.report.formats import html_report, json_report

MARKUP = (
    "<script>alert(1)</script><img src=x onerror=alert(1)> [bold red]rich[/] ]]> &amp; "
    "``` | `tick` | **star** [link](https://example.com) www.example.com @octocat #1 "
    "##[error]legacy ::error::inline 100%0A, 中文"
)
REMARK = (
    f"{MARKUP} \x1b[31m\x00\uffff\u202e\r::warning::return\n::error::start\n  ::debug::indented"
)
HOSTILE = f"\ud800{REMARK}"

PLUGIN = f"""
from importlib.metadata import version
from semantic_kernel.functions import kernel_function

HOSTILE = {HOSTILE!a}
SIDE = "modern" if version("semantic-kernel") > "1" else "old"

class P:
    @kernel_function
    def steady(self) -> str:
        print(HOSTILE.encode(errors="replace").decode())
        return HOSTILE

    @kernel_function
    def drifting(self) -> str:
        print(HOSTILE.encode(errors="replace").decode())
        return HOSTILE if SIDE == "old" else HOSTILE[1:]

    @kernel_function
    def failing(self) -> str:
        raise ValueError(HOSTILE)
"""

RUNS = {
    "same": {"plan": "<plan><function.P-steady/></plan>"},
    "accepted": {"plan": "<plan><function.P-drifting/></plan>"},
    "diverged": {"plan": "<plan><function.P-steady/><function.P-drifting/></plan>"},
    "swallowed": {"plan": "<plan><function.P-failing/><function.P-steady/></plan>"},
    "unmet": {"plan": "<plan><function.P-steady/></plan>", "expect": {"result": MARKUP}},
    "error": {"plan": "<plan><function.P-steady/></plan>", "plugins": {"P": "broken.py:P"}},
}


@pytest.fixture(scope="session")
def hostile_report(pool, tmp_path_factory):
    """Each run's name starts with its key in RUNS. Shared, so copy it before a change."""
    home = tmp_path_factory.mktemp("hostile")
    (home / "plugin.py").write_text(PLUGIN)
    (home / "broken.py").write_text(f"raise ValueError({REMARK!a})")
    runs = [{"name": f"{name} {MARKUP}", **keys} for name, keys in RUNS.items()]
    file = Path("::a,b%0A <i>.yaml")
    (home / file).write_text(json.dumps({"plugins": {"P": "plugin.py:P"}, "runs": runs}, indent=1))
    with chdir(home), closing(Gate(pool, Options())) as gate:
        (case,) = load_suite([file]).cases
        selection = [(case, run) for run in case.runs]
        drifted = list(gate.check(selection[1:2]))
        with acceptances.editing(file) as book:
            update_acceptances(book, drifted, reason=REMARK, prune=False, whole_case=False)
        part = Part(suite="hostile", shard=1, shards=1, selected=len(selection))
        report = Report(parts=[part], runs=list(gate.check(selection)), notes=[REMARK])
    verdicts = [run.verdict for run in report.runs]
    assert verdicts == ["same", "accepted", "diverged", "diverged", "unmet", "error"]
    return report


@pytest.fixture
def hostile_file(hostile_report, folder):
    file = folder.path / "saved.json"
    file.write_text("".join(json_report.render(hostile_report)), encoding="utf-8")
    return file


@pytest.fixture
def settings_report(hostile_report):
    """Three runs that differ in the same model setting, and in nothing else."""
    change = Difference(field="settings", old={"top_p": 1}, modern={}, cause="model-settings")
    changed = {"verdict": "diverged", "differences": [change]}
    return Report(runs=[hostile_report.runs[0].model_copy(update=changed)] * 3)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield launch(playwright)


def showing(browser, tmp_path_factory):
    """Yield a function that opens a report's page. Any error or request on a page fails."""
    tmp_path = tmp_path_factory.mktemp("page")
    trouble, pages = [], []

    def open_page(report, fragment="", **options):
        file = tmp_path / "report.html"
        file.write_text("".join(html_report.render(report)), encoding="utf-8")
        page = browser.new_page(**options)
        page.on("pageerror", trouble.append)
        page.on("dialog", trouble.append)
        page.on("console", trouble.append)
        page.on(
            "request",
            lambda request: request.url.startswith(file.as_uri()) or trouble.append(request),
        )
        pages.append(page)
        page.goto(file.as_uri() + fragment)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not trouble


show = pytest.fixture(showing, name="show")
module_show = pytest.fixture(showing, name="module_show", scope="module")
