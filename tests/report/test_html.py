"""The HTML report, in a real Chromium."""

import pytest
from browser import launch
from playwright.sync_api import sync_playwright

from plandiff.compare.result import Report
from plandiff.report import wording
from plandiff.report.formats import html_report

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture
def show(browser, tmp_path):
    trouble = []

    def open_page(report, **options):
        file = tmp_path / "report.html"
        file.write_text("".join(html_report.render(report)), encoding="utf-8")
        page = browser.new_page(**options)
        page.on("pageerror", trouble.append)
        page.on("dialog", trouble.append)
        page.on("console", trouble.append)
        page.on("request", lambda request: request.url == file.as_uri() or trouble.append(request))
        page.goto(file.as_uri())
        return page

    yield open_page
    assert not trouble


def test_hostile_text_stays_text(show, hostile_report):
    page = show(hostile_report)
    for summary in page.locator("details:not([open]) summary").element_handles():
        summary.click()
    page.wait_for_selector(f".body >> nth={len(hostile_report.runs) - 1}")
    text = page.locator("main").text_content()
    assert all(wording.visible(run.name) in text for run in hostile_report.runs)
    assert page.locator("main :is(script, img, a, b, iframe, style)").count() == 0
    assert page.locator("#totals").text_content() == wording.totals(hostile_report)


def test_the_first_difference_is_marked_and_diffed_inline(show, folder):
    folder.plugin("def split(self, input: str) -> list[str]:\n    return input.split()")
    result = folder.result("""
        plan: <plan><function.P-split/><function.P-split/></plan>
        plugins: {P: "plugin.py:P"}
        arguments: {input: red green}
    """)
    page = show(Report(runs=[result]))
    assert page.locator("tr.first th").text_content() == "2 P-splitfirst difference"
    assert page.locator("tr.first ins").first.text_content() == ",green"


def test_a_thousand_runs_can_be_searched_and_filtered_by_keyboard(show, hostile_report):
    runs = (hostile_report.runs * 1000)[:1000]
    runs = [run.model_copy(update={"name": f"run #{n:04}"}) for n, run in enumerate(runs)]
    page = show(Report(runs=runs))
    assert page.locator(".body").count() <= 5

    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    errors = sum(run.verdict == "error" for run in runs)
    assert page.locator("details:not([hidden])").count() == errors > 0
    page.keyboard.press("Enter")

    page.keyboard.press("/")
    page.keyboard.type("#0999")
    assert page.locator("#shown").text_content() == "Showing 1 of 1000"
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.wait_for_selector("details:not([hidden]) table")


def test_light_and_dark_differ(show, hostile_report):
    background = "getComputedStyle(document.body).backgroundColor"
    light, dark = (
        show(hostile_report, color_scheme=s).evaluate(background) for s in ("light", "dark")
    )
    assert (light, dark) == ("rgb(246, 247, 249)", "rgb(18, 21, 26)")
