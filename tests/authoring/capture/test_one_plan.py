"""docs/plans.md, with its own files and commands: from an old plan to a passing gate."""

import re
import shlex
from pathlib import Path

PAGE = (Path(__file__).parents[3] / "docs" / "plans.md").read_text(encoding="utf-8")
PLAN = '<plan><function.Orders-items/><function.Writer-thank tone="warm"/></plan>'


def test_an_old_app_becomes_a_passing_gate(folder, model):
    for name, text in re.findall(r"`(\S+)`:\n\n```\w+\n(.*?)```", PAGE, re.DOTALL):
        folder.write(name, text)
    model.answer = lambda prompt: "Enjoy it!" if prompt.startswith("Write a warm") else PLAN
    commands = [shlex.split(line) for line in re.findall(r"^\$ plandiff (.*)", PAGE, re.M)]
    assert [command[0] for command in commands] == ["capture", "run", "migrate", "accept", "run"]
    capture, first_run, migrate, accept, last_run = commands

    captured = folder.plandiff(*capture, env=model.env)
    assert (captured.returncode, captured.stdout) == (0, "Enjoy it!\n"), captured.stderr
    case = folder.path / "cases" / "thank-the-customer.yaml"
    assert case.read_text() in PAGE
    assert case.with_suffix(".replies.json").read_text().count('"kind"') == 1
    model.shutdown()

    before = folder.plandiff(*first_run)
    assert before.returncode == 1 and "list-as-text" in before.stdout, before.stdout

    migrated = folder.plandiff(*migrate)
    (line,) = re.findall(r"flow: \S+", migrated.stdout)
    assert line in PAGE
    case.write_text(f"{case.read_text()}{line}\n")

    accepted = folder.plandiff(*accept)
    assert accepted.returncode == 0, accepted.stdout + accepted.stderr
    causes = re.findall(r'"cause": "(.*?)"', case.with_suffix(".accepted.json").read_text())
    assert set(causes) == {"model-settings"}

    after = folder.plandiff(*last_run)
    assert after.returncode == 0 and "1 accepted" in after.stdout, after.stdout
