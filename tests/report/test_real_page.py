"""The page of one real suite's report, in a real Chromium."""

import json
import textwrap

import in_process
import pytest
from labels import LABELS, commit, edit

from plandiff.report.formats import json_report

MAIN = """
    import asyncio, os, sys
    from semantic_kernel.connectors.ai import PromptExecutionSettings
    from semantic_kernel.functions import KernelArguments
    from labels import build, explicit

    FILLER = "Be brief and kind, and promise no date. " * 20
    SETTINGS = {"max_tokens": 256}

    def ask(text, **settings):
        arguments = KernelArguments(PromptExecutionSettings("chat", **settings))
        prompt = build().add_function("P", function_name="f", prompt=text)
        return asyncio.run(prompt.invoke(build(), arguments))

    if sys.argv[1] == "setting":
        ask("Hi", **SETTINGS)
    elif sys.argv[1] == "prompt":
        print(ask(f"{FILLER}Zanzibar. {FILLER}Order A17 is late. {FILLER}"))
    elif sys.argv[1] == "refund":
        print("refunded")
    else:
        print(asyncio.run(explicit("a")), sys.argv[2:] and os.environ["PLANDIFF_RUN_KEY"][-2:])
"""
RUNS = [
    {"name": "setting", "args": ["setting"]},
    {"name": "prompt", "args": ["prompt"]},
    {"name": "meant", "args": ["setting"]},
    {"name": "unmet", "args": ["label"], "expect": {"steps": 7}},
    {"name": "noisy", "args": ["label", "key"], "compare": {"mask": r"\d+"}},
]
PLAIN_RUNS = 200
PLAN = "plan: <plan><function.Text-upper/></plan>\ngoal: a\n"


@pytest.fixture(scope="module")
def report(pool, tmp_path_factory):
    home = tmp_path_factory.mktemp("shop")
    plain = [{"name": f"plain {n}"} for n in range(PLAIN_RUNS)]
    files = {
        "labels.py": textwrap.dedent(LABELS),
        "main.py": textwrap.dedent(MAIN).lstrip(),
        "app.yaml": json.dumps({"program": "main.py", "runs": RUNS}),
        "broken.py": "raise ValueError('no shelf')",
        "error.yaml": PLAN + "plugins: {Text: 'broken.py:Text'}",
        "plain.yaml": PLAN + f"plugins: {{Text: 'labels.py:Text'}}\nruns: {json.dumps(plain)}",
    }
    for name, text in files.items():
        (home / name).write_text(text)
    (home / "plandiff.toml").write_text(f'[old]\nref = "{commit(home)}"')
    for old, new in (("256", "64"), ("A17", "B29"), ('"refunded"', "1 / 0")):
        edit(home / "main.py", old, new)
    accept = ["accept", "app.yaml", "--run=meant", "--reason=Short replies are cheaper."]
    assert in_process.run(accept, home, {}).returncode == 0
    assert in_process.run(["run", ".", "--json=report.json"], home, {}).returncode == 3
    return json_report.read(home / "report.json")


@pytest.fixture
def page(show, report):
    return show(report)


def opened(page, title):
    card = page.locator(".run", has=page.locator("summary", has_text=title))
    if card.get_attribute("open") is None:
        card.locator("summary").first.click()
    card.locator(".body").wait_for()
    return card


def test_a_changed_setting_shows_its_values_its_line_and_its_hunk(page):
    card = opened(page, "> setting")
    assert {"256", "64"} <= set(card.locator("mark").all_inner_texts())
    assert "main.py:12" in card.locator("dd", has_text="requested at").inner_text()
    assert 'SETTINGS = {"max_tokens": 64}' in card.locator(".added").inner_text()
    assert 'SETTINGS = {"max_tokens": 256}' in card.locator(".removed").inner_text()


def test_a_long_prompt_shows_its_change_and_can_be_unfolded(page):
    old = opened(page, "> prompt").locator("dd.code").first
    assert old.locator("mark").all_inner_texts() == ["A17"] and "Zanzibar" not in old.inner_text()
    old.get_by_role("button").first.click()
    assert "Zanzibar" in old.inner_text()


def test_a_search_finds_folded_words_in_any_order_and_shows_them(page):
    page.locator("#search").fill("LATE  zanzibar")
    assert page.locator("#shown").inner_text().startswith("1 of ")
    assert "Zanzibar" in opened(page, "> prompt").locator("table").inner_text()


def test_knock_ons_can_be_opened(page):
    knock_ons = opened(page, "> prompt").locator(".knock-ons")
    assert knock_ons.inner_text() == "2 more differences follow from the above"
    knock_ons.locator("summary").click()
    assert "reply-" in knock_ons.inner_text()


def test_what_was_not_compared_or_is_let_off_does_not_agree(page):
    error = opened(page, "error.yaml")
    assert "no shelf" in error.inner_text() and error.locator("tr.agrees").count() == 0
    assert "not compared: the run broke down" in error.locator("tr.neutral").inner_text()
    let_off = opened(page, "> noisy").locator("tr.neutral small")
    assert r"mask: \d+" in let_off.inner_text()
    colour = "sign => getComputedStyle(sign).color"
    assert let_off.evaluate(colour) != page.locator("tr.agrees small").first.evaluate(colour)


def test_an_unmet_run_says_what_was_expected_and_an_accepted_one_why_while_closed(page):
    assert "expected steps 7" in opened(page, "> unmet").inner_text()
    assert "Short replies are cheaper." in page.locator(".run.accepted:not([open])").inner_text()


def test_unseen_lines_are_on_the_first_screen(page):
    coverage = page.locator("#coverage")
    assert "changed lines: 2 of 3 ran" in coverage.inner_text()
    assert "main.py:19: changed, and no run reached it" in coverage.inner_text()
    assert coverage.bounding_box()["y"] < 600


def test_the_address_follows_a_run_beyond_the_first_200(page):
    assert (page.locator(".run").count(), "#" in page.url) == (200, False)
    page.get_by_role("button", name="List 6 more").click()
    opened(page, "> plain 199")
    page.reload()
    assert "> plain 199" in page.locator(".run[open]").inner_text()
    page.locator(".run[open] > summary").click()
    assert "run=" not in page.url


def test_on_a_phone_commands_wrap(show, report):
    page = show(report, viewport={"width": 375, "height": 667})
    commands = opened(page, "> setting").locator(".command")
    assert (
        commands.evaluate_all("all => all.map(c => c.scrollWidth <= c.clientWidth)") == [True] * 2
    )


def test_the_page_speaks_plainly(page):
    text = opened(page, "> setting").inner_text() + opened(page, "> plain 0").inner_text()
    assert "prompts the model: [user]" in text and "the plan counts 1 step as done" in text
    assert "cursor" not in text and "flow" not in text
