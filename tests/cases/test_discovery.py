from pathlib import Path

import pytest

from plandiff.cases.loading import load_case, load_suite
from plandiff.errors import UsageError


def test_cases_are_sorted_and_loaded_once(folder):
    for name in "b.yml", "a/z.yaml", ".git/c.yaml", "node_modules/c.yaml", "env/c.yaml":
        folder.write(name, folder.plan)
    folder.write("env/pyvenv.cfg")
    Path("a/loop").symlink_to(folder.path)
    suite = load_suite([Path("b.yml"), Path(), Path("a")])
    assert [case.path for case in suite.cases] == [Path("a/z.yaml"), Path("b.yml")]


@pytest.mark.parametrize(
    "text", ["", "- a", "a: !Ref b", "a: 1\n---\na: 2", "a: 1\na: 2", "plans: [free]", "run: {}"]
)
def test_other_yaml_is_skipped_unless_it_is_named(folder, text):
    file = folder.write("other.yaml", text)
    assert load_suite([Path()]).skipped == (file,)
    with pytest.raises(UsageError, match="not a case"):
        load_case(file)


def test_a_misspelt_case_is_not_skipped(folder):
    folder.write("case.yaml", "Plan: x\nplugin: {}\nrun: []")
    assert [mistake.key for mistake in folder.mistakes()] == ["Plan", "plugin", "run"]


def test_a_path_must_exist(folder):
    with pytest.raises(UsageError, match="no such file or folder: gone"):
        load_suite([Path("gone")])
