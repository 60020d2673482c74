"""An acceptance covers exactly what was seen, and nothing else."""

import json

import pytest

from plandiff.cases import acceptances
from plandiff.compare.acceptance import update_acceptances
from plandiff.errors import UsageError

PLUGIN = """
def split(self, input: str) -> list[str]:
    return input.split()
def say(self, input: str) -> str:
    return input
"""
CASE = """
plan: <plan><function.P-split/><function.P-say/></plan>
plugins: {P: "plugin.py:P"}
runs:
  - {name: one, arguments: {input: %s}}
  - {name: two, arguments: {input: c d}}
"""


def accept(folder, results, reason=None, prune=False, whole_case=True):
    with acceptances.editing(folder.path / "case.yaml") as book:
        return update_acceptances(book, results, reason=reason, prune=prune, whole_case=whole_case)


def verdicts(folder, case=None, **options):
    return [result.verdict for result in folder.results(case, **options)]


@pytest.fixture
def accepted(folder):
    folder.plugin(PLUGIN)
    accept(folder, folder.results(CASE % "a b"), "all items are meant")
    return folder


def test_accepted_runs_pass_unless_strict(accepted):
    assert verdicts(accepted) == ["accepted", "accepted"]
    assert verdicts(accepted, strict=True) == ["diverged", "diverged"]


def test_a_changed_difference_fails_again(accepted):
    changed, other = accepted.results(CASE % "a x")
    assert (changed.verdict, other.verdict) == ("diverged", "accepted")
    assert "no longer matches" in changed.notes[0]


def test_an_acceptance_does_not_cover_an_unmet_expectation(accepted):
    assert verdicts(accepted, CASE % "a b" + "expect: {steps: 9}") == ["unmet", "unmet"]


def test_accepting_one_run_leaves_the_others_alone(accepted):
    accept(accepted, accepted.results(CASE % "a x")[:1], "new reason", whole_case=False)
    assert [result.reason for result in accepted.results()] == ["new reason", "all items are meant"]


def test_prune_drops_what_is_gone(accepted):
    results = accepted.results(CASE % "a")
    assert (results[0].verdict, len(results[0].notes)) == ("same", 1)
    accept(accepted, results, prune=True)
    assert list(acceptances.load(accepted.path / "case.yaml").runs) == ["two"]
    accept(accepted, accepted.results((CASE % "a").replace("two", "renamed")), prune=True)
    assert not (accepted.path / "case.accepted.json").exists()


def test_accepting_a_step_that_one_side_lacks_pins_its_arguments(folder):
    folder.plugin(PLUGIN + "def mail(self, to: str) -> str:\n    return 'sent'")
    case = """
        plan: <plan><function.P-say/><function.P-mail to="%s"/></plan>
        plugins: {P: "plugin.py:P"}
        arguments: {input: a}
        faults: [{step: 1, raise: OSError}]
    """
    accept(folder, folder.results(case % "ops"), "stop on errors")
    assert verdicts(folder) == ["accepted"]
    assert verdicts(folder, case % "everyone") == ["diverged"]


@pytest.mark.parametrize("trouble", ["os._exit(1)", "import semantic_kernel.planners"])
def test_a_modern_side_that_broke_cannot_be_accepted(folder, trouble):
    header = f"import os, importlib.metadata as m\nif m.version('semantic-kernel') > '1': {trouble}"
    folder.plugin(PLUGIN, header=header)
    outcomes = accept(folder, folder.results(CASE % "a b"), "never mind")
    assert [outcome.exit_code for outcome in outcomes] == [1, 1]
    assert not (folder.path / "case.accepted.json").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<<<<<<< HEAD", "not valid JSON"),
        ("[]", "no format number"),
        ('{"format": 3}', "upgrade"),
        ('{"format": 1, "runs": 3}', "runs"),
    ],
)
def test_a_damaged_file_is_named_and_kept(folder, text, message):
    file = folder.write("case.accepted.json", text)
    with pytest.raises(UsageError, match=message):
        accept(folder, [], "a reason")
    assert file.read_text() == text


def test_the_file_survives_a_windows_editor(accepted):
    file = accepted.path / "case.accepted.json"
    assert json.loads(file.read_text())["format"] == 2
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert verdicts(accepted) == ["accepted", "accepted"]


def test_an_accepted_secret_is_compared_and_not_stored(folder):
    header = "import importlib.metadata as m, os"
    body = "return {'password': os.environ['WORD'] + m.version('semantic-kernel')}"
    folder.plugin(f"def f(self): {body}", header=header)
    case = "plan: <plan><function.P-f/></plan>\nplugins: {P: 'plugin.py:P'}\nenv: {WORD: %s}"
    accept(folder, folder.results(case % "made-up-one"), "rotated")
    assert "made-up" not in (folder.path / "case.accepted.json").read_text()
    assert verdicts(folder) == ["accepted"]
    assert verdicts(folder, case % "made-up-two") == ["diverged"]


def test_an_acceptance_under_a_name_with_a_secret_still_holds(folder):
    folder.plugin(PLUGIN)
    case = CASE.replace("name: one, ", "") % "a b, password: made-up-word"
    accept(folder, results := folder.results(case), "meant")
    file = folder.path / "case.accepted.json"
    earlier = f"input=a b password=made-up-word {results[0].name.split()[-1]}"
    assert results[0].name in file.read_text() and results[0].name != earlier
    file.write_text(file.read_text().replace(results[0].name, earlier))
    assert verdicts(folder) == ["accepted", "accepted"]


def test_the_command_shows_all_that_it_accepts_and_knows_its_causes(folder):
    folder.plugin(PLUGIN)
    folder.write("case.yaml", CASE % "a b")
    command = "accept", "case.yaml", "--run=one", "--reason=meant", "--cause"
    wrong = folder.plandiff(*command, "list-as-txt")
    assert (wrong.returncode, "nearest are list-as-text" in wrong.stderr) == (2, True)
    shown = folder.plandiff(*command, "list-as-text").stdout
    stored = acceptances.load(folder.path / "case.yaml").runs["one"].differences
    assert shown.count("\n  at ") == len(stored) == 3
    assert verdicts(folder) == ["accepted", "diverged"]
