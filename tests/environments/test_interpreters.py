"""Real builds with uv. Only the tests of damage and interruption use a cache of their own."""

import os
import re
import signal
import socket
import subprocess
import sys
import threading
from functools import partial

import pytest
from packaging.specifiers import SpecifierSet

from plandiff.cases.project import SideSettings
from plandiff.environments import building, cache
from plandiff.environments.installer import open_installer
from plandiff.environments.interpreters import Recipe, clean, find_ready, prepare, repair
from plandiff.environments.resolution import newest_sdk, resolve
from plandiff.errors import PlandiffError

pytestmark = pytest.mark.slow

BUILD_OLD = (
    "from plandiff.environments.interpreters import *;"
    "print(*prepare([Recipe('old')], lambda line: print(line, flush=True)))"
)


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PLANDIFF_CACHE_DIR", str(tmp_path / "my cache"))
    return tmp_path / "my cache"


def start_build():
    command = [sys.executable, "-c", BUILD_OLD]
    return subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # Tests that were started in the background would pass on an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )


def resolved(recipe):
    """The versions that a recipe resolves to, and its lock, with nothing installed."""
    [python] = prepare([Recipe("old")], print)
    with open_installer(threading.Event(), print) as installer:
        lock = resolve(recipe, python, installer)
    return dict(re.findall(r"(?m)^([\w-]+)==(\S+)", lock)), lock


def test_the_shipped_environments_are_built_once_and_then_need_no_network(monkeypatch):
    recipes = [Recipe("old"), Recipe("modern")]
    pythons = prepare(recipes, print)
    script = "import importlib.metadata as m; print(m.version('semantic-kernel'), end='')"
    versions = [subprocess.check_output([python, "-c", script], text=True) for python in pythons]
    assert versions == ["0.9.6b1", "1.36.0"]
    assert any(pythons[0].parents[1].glob("lib/*/site-packages/semantic_kernel/__pycache__/*.pyc"))

    monkeypatch.setenv("UV_OFFLINE", "1")
    said = []
    assert prepare(recipes, said.append) == [find_ready(recipe) for recipe in recipes] == pythons
    assert said == []


@pytest.mark.sweep
def test_an_environment_survives_a_kill_a_race_and_damage(own_cache):
    with start_build() as killed:
        assert any("installing" in line for line in killed.stdout)
        os.killpg(killed.pid, signal.SIGKILL)
    assert find_ready(Recipe("old")) is None

    outputs = [build.communicate()[0] for build in [start_build(), start_build()]]
    python = find_ready(Recipe("old"))
    assert [output.splitlines()[-1] for output in outputs] == [str(python)] * 2
    assert "".join(outputs).count("ready in") == 1

    [module] = python.parents[1].glob("lib/*/site-packages/semantic_kernel/kernel.py")
    module.write_text("raise ImportError")
    mended = repair(Recipe("old"), print)
    assert mended == find_ready(Recipe("old")) != python
    assert not module.exists()

    (own_cache / "environments" / "notes").mkdir()
    assert clean(print) == 1
    assert [path.name for path in (own_cache / "environments").iterdir()] == ["notes"]


