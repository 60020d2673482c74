"""An app's own pytest or unittest suite, as a program."""

import pytest
from labels import LABELS, commit, edit
from venvs import extend_with

from plandiff.cases.loading import load_case

PYTEST = """
    import asyncio, time, pytest
    from labels import explicit

    WIDTH = 4

    def test_label(tmp_path):
        (tmp_path / "label").write_text(asyncio.run(explicit("a")))

    def test_width():
        assert WIDTH == 4

    @pytest.mark.skip
    def test_later(): ...

    @pytest.mark.xfail
    def test_known():
        assert False
"""
UNITTEST = """
    import asyncio, unittest
    from labels import explicit

    WIDTH = 4

    class T(unittest.TestCase):
        def test_label(self):
            asyncio.run(explicit("a"))

        def test_width(self):
            if WIDTH != 4:
                self.skipTest("too wide")
"""


@pytest.fixture
def with_pytest(folder, tmp_path_factory):
    settings = ""
    for side in ("old", "modern"):
        extend_with(side, venv := tmp_path_factory.mktemp("venv"), "pytest")
        settings += f"[{side}]\ninterpreter = '{venv}'\n"
    folder.write("plandiff.toml", settings)


@pytest.mark.long
def test_a_pytest_suite_is_captured_as_its_outcomes(folder, with_pytest):
    folder.write("labels.py", LABELS)
    folder.write("test_app.py", PYTEST)
    ref = commit(folder.path)
    env = {"OPENAI_API_KEY": "made-up-model-key"}
    done = folder.plandiff("capture", "--program", "--", "-m", "pytest", "--durations=0", env=env)
    assert (done.returncode, "warning" in done.stderr) == (0, False), done.stdout + done.stderr
    (run,) = load_case(folder.path / "cases/pytest.yaml").runs
    assert run.expect.result is None
    assert [*run.expect.tests.values()] == ["xfailed", "passed", "skipped", "passed"]
    edit(folder.path / "test_app.py", "WIDTH = 4", "WIDTH = 2 + 2")
    done = folder.plandiff("run", "cases", "--old-ref", ref, "--unseen=fail")
    assert (done.returncode, "1 of 1 ran" in done.stdout) == (0, True), done.stdout
    edit(folder.path / "test_app.py", "2 + 2", "5")
    words = " ".join(folder.plandiff("run", "cases", "--old-ref", ref).stdout.split())
    assert 'at the test test_app.py::test_width old "passed" modern "failed"' in words
    assert "Runs by cause 1 test-outcome changed" in words


def test_a_unittest_that_is_skipped_on_one_side_is_a_difference(folder):
    folder.write("labels.py", LABELS)
    folder.write("test_app.py", UNITTEST)
    folder.write("plandiff.toml", f'[old]\nref = "{commit(folder.path)}"')
    case = "program: -m unittest\nexpect: {tests: {test_app.T.test_width: %s}}"
    assert folder.result(case % "passed").verdict == "same"
    assert "the test test_app.T.test_width" in folder.result(case % "failed").problems[0]
    edit(folder.path / "test_app.py", "WIDTH = 4", "WIDTH = 5")
    assert folder.result(case % "passed").causes() == ["test-outcome"]
