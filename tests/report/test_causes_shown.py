"""For each cause, the differing text itself is on a terminal of 80 columns, and on the page."""

import io
import re
from functools import cache

import pytest
from rich.console import Console
from scenes import SCENES, asked, inside
from sketches import judged

from plandiff.cases.acceptances import Acceptance
from plandiff.compare.causes import CAUSES
from plandiff.compare.result import Report
from plandiff.report import terminal

FILLER = "Be brief and kind, and promise no date. " * 30
LONG = inside(*(asked(f"{FILLER}Order {n} is late. {FILLER}") for n in ("A17", "B29")))

# What the old side and the modern side must be seen to have.
SHOWN = {
    "tool-name": ("P-sort", '"sort"'),
    "tool-result": ("None", "null"),
    "tool-error": ("An error: no", "Function failed."),
    "tool-limit": ("not sent", "P-a"),
    "tool-argument": ("Order", "(absent)"),
    "tool-thread": ("no error", "no running event loop"),
    "other-provider": ("shop.azure.example", "api.openai.com"),
    "stored-conversation": ("not sent", "stored: True"),
    "repeated-text": ('"la"', '"lala"'),
    "setting-not-found": ("no error", "SettingNotFoundError"),
    "swallowed-error": ('-> "x"', "not run"),
    "input-ignored": ('"x"', '"own"'),
    "caller-overrides-plan": ('"c"', '"plan"'),
    "variable-overrides-plan": ('"x"', '"plan"'),
    "over-expanded": ('"7 72"', '"7 $N2"'),
    "non-text-variable": ("not run", 'v="3"'),
    "unexpanded-variable": ('"$INPUT"', '"i"'),
    "input-shadowed": ('"own"', '"i"'),
    "stale-variable": ('"first"', '"x"'),
    "omitted-as-none": ("None", "(absent)"),
    "default-applied": ("1", "(absent)"),
    "goal-as-input": ('"goal"', '""'),
    "skipped-step": ('""', '"x"'),
    "list-as-text": ('"p"', '"p,q"'),
    "argument-coercion": ('"5"', "5"),
    "function-changed": ('"x"', '"other"'),
    "plugin-load": ("no error", "ValueError: no"),
    "function-missing": ('-> "x"', "not run"),
    "plan-rejected": ("not run", '-> "x"'),
    "input-passed-on": ('"i"', '""'),
    "name-case": ('"7"', '"$n"'),
    "function-case": ('-> "x"', "not run"),
    "input-by-position": ('"i"', "body not reached"),
    "default-required": ("body not reached", '"hi"'),
    "context-write": ('"own"', '"x"'),
    "unknown-step": ("not run", '-> "x"'),
    "arguments-ignored": ("(absent)", '"c"'),
    "sticky-arguments": ('"own"', "(absent)"),
    "late-lookup": ('-> "x"', "not run"),
    "garbled-text": ('"Ã©"', '"é"'),
    "values-as-text": ("(absent)", "0"),
    "caller-replaces-plan": ("(absent)", '"plan"'),
    "flow-differs": ("not run", '-> "y"'),
    "retry-loop": ("ValueError: no", "not run"),
    "consumed-plan": ("not run", '-> "x"'),
    "prompt-changed": ("Order A17 is late", "Order B29 is late"),
    "request-count": ("not asked", '"q"'),
    "test-outcome": ("passed", "failed"),
    "template-escaping": ('"&"', '"&amp;"'),
    "template-argument": ("no error", "automatic encoding"),
    "reply-without-usage": ("ValueError: no", "no error"),
    "model-settings": ("max_tokens: 256", "not sent"),
    "model-destination": ("gateway.example", "api.openai.com"),
    "tool-schema": ("sort", "tidy"),
    "request-changed": ("5", "99"),
    "side-effect": ('"1"', '"2"'),
    "step-cap": ('-> "y"', "not run"),
    "retried-step": ("not run", "ValueError: no"),
    "error-sent-to-model": ('-> "x"', "not run"),
    "parked-step": ('-> "y"', "not run"),
    "resume-refused": ('-> "y"', "not run"),
    "stale-state": ("P-a", "P-b"),
    "driver-failed": ("LookupError: no such shelf", "no error"),
    "sdk-changed": ("no error", "LookupError: no such shelf"),
    "program-output": ("Total: 5", "Total: 7"),
    "program-failed": ("no error", "LookupError: no such shelf"),
    "unstable": ('"x"', '"other"'),
    "unknown": ('"x"', '"other"'),
    "knock-on": ('"x"', '"other"'),
}


@cache
def result_for(cause):
    if cause != "knock-on":
        return judged(*(LONG if cause == "prompt-changed" else SCENES[cause]))
    # One comes to the fore when its cause is accepted, and it is not.
    scene = SCENES["function-changed"]
    records = judged(*scene).differences[0].records()
    return judged(*scene, Acceptance(reason="meant", differences=records))


@pytest.mark.parametrize("cause", sorted(CAUSES))
def test_on_the_terminal(cause):
    console, result = Console(file=io.StringIO(), width=80), result_for(cause)
    terminal.print_run(console, result)
    terminal.print_summary(console, Report(runs=[result]))
    printed = console.file.getvalue()
    assert max(map(len, printed.splitlines())) <= 80
    words, (old, modern) = " ".join(printed.split()), SHOWN[cause]
    if cause == "model-settings":
        assert f"{old} -> {modern}" in words
        return
    was, now = re.search(
        r" (?:old|first) (.*?) (?:modern|again) (.*?) why " + cause, words
    ).groups()
    assert old in was and modern in now


@pytest.fixture(scope="module")
def page(module_show):
    runs = [result_for(cause).model_copy(update={"name": f"<{cause}>"}) for cause in CAUSES]
    return module_show(Report(runs=runs))


@pytest.mark.parametrize("cause", sorted(CAUSES))
def test_on_the_page(page, cause):
    card = page.locator(".run", has=page.locator("summary", has_text=f"<{cause}>"))
    card.evaluate("card => { card.open = true }")
    lead = card.locator(".body dl").first
    lead.wait_for()
    _, was, now, why, *_ = lead.locator("dd").all_inner_texts()
    assert (SHOWN[cause][0] in was, SHOWN[cause][1] in now) == (True, True)
    assert why.startswith(cause) and lead.locator("mark").first.is_visible()
