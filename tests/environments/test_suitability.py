"""An interpreter that does not suit its side is refused with the true cause."""

import shutil
import sys
import threading
import venv

import pytest

from plandiff.cases.project import SideSettings
from plandiff.environments import building
from plandiff.environments.installer import open_installer
from plandiff.environments.interpreters import Recipe, prepare, repair
from plandiff.errors import PlandiffError, UsageError


def venv_with(folder, sdk):
    """Only the record of an installation is read, so only that is written."""
    venv.create(folder, symlinks=True)
    if sdk:
        [packages] = folder.glob("lib/*/site-packages")
        (record := packages / f"semantic_kernel-{sdk}.dist-info").mkdir()
        (record / "METADATA").write_text(f"Name: semantic-kernel\nVersion: {sdk}\n")
    return folder


@pytest.mark.parametrize(("side", "sdk"), [("old", "0.3.15.dev0"), ("modern", "1.0.0")])
def test_an_own_venv_is_used_as_it_is(tmp_path, side, sdk):
    python = venv_with(tmp_path, sdk) / "bin" / "python"
    recipes = [Recipe(side, SideSettings(interpreter=path)) for path in (tmp_path, python)]
    assert prepare(recipes, print) == [python, python]
    assert repair(recipes[0], print) is None
    python.unlink()
    with pytest.raises(UsageError, match="there is no Python at"):
        prepare(recipes, print)


@pytest.mark.parametrize(
    ("side", "sdk", "cause"),
    [
        ("old", None, "has no Semantic Kernel"),
        ("old", "0.3.14.dev0", "has Semantic Kernel 0.3.14.dev0, .* 0.3.15 or later"),
        ("modern", "0.9.6b1", "has Semantic Kernel 0.9.6b1, .* 1.0.0 or later"),
    ],
)
def test_an_own_venv_with_the_wrong_sdk_is_refused(tmp_path, side, sdk, cause):
    recipe = Recipe(side, SideSettings(interpreter=venv_with(tmp_path, sdk)))
    with pytest.raises(UsageError, match=rf"(?s){cause}.*`interpreter` under \[{side}\]"):
        prepare([recipe], print)


def test_an_interpreter_that_is_no_python_is_refused():
    with pytest.raises(UsageError, match="does not run as a Python"):
        prepare([Recipe("old", SideSettings(interpreter=shutil.which("true")))], print)


def test_a_python_that_is_too_old_is_refused_before_anything_is_installed(tmp_path, monkeypatch):
    monkeypatch.setenv("PLANDIFF_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(Recipe, "oldest_python", "3.99")
    with pytest.raises(UsageError, match=r"(?s)needs Python 3\.99 or later.*--python"):
        prepare([Recipe("old", python=sys.executable)], print)
    own = SideSettings(interpreter=venv_with(tmp_path / "own", "1.0.0"))
    with pytest.raises(UsageError, match=r"is Python 3\.\d+, and plandiff needs 3\.99"):
        prepare([Recipe("old", own)], print)


@pytest.mark.slow
@pytest.mark.parametrize(("usual", "remedy"), [("3.9", "too new"), ("3.99", "Pin a version")])
def test_a_missing_wheel_is_not_blamed_on_the_index(tmp_path, monkeypatch, usual, remedy):
    monkeypatch.setattr(Recipe, "usual_python", usual)
    recipe = Recipe("old", SideSettings("1.0.5"), python=sys.executable)
    with (
        open_installer(threading.Event(), print) as installer,
        pytest.raises(PlandiffError, match=remedy),
    ):
        # Its last wheels are for Python 3.9.
        building.install_and_check(recipe, "numpy==1.20.3", venv_with(tmp_path, None), installer)
