"""The old side's code from a commit."""

import pytest
from labels import LABELS, PLAN, commit, edit, git

from plandiff.errors import UsageError

MAIN = 'import asyncio, labels\nprint(open("local.txt").read(), asyncio.run(labels.planned("a")))'


@pytest.fixture
def app(folder):
    folder.write("labels.py", LABELS)
    folder.write("main.py", MAIN)
    folder.write(".gitignore", "local.txt")
    folder.write(".gitattributes", "labels.py export-ignore")
    folder.write("local.txt", "mine")
    folder.commit = commit(folder.path)
    folder.write("plandiff.toml", f'[old]\nref = "{folder.commit[:9]}"')
    return folder


def test_an_app_is_ported_in_place_and_the_repository_is_left_alone(app):
    edit(app.path / "main.py", "planned", "explicit")
    git(app.path, "add", "main.py")
    app.write("case.yaml", f"program: main.py\nplan: '{PLAN}'")
    before = {file: file.read_bytes() for file in app.path.rglob("*") if file.is_file()}
    result = app.result()
    assert (result.verdict, result.old.result) == ("same", "mine id:A\n")
    assert (result.old.commit, result.modern.commit) == (app.commit, None)
    assert before == {file: file.read_bytes() for file in app.path.rglob("*") if file.is_file()}
    edit(app.path / "labels.py", "input.upper()", "input")
    assert app.result().causes() == ["function-changed"]


@pytest.mark.parametrize("plugin", ["labels.py:Text", "labels:Text"])
def test_a_plans_plugins_come_from_the_commit_too(app, plugin):
    app.write("look.py", "def state(): return 1")
    case = f"plan: '{PLAN}'\ngoal: a\nplugins: {{Text: '{plugin}'}}\nobserve: look.py:state"
    assert app.result(case).verdict == "same"
    edit(app.path / "labels.py", "input.upper()", "input")
    assert (app.result().old.result, app.result().modern.result) == ("id:A", "id:a")


def test_code_that_is_reached_in_the_working_tree_is_no_baseline(app):
    reaching = f"import sys\nsys.path.insert(0, {str(app.path)!r})\n"
    app.write("main.py", reaching + MAIN.replace("planned", "explicit"))
    app.write("plandiff.toml", f'[old]\nref = "{commit(app.path)}"')
    result = app.result("program: main.py")
    assert result.verdict == "error" and "imported from the working tree" in result.problems[0]


def test_what_the_commit_lacks_is_named(app):
    app.write("new.py", "")
    with pytest.raises(UsageError, match=r"no file \S*new.py in the commit"):
        app.result("program: new.py")


@pytest.mark.slow
def test_a_shallow_clone_is_told_what_to_fetch(app, tmp_path_factory):
    app.write("case.yaml", "program: main.py")
    commit(app.path)
    clone = tmp_path_factory.mktemp("clone")
    git(clone, "clone", "-q", "--depth=1", app.path.as_uri(), ".")
    done = app.plandiff("run", clone / "case.yaml", "--old-ref", app.commit)
    assert done.returncode == 2
    assert f"git fetch --depth=1 origin {app.commit}" in " ".join(done.stderr.split())
