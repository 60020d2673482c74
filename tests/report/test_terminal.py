"""The command as a citizen of the shell."""

import io
import os
import re
import subprocess

import pytest
from rich.console import Console
from typer.testing import CliRunner

from plandiff import __version__
from plandiff.cli import app
from plandiff.report import terminal, wording
from plandiff.trace import Trace


def printed(report, **options):
    console = Console(file=io.StringIO(), **options)
    for run in report.runs:
        terminal.log_run(console, run)
    terminal.print_summary(console, report)
    return console.file.getvalue()


def test_a_side_that_never_started_has_no_reason_to_trail_off():
    assert wording.format_outcome(Trace(status="crashed", loaded=False)) == "did not load"


def test_users_text_stays_text(hostile_report):
    text = printed(hostile_report, force_terminal=False)
    assert text.replace("\n", "").isprintable()
    assert all(run.name in text for run in hostile_report.runs)


def test_model_settings_are_listed_once(settings_report):
    assert printed(settings_report).count("top_p") == 1


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_no_color(folder, hostile_file, no_color, coloured):
    env = {"FORCE_COLOR": "1", "TERM": "xterm", "NO_COLOR": no_color}
    text = folder.plandiff("report", hostile_file, env=env).stdout
    assert "DIVERGED" in text
    assert bool(re.search(r"\x1b\[[\d;]*3\dm", text)) == coloured


def test_version():
    assert CliRunner().invoke(app, ["--version"]).output == f"plandiff {__version__}\n"


@pytest.mark.parametrize(
    ("typed", "offered"), [("plandiff rep", "report"), ("plandiff run --ju", "--junit")]
)
def test_completion(folder, typed, offered):
    env = {"COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    done = folder.plandiff(env=env | {"_PLANDIFF_COMPLETE": "complete_bash"})
    assert done.stdout.split() == [offered]


@pytest.mark.parametrize("arguments", [["report", "saved.json"], ["--help"]])
def test_a_closed_pipe_ends_the_command_quietly(folder, hostile_file, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        done = subprocess.run(
            folder.command(*arguments), cwd=folder.path, stdout=pipe, stderr=subprocess.PIPE
        )
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize(
    ("redirection", "code", "complaint"),
    [
        (">&-", 3, ""),
        (">/dev/full", 2, "error: cannot write the output: No space left on device\n"),
    ],
)
def test_output_with_nowhere_to_go(folder, hostile_file, redirection, code, complaint):
    command = ["sh", "-c", f'"$@" {redirection}', "sh", *folder.command("report", hostile_file)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (code, complaint)
