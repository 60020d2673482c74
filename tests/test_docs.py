"""The manual keeps up with the product: its links lead somewhere, and its commands do as it says.

The `console` blocks of a page are one session, in which `$` starts a command and the lines below
are its output. Each `sh` block and each CI recipe is a session of its own, with no output shown.

In shown output, `...` stands for any text within a line, or on a line of its own for any lines. A
command must exit 1 if its shown output has a failing verdict, and otherwise 0, unless a comment
beside it says `# exits N`.
"""

import glob
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from string import Template
from typing import NamedTuple

import in_process
import pytest
from ruamel.yaml import YAML

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]
TEXT = {page.stem: page.read_text("utf-8") for page in PAGES}

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
NAMED_FILE = re.compile(r"`(\S+)`:\n\n```\w+\n(.*?)```", re.DOTALL)
FAILING_VERDICT = re.compile(r"\d (diverged|unmet)\b")
# Commands that build further environments.
BUILDS = re.compile(r"bisect|envs lock|--(old|modern)-sdk|--target (all|agent)")
# Sessions of over five seconds: the GitHub recipe, whose shell has to start workers of its own, and
# the example in plans.md, which test_one_plan.py follows too.
TAKES_LONG = re.compile(r"GITHUB_STEP_SUMMARY|thank-the-customer")

TERMINAL = {"COLUMNS": "80", "GITHUB_ACTIONS": ""}
SHELL = {
    "PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"],
    **{f"GIT_{role}_{part}": "t" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")},
}
# What the reader's own shell or CI system would have set.
READER = {
    "GITHUB_STEP_SUMMARY": "step.md",
    "CI_NODE_INDEX": "1",
    "CI_NODE_TOTAL": "1",
    "DB_PWD": "made-up-password",
}


class Command(NamedTuple):
    line: str
    shown: str = ""

    @property
    def exit_code(self):
        if stated := re.search(r"# exits (\d+)", self.line):
            return int(stated[1])
        return 1 if FAILING_VERDICT.search(self.shown) else 0

    @property
    def needs_shell(self):
        is_plandiff = re.match(r"(\w+=\S+ )?plandiff ", self.line)
        return not is_plandiff or bool(re.search(r"[|>&;]", self.line.partition("#")[0]))


def console_session(page):
    """Return the commands of all the page's `console` blocks, with the output under each."""
    blocks = [block for language, block in BLOCK.findall(TEXT[page]) if language == "console"]
    return [
        Command(line, shown.strip("\n"))
        for line, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks), re.M)
    ]


def lines_to_run(language, block):
    """Return the command lines of a `sh` block or a CI recipe, without those that install."""
    if language == "sh":
        lines = block.splitlines()
    elif language == "yaml" and "runs-on" in block:
        steps = [step for job in YAML().load(block)["jobs"].values() for step in job["steps"]]
        lines = [re.sub(r"\$\{\{.*?\}\}", "1", step["run"]) for step in steps if "run" in step]
    elif language == "yaml" and "stages" in block:
        jobs = [job for job in YAML().load(block).values() if "script" in job]
        lines = [line for job in jobs for line in job["script"]]
    else:
        lines = []
    return [line for line in lines if not line.startswith(("make ", "pip "))]


def sessions():
    """Yield each session of the manual, but for those on the example apps, which are below."""
    for page, text in TEXT.items():
        found = [[*map(Command, lines_to_run(*block))] for block in BLOCK.findall(text)]
        if page not in ("README", "tutorial", "destinations"):
            found.insert(0, console_session(page))
        for number, commands in enumerate(filter(None, found), 1):
            lines = " ".join(command.line for command in commands)
            is_sweep = BUILDS.search(lines) or TAKES_LONG.search(lines)
            marks = [pytest.mark.sweep] if is_sweep else []
            yield pytest.param(page, commands, id=f"{page}-{number}", marks=marks)


def appears(shown, printed):
    """Say whether the shown lines are among the printed ones, whole and in the same order."""
    pattern = ""
    for line in shown.splitlines():
        if line == "...":
            pattern += r"(?:.*\n)*?"
        else:
            pattern += ".*".join(map(re.escape, line.split("..."))) + r"\n"
    return bool(re.search(f"^{pattern}", printed, re.MULTILINE))


def run_in_shell(line, cwd, variables):
    return subprocess.run(
        line,
        shell=True,
        cwd=cwd,
        env=os.environ | TERMINAL | SHELL | READER | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )


def run_in_process(line, cwd, variables):
    """Expand a line's variables and wildcards as a shell would, and run it on the warm workers."""
    words = shlex.split(Template(line).substitute(READER | variables), comments=True)
    start = words.index("plandiff")
    assigned = dict(word.split("=", 1) for word in words[:start])
    arguments = []
    for word in words[start + 1 :]:
        arguments += sorted(glob.glob(word, root_dir=cwd)) if "*" in word else [word]
    # Only a captured app reads the model's variables.
    for_the_app = variables if arguments[0] == "capture" else {}
    return in_process.run(arguments, cwd, TERMINAL | assigned | for_the_app)


