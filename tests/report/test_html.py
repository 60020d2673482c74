"""The HTML report, in a real Chromium."""

import pytest
from scenes import BAD, SCENES, A, B
from sketches import call, judged, run_of, trace

from plandiff.cases.acceptances import Acceptance
from plandiff.compare.result import Report
from plandiff.report import wording


def test_hostile_text_stays_text(show, hostile_report):
    page = show(hostile_report)
    for summary in page.locator("details:not([open]) summary").element_handles():
        summary.click()
    page.wait_for_selector(f".body >> nth={len(hostile_report.runs) - 1}")
    text = page.locator("main").text_content()
    assert all(wording.make_visible(run.name) in text for run in hostile_report.runs)
    assert page.locator("main :is(script, img, a:not([href^='#']), b, iframe, style)").count() == 0
    assert (
        page.locator("#totals").text_content().startswith(wording.format_run_totals(hostile_report))
    )


def named(result, name):
    return result.model_copy(update={"name": name})


def suite(*causes):
    return Report(runs=[named(judged(*SCENES[c]), f"run {n}") for n, c in enumerate(causes)])


SEVERAL = ["side-effect", "retry-loop", "swallowed-error", "swallowed-error", "driver-failed"]


def test_the_first_screen_says_what_failed_and_why(show):
    report = suite(*SEVERAL)
    report.runs.append(judged(run_of("a"), trace(A), trace(A)))
    page = show(report, viewport={"width": 1280, "height": 720})
    assert page.locator("h1").inner_text() == "The gate failed: 5 of 6 runs need attention."
    first = page.locator("#causes li").first
    assert (
        "2 swallowed-error" in first.inner_text() and "the old plan went on" in first.inner_text()
    )
    assert page.locator("#causes li").last.bounding_box()["y"] < 700
    assert (
        show(Report(runs=report.runs[-1:])).locator("h1").inner_text().startswith("The gate passed")
    )


def test_a_partly_accepted_run_leads_with_what_is_not(show):
    scene = run_of("a", "b"), trace(A, B), trace(call("a", "meant"), call("b", "news"))
    accepted = Acceptance(reason="known", differences=judged(*scene).differences[0].records())
    text = show(Report(runs=[judged(*scene, accepted)])).locator(".body").inner_text()
    order = ['"news"', "function-changed", "fix", "plandiff explain", "plandiff accept", '"meant"']
    assert sorted(order, key=text.index) == order


def test_the_users_traceback_follows_the_remedy(show):
    text = show(suite("driver-failed")).locator(".body").inner_text()
    assert (
        text.index("mend the old driver")
        < text.index('File "app.py", line 4')
        < text.index("plandiff explain")
    )


def test_files_tables_and_unseen_items_are_shown(show, folder):
    folder.plugin(
        """
        def f(self):
            open("note.txt", "w").write("for both")
            side = semantic_kernel.__file__.count("/old-")
            sqlite3.connect("shop.db").executescript(f"CREATE TABLE sold AS SELECT {side} AS n")
            os.system("true")
        """,
        header="import os, sqlite3, semantic_kernel",
    )
    result = folder.result("plan: <plan><function.P-f/></plan>\nplugins: {P: 'plugin.py:P'}")
    page = show(Report(runs=[result]))
    assert '"for both"' in page.locator("tr.agrees", has_text="file note.txt").inner_text()
    table = page.locator("tr.differs", has_text="table shop.db sold")
    assert (table.locator("mark").all_inner_texts(), "differs" in table.inner_text()) == (
        ["1", "0"],
        True,
    )
    assert "started `true`" in page.locator(".body").inner_text()
    colours = table.locator("mark").evaluate_all(
        "all => all.map(m => getComputedStyle(m).background)"
    )
    assert len(set(colours)) == 1


@pytest.mark.parametrize("loop", [[BAD], [B, BAD]])
def test_a_retry_loop_is_one_row_with_a_count(show, loop):
    page = show(Report(runs=[judged(run_of(flows="om"), trace(*loop * 20, A), trace(A))]))
    (row,) = page.locator("th", has_text="P-bad").all_inner_texts()
    assert "20 times" in row


