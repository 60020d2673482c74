import subprocess
import sys
from pathlib import Path

import pytest

from plandiff.cases.project import Project, SideSettings
from plandiff.cases.settings import load_project
from plandiff.errors import MistakesError


def test_the_nearest_settings_hold_and_paths_are_theirs(folder):
    folder.write("src/app.py")
    folder.write("needs.txt")
    folder.write("cases/pyproject.toml", "[project]\ndependencies = ['plandiff']")
    folder.write(
        "pyproject.toml",
        "[tool.plandiff]\npythonpath = ['src']\npreload = ['pandas']\nflow = 'src/app.py:run'\n"
        "arguments = {a = 1.10, b = '3', c = true}\n"
        "[tool.plandiff.old]\nsdk = 1.10\nrequirements = 'needs.txt'\n"
        "[tool.plandiff.modern]\nrequirements = ['pandas>=2']",
    )
    (run,) = folder.runs("", name="cases/case.yaml")
    assert run.modern.flow.location == str(folder.path / "src/app.py")
    assert run.arguments == {"a": 1.1, "b": "3", "c": True}
    assert load_project(Path("cases")) == Project(
        folder.path / "pyproject.toml",
        (folder.path / "src",),
        ("pandas",),
        SideSettings("1.10", requirements_file=folder.path / "needs.txt"),
        SideSettings(requirements=("pandas>=2",)),
    )


@pytest.mark.parametrize("written", ["env", "env/bin/python"])
def test_an_interpreter_stays_inside_its_venv(folder, written):
    Path("env/bin").mkdir(parents=True)
    Path("env/bin/python").symlink_to(sys.executable)
    folder.write("plandiff.toml", f"old.interpreter = '{written}'")
    assert load_project(Path()).old.interpreter == folder.path / "env/bin/python"


@pytest.mark.parametrize("name", ["latest", "agent-framework"])
def test_a_release_may_be_named_as_on_the_command_line(folder, name):
    folder.write("plandiff.toml", f"modern.sdk = '{name}'")
    assert load_project(folder.path).modern.sdk == name


@pytest.mark.parametrize(
    ("text", "line", "key", "words"),
    [
        ("\n[old]\nskd = '1.0'", 3, "old.skd", "'sdk'?"),
        ("[old]\nsdk = '>=1'", 2, "old.sdk", "not a version"),
        ("[old]\nsdk = '1.0'\ninterpreter = 'env'", 1, "old", "used as it is"),
        ("seed = 1\ntimeout = true", 2, "timeout", "a number"),
        ("pythonpath = ['gone']", 1, "pythonpath[1]", "no file or folder"),
        ("[[faults]]\nstep = 1\nraise = 'OSError'\n[[faults]]\nstep = 1", 4, "faults[2]", "raise"),
        ("seed = 1\ngoal = a b\n", 2, "", "not valid TOML"),
        pytest.param("goal = " + "[" * 5000, 1, "", "limit on nesting", id="deep"),
    ],
)
def test_a_mistake_in_the_settings(folder, text, line, key, words):
    folder.write("plandiff.toml", text)
    with pytest.raises(MistakesError) as caught:
        load_project(Path())
    (mistake,) = caught.value.mistakes
    assert (mistake.file, mistake.line, mistake.key) == (Path("plandiff.toml"), line, key)
    assert words in str(mistake)


def test_without_settings_the_schema_is_not_imported(folder):
    code = (
        "import pathlib, sys; from plandiff.cases.settings import load_project;"
        "print(load_project(pathlib.Path()).file, 'pydantic' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "None False\n"