def test_ctrl_c_leaves_no_process_and_no_half_built_environment(own_cache, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent_index:
        silent_index.settimeout(60)
        monkeypatch.setenv("UV_INDEX", f"http://127.0.0.1:{silent_index.getsockname()[1]}")
        monkeypatch.setenv("UV_NO_CACHE", "1")
        with start_build() as build, silent_index.accept()[0]:
            build.send_signal(signal.SIGINT)
            build.wait(60)
    with pytest.raises(ProcessLookupError):
        os.killpg(build.pid, 0)
    assert cache.entries() == []


def test_a_missing_python_is_named(own_cache, tmp_path):
    with pytest.raises(PlandiffError, match=r"(?s)cannot get Python.*Give --python"):
        prepare([Recipe("old", python=str(tmp_path / "python"))], print)
    assert cache.entries() == []


def test_another_installed_python_stands_in_for_the_usual_one(own_cache, monkeypatch, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python3").symlink_to(os.path.realpath(sys.executable))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    # A release that no machine has, and any that this one does have as the stand-in.
    own = "{}.{}".format(*sys.version_info)
    monkeypatch.setattr(Recipe, "python_request", "3.99")
    monkeypatch.setattr(building, "_OTHER_PYTHONS", ("3.98", own))
    said = []
    with open_installer(threading.Event(), said.append) as installer:
        building.create_venv(Recipe("old"), tmp_path / "venv", installer)
    assert said == [f"Python 3.99 cannot be had, so it gets {own}"]
    assert cache.python_in(tmp_path / "venv").is_file()


def test_a_cache_that_cannot_be_written_says_how_to_move_it(own_cache):
    own_cache.write_text("a file")
    with pytest.raises(PlandiffError, match="PLANDIFF_CACHE_DIR"):
        prepare([Recipe("old")], print)


def test_the_sdk_gets_packages_of_its_day_and_the_user_those_of_today(tmp_path, monkeypatch):
    (tmp_path / "uv.toml").write_text('[pip]\nresolution = "lowest"\nno-deps = true')
    (tmp_path / "pyproject.toml").write_text('[tool.uv]\nconstraint-dependencies = ["tomli<2"]')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UV_EXCLUDE_NEWER", "2020-01-01")
    settings = SideSettings(requirements=("semantic-kernel==1.0.5", "tomli"))
    versions, lock = resolved(Recipe("old", settings, project_file=tmp_path / "plandiff.toml"))
    assert (versions["semantic-kernel"], versions["pydantic"]) == ("1.0.5", "2.7.3")
    # 2.0.1 was the newest when that SDK came out.
    assert tuple(map(int, versions["tomli"].split("."))) > (2, 0, 1)
    assert "time-machine" in versions
    assert "://" not in lock


@pytest.mark.long
def test_the_sdk_setting_beats_every_pin_and_a_local_package_stays_live(tmp_path):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop" / "pyproject.toml").write_text(
        '[project]\nname = "shop"\nversion = "1"\ndependencies = ["semantic-kernel==0.9.6b1"]'
    )
    settings = SideSettings("1.36.0", ("semantic-kernel==0.9.6b1", "./shop"))
    versions, lock = resolved(Recipe("modern", settings, project_file=tmp_path / "plandiff.toml"))
    assert versions["semantic-kernel"] == "1.36.0"
    assert "-e ./shop" in lock.splitlines()


def test_the_newest_release_on_the_old_side_has_a_planner_if_it_may():
    with open_installer(threading.Event(), print) as installer:
        newest = partial(newest_sdk, Recipe("old"), installer)
        assert newest() == newest(SpecifierSet(">=1")) == "1.32.2"
        assert newest(SpecifierSet(">=1.33,<1.35")) == "1.34.0"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("==0.3.15", {"pydantic": "1.10.15", "openai": "0.28.1", "setuptools": "69.5.1"}),
        (">=0.5.1,<0.6", {"semantic-kernel": "0.5.1.dev0", "setuptools": None}),
        ("==1.10.0", {"azure-identity": "1.18.0"}),
    ],
)
@pytest.mark.sweep
def test_each_era_gets_what_it_needs(line, expected):
    versions, _ = resolved(Recipe("old", SideSettings(requirements=(f"semantic-kernel{line}",))))
    assert {name: versions.get(name) for name in expected} == expected


@pytest.mark.parametrize(
    ("side", "line", "cause"),
    [
        ("modern", "pydantic<2", r"(?s)cannot resolve the modern side.*pydantic.*`requirements`"),
        ("modern", "semantic-kernel<1", r"ask for semantic-kernel<1, .* 1\.0\.0 and later"),
        ("old", "semantic-kernel==0.3.14", r"ask for semantic-kernel==0\.3\.14, .* 0\.3\.15 and"),
        ("old", "semantic-kernel==0.9.6", r"never published.* 0\.9\.6b1 and 0\.9\.7b1"),
    ],
)
def test_requirements_that_cannot_be_met_are_explained(side, line, cause):
    with pytest.raises(PlandiffError, match=cause):
        resolved(Recipe(side, SideSettings(requirements=(line,))))
