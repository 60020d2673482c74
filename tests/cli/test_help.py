"""What `plandiff --help` tells someone who has just installed it."""

import re
import subprocess
import sys

import in_process
import pytest
import typer.main

from plandiff.cli import app

COMMANDS = list(typer.main.get_command(app).commands)


@pytest.fixture
def help_of(tmp_path):
    def run(*command):
        done = in_process.run([*command, "--help"], tmp_path, {"COLUMNS": "80"})
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run


def commands_by_heading(text):
    sections = re.findall(r"^(\S.*):\n((?:  .*\n)+)", text, re.MULTILINE)
    return {
        heading: re.findall(r"^  (\w+)  ", rows, re.MULTILINE)
        for heading, rows in sections
        if heading != "Options"
    }


def test_the_help_opens_with_the_three_commands_for_a_whole_app(help_of):
    opening = help_of().partition("Options:")[0]
    assert re.findall(r"^ +plandiff (\w+)", opening, re.MULTILINE) == ["capture", "port", "run"]
    assert (
        "Exit codes: 0 passed, 1 diverged or unmet, 2 a mistake in the input, 3 nothing compared."
        in " ".join(opening.split())
    )


def test_every_command_is_listed_once_under_a_heading(help_of):
    listed = commands_by_heading(help_of())
    assert list(listed.items()) == [
        ("Move an app to the modern SDK", ["capture", "port", "run"]),
        ("Read a result", ["explain", "accept", "report"]),
        ("Search further", ["probe", "bisect"]),
        ("Work with single plans", ["init", "check", "migrate"]),
        ("Set up", ["schema", "envs"]),
    ]
    assert sorted(name for names in listed.values() for name in names) == sorted(COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_help_stops_where_its_notes_for_developers_begin(help_of, name):
    for_users = typer.main.get_command(app).commands[name].help.partition("\f")[0]
    description = help_of(name).partition("\n\n")[2]
    assert re.split(r"^(?:Arguments|Options):", description, flags=re.M)[0].split() == (
        for_users.split()
    )


def test_the_help_is_plain_text_and_does_not_import_rich():
    command = [sys.executable, "-X", "importtime", "-m", "plandiff", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = re.findall(r"\| +(\w+)", done.stderr)
    assert "typer" in imported and "rich" not in imported
    assert all(line.isascii() and line.isprintable() for line in done.stdout.split("\n"))
