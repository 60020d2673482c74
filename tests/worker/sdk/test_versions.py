"""Other releases of the SDK on each side."""

import shutil
from pathlib import Path

import pytest

from plandiff.runtime.pool import Choices, Pool

pytestmark = pytest.mark.slow

CASES = Path(__file__).parents[3] / "cases"


@pytest.fixture(scope="module", params=[("1.0.5", "1.36.0"), ("1.32.2", "1.28.1")], ids="-".join)
def releases(request):
    return request.param


@pytest.fixture(scope="module")
def pool(releases):
    with Pool(Choices(sdk={"old": releases[0], "modern": releases[1]}), print) as warm:
        yield warm


def test_the_label_case_is_the_same_and_names_what_ran(folder, releases):
    shutil.copytree(CASES / "plugins", folder.path / "plugins")
    results = folder.results((CASES / "label.yaml").read_text(encoding="utf-8"))
    assert {result.verdict for result in results} == {"same"}
    assert (results[0].old.sdk, results[0].modern.sdk) == releases


def test_no_quirk_is_claimed_that_the_release_lacks(folder):
    folder.plugin("""
        def items(self): return ["a", "b"]
        def boom(self): raise ValueError("no")
        def echo(self, input: str) -> str: return input
    """)
    listed, failed = folder.results("""
        plugins: {P: "plugin.py:P"}
        runs:
          - plan: <plan><function.P-items/><function.P-echo/></plan>
          - plan: <plan><function.P-boom/><function.P-echo/></plan>
            expect: {status: failed}
    """)
    assert (listed.verdict, listed.old.result) == ("same", "a,b")
    assert (failed.verdict, failed.old.error.type) == ("same", "ValueError")
