"""What GitHub's runner would make of plandiff's output."""

import re
from pathlib import Path
from urllib.parse import unquote

from hypothesis import given
from hypothesis import strategies as st

from plandiff.cli.console import escape_workflow_commands
from plandiff.report import annotations
from plandiff.report.view import RunView, plain_lines
from plandiff.report.wording import shorten

ACTIONS = {"GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": "."}


def commands(log):
    """The lines that a runner would obey."""
    lines = re.split("[\r\n]", log)
    return [line for line in lines if line.lstrip().startswith("::") or "##[" in line]


def parse(command):
    _, head, message = command.split("::", 2)
    level, _, listed = head.partition(" ")
    pairs = (pair.split("=", 1) for pair in listed.split(","))
    return level, {key: unquote(value) for key, value in pairs}, unquote(message)


def test_each_failing_run_is_marked_on_its_line(hostile_report):
    failing = [hostile_report.runs[n] for n in (5, 2, 3, 4)]
    assert list(map(parse, annotations.render(hostile_report, Path()))) == [
        (
            "error",
            {
                "file": run.case,
                "line": str(run.line),
                "title": shorten(f"{run.verdict}: {run.name}", 200),
            },
            "\n".join(plain_lines(RunView(run).brief_rows())),
        )
        for run in failing
    ]


def test_the_file_is_named_from_the_repositorys_root(hostile_report, tmp_path, monkeypatch):
    (tmp_path / "service").mkdir()
    monkeypatch.chdir(tmp_path / "service")
    _, properties, _ = parse(next(annotations.render(hostile_report, tmp_path)))
    assert properties["file"] == f"service/{hostile_report.runs[0].case}"


def test_model_settings_are_listed_once(settings_report):
    assert "".join(annotations.render(settings_report, Path())).count("top_p") == 1


@given(st.lists(st.sampled_from([*":#[ \t\r\n\xa0x", "::", "##["])).map("".join))
def test_no_text_is_left_a_command(text):
    assert commands(escape_workflow_commands(text)) == []
    assert escape_workflow_commands(text).replace("\\", "") == text


def test_the_annotations_are_the_only_commands_in_the_log(folder, hostile_file):
    done = folder.plandiff("report", hostile_file, env=ACTIONS | {"COLUMNS": "30"})
    assert [parse(command)[0] for command in commands(done.stdout)] == ["error"] * 4
    assert "\\::error::start" in done.stdout and "##[" not in done.stdout
    assert (done.returncode, done.stderr) == (3, "")


def test_complaints_hold_no_commands(folder):
    for arguments in (["report", "a\n::error::##[b"], ["--##[error]"]):
        done = folder.plandiff(*arguments, env=ACTIONS)
        assert (done.returncode, commands(done.stderr)) == (2, [])
        assert "##\\[" in done.stderr
