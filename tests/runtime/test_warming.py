"""A worker imports ahead what runs keep importing, unless that could change a run."""

import pytest
from venvs import extend

from plandiff.runtime.pool import WarmImports

CASE = """
plan: <plan><function.P-f/></plan>
plugins: {P: 'plugin.py:P'}
files: [rate]
env: {RATE: '7'}
unset: [no_proxy]
"""
RUNS = "runs: [{name: a}, {name: b}, {name: c}, {name: d}]"
LIBRARIES = {
    "pure": "value = 7",
    "reads_the_cases_variable": "value = os.environ['RATE']",
    "misses_an_unset_variable": "value = os.environ.get('no_proxy')",
    "reads_the_cases_file": "value = open('rate').read()",
    "keeps_its_folder": "value = os.getcwd()",
    "draws_a_number": "value = random.random()",
    "sets_a_variable": "value = os.environ['MODE'] = 'x'",
    "starts_a_thread": "threading.Thread(target=threading.Event().wait, daemon=True).start()",
}


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    """A venv for each side with the slow libraries installed, and the real SDK behind them."""
    text = ""
    for side in ("old", "modern"):
        venv = tmp_path_factory.mktemp(side)
        site_packages = extend(side, venv)
        for name, body in LIBRARIES.items():
            (site_packages / f"{name}.py").write_text(
                f"import os, random, threading, time\ntime.sleep(0.6)\n{body}"
            )
        text += f"[{side}]\ninterpreter = '{venv}'\n"
    return text


def were_warm(folder, settings, library, header=""):
    folder.write("plandiff.toml", settings)
    folder.write("rate", "7")
    header = f"import sys\nWARM = ['{library}' in sys.modules]\n{header}"
    folder.plugin("def f(self):\n    WARM.append('ran')\n    return str(WARM)", header=header)
    return [(r.old.result, r.modern.result) for r in folder.results(CASE + RUNS)]


COLD, WARM = ("[False, 'ran']",) * 2, ("[True, 'ran']",) * 2


@pytest.mark.long
def test_a_package_is_warmed_for_the_code_that_imports_it_and_no_other(folder, settings):
    assert were_warm(folder, settings, "pure", "import pure") == [COLD, COLD, WARM, WARM]
    assert were_warm(folder, settings, "pure") == [COLD] * 4


@pytest.mark.parametrize("library", list(LIBRARIES)[1:])
@pytest.mark.long
def test_an_import_that_meets_the_run_stays_in_the_run(folder, settings, library):
    assert were_warm(folder, settings, library, f"import {library}") == [COLD] * 4


def test_the_connector_is_imported_once_for_a_plugin_that_takes_the_kernel(folder):
    header = "import sys\nWARM = 'semantic_kernel.connectors.ai.open_ai' in sys.modules"
    folder.plugin("def f(self, kernel):\n    print(WARM)\n    return 'x'", header=header)
    folder.write("rate", "7")
    results = folder.results(CASE + RUNS)
    assert [(r.verdict, r.modern.output) for r in results[1:]] == [("same", "True\n")] * 3
    assert not any(result.modern.all_requests() for result in results)


def test_the_workers_that_warming_adds_are_bounded():
    warming = WarmImports()
    for number in range(50):
        warming.learn("seat", number, {f"package{number}": 5.0})
    assert sum(bool(warming.packages("seat", number)) for number in range(50)) == 8
