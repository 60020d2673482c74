"""What decides which environment a side gets. Nothing is built here."""

import re
import subprocess
import sys

import pytest
from packaging.version import Version

from plandiff.cases.project import SIDES, Project, SideSettings
from plandiff.environments import releases
from plandiff.environments.interpreters import (
    Recipe,
    find_ready,
    prepare,
    recipe_for,
    write_locks,
)
from plandiff.environments.requirements import SDK, package_name
from plandiff.errors import UsageError


def recipe_with_file(folder, content):
    (folder / "requirements.txt").write_bytes(content)
    settings = SideSettings(requirements_file=folder / "requirements.txt")
    return Recipe("old", settings, project_file=folder / "plandiff.toml")


@pytest.mark.parametrize(("side", "sdk"), [("old", "0.9.6b1"), ("modern", "1.36.0")])
def test_a_shipped_lock_has_hashes_and_no_url(side, sdk):
    lock = Recipe(side).shipped_lock
    assert Recipe(side).shipped_sdk == sdk
    assert "://" not in lock
    assert len(re.findall(r"(?m)^\w.*==.*\\\n +--hash=", lock)) == len(re.findall(r"(?m)^\w", lock))


def test_the_key_follows_the_packages_and_the_interpreter(tmp_path):
    different = [
        Recipe("old"),
        Recipe("modern"),
        Recipe("old", python="3.11"),
        Recipe("old", SideSettings(sdk="1.0.5")),
        Recipe("old", SideSettings(requirements=("six",))),
    ]
    assert len({recipe.key() for recipe in different}) == len(different)
    spelled_out = Recipe("old", SideSettings(sdk="0.9.6b1"), "3.12", tmp_path / "plandiff.toml")
    assert spelled_out.key() == Recipe("old", python="").key() == Recipe("old").key()


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbfsix==1.17.0\r\nidna\r\n",
        "\ufeffsix==1.17.0 \\\r\n --hash=sha256:a # café\r\nidna\r\n".encode("utf-16-le"),
        "\ufeffsix==1.17.0\nidna".encode("utf-16-be"),
        b"# ours \\\nsix==1.17.0  # why\n\n  idna",
        b"--require-hashes\r\nsix==1.17.0 \\\r\n  --hash=sha256:a \\\r\n --hash=sha256:b\r\nidna",
    ],
)
def test_a_requirements_file_means_the_same_however_it_was_saved(tmp_path, saved):
    assert recipe_with_file(tmp_path, saved).requirements.requested == ("six==1.17.0", "idna")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_change_to_an_included_file_changes_the_key(tmp_path, encoding):
    recipe = recipe_with_file(tmp_path, "-r base.txt\n--constraint=limits.txt".encode(encoding))
    keys = set()
    for base, limits in [("six", ""), ("idna", ""), ("idna", "idna<3")]:
        (tmp_path / "base.txt").write_text(base, encoding)
        (tmp_path / "limits.txt").write_text(limits, encoding)
        keys.add(recipe.key())
    assert len(keys) == 3
    assert recipe.requirements.constraints == ("idna<3",)


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ("six # café".encode("cp1252"), "not UTF-8 or UTF-16"),
        (b"-r requirements.txt", "includes itself"),
        (b"-r gone.txt", "cannot read .*gone.txt"),
    ],
)
def test_an_unreadable_requirements_file_names_the_cause(tmp_path, saved, message):
    with pytest.raises(UsageError, match=message):
        find_ready(recipe_with_file(tmp_path, saved))


@pytest.mark.parametrize(
    ("side", "sdk"), [("old", "0.3.14"), ("modern", "0.9.9b1"), ("old", "new")]
)
def test_an_unsupported_sdk_is_refused_before_any_build(side, sdk):
    said = []
    with pytest.raises(UsageError, match=re.escape(sdk)):
        prepare([Recipe(side, SideSettings(sdk=sdk))], said.append)
    assert said == []


def test_a_target_is_refused_with_the_option_that_exists():
    with pytest.raises(UsageError, match=r"--modern-sdk.*\[modern\]"):
        prepare([Recipe("agentscope", SideSettings(sdk="0.9.6b1"))], print)