def test_filters_and_search_live_in_the_url_and_counts_follow_them(show):
    page = show(suite(*SEVERAL))
    page.get_by_role("button", name="2 swallowed-error").click()
    assert page.locator("#verdicts button").all_inner_texts() == ["2 diverged"]
    page.keyboard.press("/")
    page.keyboard.type("case.yaml > RUN 3")
    page.reload()
    assert page.locator("#shown").inner_text() == "1 of 5 runs"
    assert page.locator("#causes button").all_inner_texts()[:2] == [
        "1 swallowed-error",
        "0 side-effect",
    ]
    page.get_by_role("button", name="Clear filters").click()
    assert (page.locator("#shown").inner_text(), page.url.partition("#")[2]) == ("5 of 5 runs", "")


@pytest.mark.long
def test_ten_thousand_runs_each_have_an_explanation_and_a_link(show):
    one = judged(*SCENES["swallowed-error"])
    report = Report(runs=[named(one, f"run #{n} & more") for n in range(10_000)])
    page = show(report)
    assert page.locator("#shown").inner_text() == "10,000 of 10,000 runs; the first 200 are listed"
    assert page.locator(".run").count() == 200
    page.get_by_role("button", name="List 200 more").click()
    page.keyboard.press("Enter")
    assert "swallowed-error: " in page.locator("details:has(summary:focus) .body").inner_text()

    page.locator("#search").fill("#9999")
    page.locator("summary").click()
    link = page.get_by_role("link").evaluate("link => link.href")
    page.goto("about:blank")
    page.goto(link)
    opened = page.locator("details[open]")
    assert "run #9999 & more" in opened.inner_text() and "decide whether" in opened.inner_text()


def test_every_limit_is_stated(show):
    old, modern = (trace(*(call("f", f"{side}{n}") for n in range(300))) for side in "om")
    text = (
        show(Report(runs=[judged(run_of(*"f" * 300), old, modern)])).locator(".body").inner_text()
    )
    assert "past the first 20" in text and "200 of 301 rows" in text


BROKEN_WORDS = """() => {
  const broken = [], nodes = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (nodes.nextNode()) {
    for (const word of nodes.currentNode.data.matchAll(/[A-Za-z]+/g)) {
      const range = new Range();
      range.setStart(nodes.currentNode, word.index);
      range.setEnd(nodes.currentNode, word.index + word[0].length);
      if (range.getClientRects().length > 1) broken.push(word[0]);
    }
  }
  return broken;
}"""


def test_on_a_phone_no_word_is_broken_and_nothing_scrolls_sideways(show, hostile_report):
    long = judged(run_of("a"), trace(call("a", "w" * 150)), trace(call("a", "v" * 150)))
    runs = [*hostile_report.runs, *suite(*SEVERAL).runs, named(long, "n" * 90)]
    page = show(Report(runs=runs, notes=["x" * 90]), viewport={"width": 375, "height": 667})
    page.locator("details").evaluate_all("all => all.forEach(run => run.open = true)")
    page.wait_for_selector(f".body >> nth={len(runs) - 1}")
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert page.evaluate(BROKEN_WORDS) == []


def test_the_keyboard_reaches_a_filter_and_a_run(show):
    page = show(suite(*SEVERAL))
    for key in ["Tab"] * 4 + ["Enter"]:
        page.keyboard.press(key)
    assert page.locator("#shown").inner_text() == "1 of 5 runs"
    for key in ["/", "Tab", "Tab", "Enter"]:
        page.keyboard.press(key)
    assert "no such shelf" in page.locator(".body").inner_text()


def test_light_and_dark_differ(show, hostile_report):
    background = "getComputedStyle(document.body).backgroundColor"
    light, dark = (
        show(hostile_report, color_scheme=s).evaluate(background) for s in ("light", "dark")
    )
    assert (light, dark) == ("rgb(246, 247, 249)", "rgb(18, 21, 26)")
