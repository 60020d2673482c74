"""The manual keeps up with the product."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

ROOT = Path(__file__).parents[1]


def test_the_table_of_causes_is_current():
    written = runpy.run_path(ROOT / "docs/causes.py")["page"]()
    assert (ROOT / "docs/causes.md").read_text("utf-8") == written, "run `make docs`"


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


# The tutorial has a test of its own.
PAGES = [ROOT / "README.md", *(p for p in sorted(ROOT.glob("docs/*.md")) if p.stem != "tutorial")]
PLAN = '<plan><function.Orders-items/><function.Writer-thank tone="warm"/></plan>'


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [p for p in PAGES if any(commands_of(p.read_text()))], ids=lambda p: p.stem
)
def test_every_command_runs_as_printed(page, folder, model):
    """In a project with the sample cases, the tutorial's app, and the files that the pages name."""
    shutil.copytree(ROOT / "cases", folder.path / "cases")
    tutorial = (ROOT / "docs/tutorial.md").read_text()
    for name, text in re.findall(r"`(\S+)`:\n\n```\w+\n(.*?)```", tutorial, re.DOTALL):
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
        "PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"],
        "COLUMNS": "80",
        "GITHUB_ACTIONS": "",
        "GITHUB_STEP_SUMMARY": "step.md",
        "CI_NODE_INDEX": "1",
        "CI_NODE_TOTAL": "1",
        **model.env,
    }
    for command, printed in commands_of(page.read_text()):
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