def test_the_command_line_beats_the_settings(tmp_path):
    project = Project(old=SideSettings("1.0.5", ("six",), interpreter=tmp_path))
    recipe = recipe_for(project, "old", python=None, sdk="1.32.2")
    assert recipe.settings == SideSettings("1.32.2", ("six",))


def test_a_pin_that_both_sides_share_does_not_choose_the_modern_sdk():
    pinned = SideSettings(requirements=("Semantic_Kernel==1.0.5",))
    shared = recipe_for(Project(old=pinned, modern=pinned), "modern", python=None, sdk=None)
    alone = recipe_for(Project(modern=pinned), "modern", python=None, sdk=None)
    assert (shared.settings.sdk, alone.settings.sdk) == ("1.36.0", None)


def test_a_release_is_one_environment_however_it_is_named(tmp_path):
    def named(flag=None, sdk=None, *requirements):
        project = Project(file=tmp_path / "plandiff.toml", old=SideSettings(sdk, requirements))
        return recipe_for(project, "old", python=None, sdk=flag)

    spellings = ["0.5.1", "0.5.1.dev", "0.5.1.dev0"]
    flags = [named(sdk) for sdk in spellings]
    settings = [named(None, sdk) for sdk in spellings]
    pins = [named(None, None, f"semantic-kernel=={sdk}") for sdk in spellings]
    assert len({recipe.key() for recipe in flags + settings + pins}) == 1
    assert len({(recipe.lock_file, recipe.lock_header) for recipe in flags}) == 1
    assert named("0.5.1", "0.5.1.dev").lock_file == settings[0].lock_file
    others = ["semantic-kernel==0.5.0", "semantic-kernel[azure]==0.5.1", "semantic-kernel>=0.5.1"]
    assert len({pins[0].key(), *(named(None, None, line).key() for line in others)}) == 4


def test_two_spellings_of_one_pin_do_not_choose_the_modern_sdk():
    old, modern = (SideSettings(None, (f"semantic-kernel==0.5.1{end}",)) for end in ("", ".dev"))
    recipe = recipe_for(Project(old=old, modern=modern), "modern", python=None, sdk=None)
    assert recipe.settings.sdk == "1.36.0"


def test_a_lock_from_an_earlier_plandiff_still_holds(tmp_path):
    lock = "# Written by `plandiff envs lock` for settings 75756fd608bf651f\nsix==1.17.0\n"
    (tmp_path / "plandiff-old.lock").write_text(lock)
    for encoding in ("utf-8", "utf-16"):
        saved = "semantic-kernel==0.5.1\r\nsix\r\n".encode(encoding)
        assert recipe_with_file(tmp_path, saved).with_sdk("1.0").project_lock() == lock


def test_every_published_release_has_pins_for_what_it_imports():
    assert Version("1.36.0") in releases.published()
    for sdk in releases.published():
        pins = releases.dependencies(sdk)
        needed = map(package_name, ["pydantic", "openai", *releases.undeclared_requirements(sdk)])
        assert set(needed) <= set(map(package_name, pins)), "run envs/releases.py"
        assert [pin for pin in pins if package_name(pin) == SDK] == [f"{SDK}=={sdk}"]


def test_a_project_lock_holds_until_the_settings_change(tmp_path):
    project = Project(file=tmp_path / "plandiff.toml")
    recipes = [recipe_for(project, side, python=None, sdk=None) for side in SIDES]
    old_lock, modern_lock = write_locks(recipes, print)
    assert (old_lock.name, modern_lock.name) == ("plandiff-old.lock", "plandiff-modern.lock")

    key = recipes[0].key()
    old_lock.write_bytes(b"\xef\xbb\xbf" + old_lock.read_bytes().replace(b"\n", b"\r\n"))
    assert recipes[0].key() == key
    assert recipe_for(project, "old", python=None, sdk="1.0.5").project_lock() is None
    with pytest.raises(UsageError, match="plandiff envs lock"):
        find_ready(recipes[0].with_sdk("1.0.5"))


def test_locking_needs_a_project():
    with pytest.raises(UsageError, match=r"plandiff\.toml"):
        write_locks([Recipe("old")], print)


def test_looking_for_an_environment_imports_nothing_that_builds_one():
    script = (
        "import sys; from plandiff.environments.interpreters import *; find_ready(Recipe('old'));"
        "print({'uv', 'filelock', 'packaging'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
