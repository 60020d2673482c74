"""Capture replays what it has written, and says why if that differs."""

import pytest
from labels import LABELS, commit, edit

HEAD = "import asyncio, os, labels\nprint(asyncio.run(labels.explicit('a')))\n"


@pytest.fixture
def capture(folder):
    def said(source=None, *options, **env):
        if source is not None:
            folder.write("main.py", HEAD + source)
        command = "capture", "--program", *options, "--", "main.py"
        folder.done = folder.plandiff(*command, env={"OPENAI_API_KEY": "made-up-key"} | env)
        return " ".join(folder.done.stderr.split())

    folder.write("labels.py", LABELS)
    folder.write("plandiff.toml", "")
    return said


def test_it_names_the_exception_and_the_variable_that_became_a_placeholder(folder, capture):
    source = "os.environ['OTHER_TOKEN']\nfloat(os.environ['RATE'])"
    said = capture(source, RATE="1e-3", OTHER_TOKEN="hush-hush")
    assert "will not pass" in said and "the program ended with ValueError" in said
    assert 'main.py", line 4' in said and "RATE became a placeholder" in said
    assert "OTHER_TOKEN became" not in said and folder.done.returncode == 0


@pytest.mark.long
def test_it_names_the_file_that_the_capture_left_behind(capture):
    source = "print(os.path.exists('cache.txt'))\nopen('cache.txt', 'w').close()"
    said = capture(source)
    assert "the capture wrote cache.txt" in said and "expected the result" in said
    assert "warning" not in capture("print(os.getpid())", "--no-check")


def test_it_warns_of_a_step_that_failed(folder, capture):
    edit(folder.path / "labels.py", "return input.upper()", "raise ValueError('no stock')")
    said = capture("")
    assert "warning: Text-upper failed, and the case will expect that: ValueError: no stock" in said
    assert "will not pass" not in said


def test_after_a_port_it_captures_the_commit(folder, capture):
    folder.write("main.py", HEAD + "print(open('data.txt').read(), os.getcwd())")
    folder.write("plandiff.toml", f'[old]\nref = "{commit(folder.path)}"')
    folder.write("data.txt", "untracked")
    edit(folder.path / "labels.py", "id:", "no:")
    said = capture()
    assert "a copy of the commit" in said and "warning" not in said
    (result,) = folder.check("cases")
    assert (result.old.result, result.problems) == ("id:A\nuntracked <scratch>\n", [])
    assert result.modern.result.startswith("no:A")