def follow(commands, cwd, variables):
    """Run the commands in order, and check the exit code and the output of each."""
    for command in commands:
        run = run_in_shell if command.needs_shell else run_in_process
        done = run(command.line, cwd, variables)
        # The manual shows a machine that has built its environments already.
        printed = re.sub(r"(?m)^\w+ environment: .*\n", "", done.stdout + (done.stderr or ""))
        transcript = f"$ {command.line}\n{printed}"
        assert done.returncode == command.exit_code, transcript
        assert "Traceback" not in printed, transcript
        assert appears(command.shown, printed), transcript


def write_project(folder, page, commands):
    """Write the sample cases, the app of plans.md, and the other files that the commands name."""
    lines = " ".join(command.line for command in commands)
    # The example in plans.md starts from no cases. The larger samples come only if they are named.
    if "thank-the-customer" not in lines:
        samples = [path.name for path in (ROOT / "cases").iterdir() if path.is_dir()]
        unused = [name for name in samples if name != "plugins" and f"cases/{name}" not in lines]
        shutil.copytree(
            ROOT / "cases", folder.path / "cases", ignore=shutil.ignore_patterns(*unused)
        )
    for name, text in NAMED_FILE.findall(TEXT["plans"] + TEXT[page]):
        folder.write(name, text)
    orders = (ROOT / "cases/plugins/orders.py").read_text("utf-8")
    folder.write("shop/orders.py", orders.replace("skus", "codes"))
    for name in ("plans/skus.xml", "reply.txt"):
        folder.write(name, "<plan><function.Orders-codes/></plan>")
    folder.write(
        "tests/test_app.py", "import unittest\nclass T(unittest.TestCase):\n def test(self): 1"
    )


def answer(prompt):
    """Reply as the manual expects a real model to, with a text or a tool call."""
    if prompt.startswith("Write a warm"):
        return "Enjoy it!"
    if prompt.startswith("Tell the customer"):
        return "Your refund is on its way."
    if "Goal: label input" not in prompt:
        return '<plan><function.Orders-items/><function.Writer-thank tone="warm"/></plan>'
    if "id:ABC" in prompt:
        return "id:ABC"
    if "ABC" in prompt:
        return "Text-tag", {"input": "ABC", "prefix": "id:"}
    return "Text-upper", {"input": "abc"}


def prose_of(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors_of(page):
    """Return the anchors that GitHub gives to the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_generated_pages_are_current():
    for page, text in runpy.run_path(ROOT / "docs/generate.py")["pages"]():
        assert page.read_text("utf-8") == text, "run `make docs`"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in TEXT["README"]] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = []
    for link in re.findall(r"\]\((?!https://)([^)]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        file = page.parent / path if path else page
        if not file.exists() or (anchor and anchors_of(file).count(anchor) != 1):
            broken.append(link)
    assert broken == []


def test_every_make_target_exists():
    manual = "".join(TEXT.values())
    blocks = "".join(block for language, block in BLOCK.findall(manual) if language == "sh")
    named = re.findall(r"`make ([a-z-]+)", manual) + re.findall(r"^make (\S+)", blocks, re.M)
    defined = re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text("utf-8"), re.MULTILINE)
    assert set(named) - set(defined) == set()


@pytest.mark.parametrize(("page", "commands"), list(sessions()))
def test_the_commands_do_what_the_page_shows(page, commands, folder, model):
    write_project(folder, page, commands)
    model.answer = answer
    follow(commands, folder.path, model.env)


@pytest.mark.slow
def test_the_tutorial_ends_in_a_gate_that_passes_and_can_fail(tmp_path):
    commands = console_session("tutorial")
    assert [command.exit_code for command in commands[-3:]] == [0, 0, 1]
    follow(commands, shutil.copytree(ROOT / "examples", tmp_path / "examples") / "gifts", {})


@pytest.mark.long
def test_the_example_agent_goes_to_agent_framework(tmp_path):
    examples = shutil.copytree(ROOT / "examples", tmp_path / "examples")
    follow(console_session("destinations"), examples / "concierge", {})


def test_the_readme_shows_an_excerpt_of_the_tutorial():
    """The tutorial's test then vouches for the README's example too."""
    example = console_session("README")
    assert [command.line.split()[1] for command in example] == ["capture", "port", "run"]
    tutorial = iter(console_session("tutorial"))
    for command in example:
        original = next(step for step in tutorial if step.line.endswith(command.line))
        assert appears(command.shown, original.shown + "\n"), command.line
