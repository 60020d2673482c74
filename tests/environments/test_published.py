"""Listing releases with the real uv, from a folder of wheels that stands for a mirror."""

import zipfile

import pytest

from plandiff.cases.project import SideSettings
from plandiff.environments import published
from plandiff.environments.recipes import Recipe
from plandiff.errors import PlandiffError, UsageError


def recipe_on(index):
    return Recipe("modern", SideSettings(requirements=("--no-index", f"--find-links={index}")))


@pytest.fixture
def recipe(tmp_path):
    for version in ("1.8.0", "1.9.0", "1.9.1", "1.10.0rc1", "1.10.0", "1.11.0"):
        name = f"semantic_kernel-{version}"
        with zipfile.ZipFile(tmp_path / f"{name}-py3-none-any.whl", "w") as wheel:
            metadata = f"Metadata-Version: 2.1\nName: semantic-kernel\nVersion: {version}\n"
            wheel.writestr(f"{name}.dist-info/METADATA", metadata)
    return recipe_on(tmp_path)


def test_releases_come_in_order_and_as_the_index_spells_them(recipe):
    assert published.between(recipe, "1.9", "latest") == ["1.9.0", "1.9.1", "1.10.0", "1.11.0"]
    assert published.between(recipe, "1.8.0", "1.9.0") == ["1.8.0", "1.9.0"]


@pytest.mark.parametrize(
    ("good", "bad", "complaint"),
    [
        ("1.10.0", "1.9.0", "--good must be an earlier release"),
        ("1.9", "1.9.0", "--good must be an earlier release"),
        ("1.9.5", "1.10.0", "no Semantic Kernel 1.9.5. Its newest release is 1.11.0"),
        ("1.9.0", "tomorrow", "must be a version"),
        ("0.9.6b1", "1.9.0", "cannot run Semantic Kernel 0.9.6b1"),
    ],
)
def test_wrong_ends_are_refused(recipe, good, bad, complaint):
    with pytest.raises(UsageError, match=complaint):
        published.between(recipe, good, bad)


def test_an_index_that_is_out_of_reach_is_not_said_to_lack_an_end(tmp_path):
    with pytest.raises(PlandiffError, match="cannot list the releases") as raised:
        published.between(recipe_on(tmp_path / "absent"), "1.8.0", "1.9.0")
    assert raised.value.exit_code == 3
