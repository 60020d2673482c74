"""The manual keeps up with the product."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from labels import commit
from ruamel.yaml import YAML

ROOT = Path(__file__).parents[1]


def test_the_generated_pages_are_current():
    for page, text in runpy.run_path(ROOT / "docs/generate.py")["pages"]():
        assert page.read_text("utf-8") == text, "run `make docs`"


def test_every_page_is_listed_and_every_link_leads_somewhere():
    pages = sorted(ROOT.glob("docs/*.md"))
    readme = ROOT / "README.md"
    assert [page.name for page in pages if f"docs/{page.name}" not in readme.read_text()] == []
    for page in [readme, *pages]:
        for link in re.findall(r"\]\(([\w./-]+\.md)", page.read_text()):
            assert (page.parent / link).is_file(), f"{page.name} links to {link}"


def commands_of(text):
    """Each command in a block, with the output that is printed under it."""
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if language in ("sh", "console"):
            found = re.findall(
                r"^(?:\$ )?((?:\w+=\S+ )?plandiff .*)\n((?:(?!\$|plandiff).*\n)*)", block, re.M
            )
            yield from found
        elif "runs-on" in block:
            steps = [step for job in YAML().load(block)["jobs"].values() for step in job["steps"]]
            lines = [re.sub(r"\$\{\{.*?\}\}", "1", step.get("run", "")) for step in steps]
            yield from (
                ("rm -rf shards; " * ("--shard" in x) + x, "")
                for x in lines
                if re.match("plandiff|cat", x)
            )
        elif "stages" in block:
            scripts = [job["script"] for job in YAML().load(block).values() if "script" in job]
            yield from ((line, "") for script in scripts for line in script)


FIRST_SCREEN, _, REST_OF_README = (ROOT / "README.md").read_text().partition("## Install")
PAGES = {page.stem: page.read_text() for page in sorted(ROOT.glob("docs/*.md"))}
# Each of these has a test of its own.
TUTORIAL, ONE_PLAN = PAGES.pop("tutorial"), PAGES.pop("plans")
PAGES["README"] = REST_OF_README
TERMINAL = {
    "PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"],
    "COLUMNS": "80",
    "GITHUB_ACTIONS": "",
}
PLAN = '<plan><function.Orders-items/><function.Writer-thank tone="warm"/></plan>'


@pytest.mark.slow
@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if any(commands_of(text))])
def test_every_command_runs_as_printed(page, folder, model):
    """In a project with the sample cases, a small app, and the files that the pages name."""
    shutil.copytree(ROOT / "cases", folder.path / "cases")
    for name, text in re.findall(r"`(\S+)`:\n\n```\w+\n(.*?)```", ONE_PLAN, re.DOTALL):
        folder.write(name, text.replace("sys.argv[1]", "sys.argv[-1]"))
    folder.write(
        "shop/orders.py", (ROOT / "cases/plugins/orders.py").read_text().replace("skus", "codes")
    )
    for name in ("plans/skus.xml", "reply.txt"):
        folder.write(name, "<plan><function.Orders-codes/></plan>")
    folder.write(
        "tests/test_app.py", "import unittest\nclass T(unittest.TestCase):\n def test(self): 1"
    )
    model.answer = lambda prompt: "Enjoy it!" if prompt.startswith("Write a warm") else PLAN
    variables = {
        **TERMINAL,
        "GITHUB_STEP_SUMMARY": "step.md",
        "CI_NODE_INDEX": "1",
        "CI_NODE_TOTAL": "1",
        **model.env,
    }
    for command, printed in commands_of(PAGES[page]):
        done = subprocess.run(
            command,
            shell=True,
            cwd=folder.path,
            env=os.environ | variables,
            capture_output=True,
            text=True,
        )
        # 1 is a verdict.
        assert done.returncode in (0, 1) and "Traceback" not in done.stderr, (command, done)
        assert printed.strip() in done.stdout + done.stderr, command


def follow(page, gifts, prefix=""):
    """The exit codes of the page's commands. Each prints the lines under it, among others."""
    who = {
        f"GIT_{role}_{part}": "t" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")
    }
    codes = []
    for command, shown in re.findall(r"^\$ (.*)\n((?:[^$`\n].*\n)*)", page, re.MULTILINE):
        done = subprocess.run(
            f"{prefix}{command} 2>&1",
            shell=True,
            cwd=gifts,
            env=os.environ | TERMINAL | who,
            capture_output=True,
            text=True,
        )
        assert [line for line in shown.split("\n") if line not in done.stdout] == [], done
        codes.append(done.returncode)
    return codes


@pytest.fixture
def gifts(tmp_path):
    return shutil.copytree(ROOT / "examples", tmp_path / "examples") / "gifts"


@pytest.mark.slow
def test_the_first_screen_is_real(gifts):
    commit(gifts)
    assert follow(FIRST_SCREEN, gifts, "python ../pretend.py ") == [0, 0, 0]


@pytest.mark.slow
def test_the_tutorial_ends_in_a_gate_that_passes_and_can_fail(gifts):
    assert follow(TUTORIAL, gifts) == [0, 0, 0, 0, 0, 0, 0, 1]
