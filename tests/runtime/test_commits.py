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


def looking(app, source, more=""):
    """Commit a program that makes a call and then runs `source`, and return its case."""
    head = "import asyncio, labels, os, pathlib\nasyncio.run(labels.explicit('a'))\n"
    app.write("main.py", head + source)
    app.write("plandiff.toml", f'[old]\nref = "{commit(app.path)}"')
    return f"program: main.py\n{more}"


def test_both_sides_start_from_the_same_files(app):
    app.write(".config/app.ini", "polite")
    files = "sorted(p.as_posix() for p in pathlib.Path().rglob('*') if p.suffix != '.py')"
    case = looking(app, f"print(*{files}, os.path.getmtime('.config/app.ini'))")
    for name in ("data/rows.csv", "data/new.py", ".mypy_cache/CACHEDIR.TAG", ".env2/pyvenv.cfg"):
        app.write(name, "")
    (app.path / "out/empty").mkdir(parents=True)
    result = app.result(case)
    assert result.verdict == "same"
    assert result.old.result.split()[:-1] == [
        *(".config", ".config/app.ini", ".gitattributes", ".gitignore", "data", "data/rows.csv"),
        *("local.txt", "out", "out/empty", "plandiff.toml"),
    ]


def test_a_change_in_a_hidden_folder_is_seen(app):
    app.write(".config/app.ini", "polite")
    case = looking(app, "print(open('.config/app.ini').read())")
    app.write(".config/app.ini", "curt")
    assert (app.result(case).lead_difference().old, app.result().lead_difference().modern) == (
        "polite\n",
        "curt\n",
    )


@pytest.mark.parametrize("way", ["path", "link", "files"])
def test_todays_version_of_a_changed_file_is_no_baseline(app, way):
    tone = app.write("tone.txt", "polite")
    (app.path / "linked.txt").symlink_to(tone)
    name = {"path": str(tone), "link": "linked.txt", "files": "given.txt"}[way]
    case = looking(app, f"print(open({name!r}).read())", "files: {given.txt: tone.txt}")
    assert app.result(case).verdict == "same"
    tone.write_text("curt")
    result = app.result()
    assert result.verdict == "error" and "read today's tone.txt" in result.problems[0]


def test_a_changed_file_that_is_not_read_is_no_error(app):
    app.write("tone.txt", "polite")
    case = looking(app, "", "files: {given.txt: tone.txt}")
    app.write("tone.txt", "curt")
    assert app.result(case).verdict == "same"


@pytest.mark.parametrize("program", ["main.py", "-m main", "-m flask"])
def test_a_commit_that_does_not_hold_the_project_is_refused(app, program):
    app.write(".gitignore", "shop")
    app.write("shop/main.py", MAIN)
    app.write("shop/plandiff.toml", f'[old]\nref = "{commit(app.path)}"')
    done = app.plandiff("run", app.write("shop/case.yaml", f"program: {program}"))
    assert done.returncode == 2 and "the commit" in done.stderr


def test_a_shallow_clone_is_told_what_to_fetch(app, tmp_path_factory):
    app.write("case.yaml", "program: main.py")
    commit(app.path)
    clone = tmp_path_factory.mktemp("clone")
    git(clone, "clone", "-q", "--depth=1", app.path.as_uri(), ".")
    done = app.plandiff("run", clone / "case.yaml", "--old-ref", app.commit)
    assert done.returncode == 2
    assert f"git fetch --depth=1 origin {app.commit}" in " ".join(done.stderr.split())
