"""Shards, saved reports and their merge."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from junitparser import JUnitXml

from plandiff.cases.loading import load_suite
from plandiff.cli.outputs import Outputs
from plandiff.errors import UsageError
from plandiff.gate.options import Options
from plandiff.gate.selection import ALL_RUNS, Shard
from plandiff.gate.suite import Scope, input_files, run_suite
from plandiff.report import merging
from plandiff.report.formats import json_report
from plandiff.runtime.pool import EnvironmentOptions, Pool

CASE = """
    plan: <plan><function.P-echo/></plan>
    plugins: {P: "plugin.py:P"}
    runs: [{name: a}, {name: b}, {name: c}]
"""


@pytest.fixture
def run(folder, monkeypatch):
    monkeypatch.chdir(folder.path)
    folder.plugin("def echo(self) -> str:\n    return 'x'")
    folder.write("case.yaml", CASE)

    def run(shard=ALL_RUNS, path="case.yaml", strict=False, **options):
        cases = load_suite([Path(path)])
        return run_suite(folder.pool, cases, Options(strict=strict), Scope(shard=shard, **options))

    return run


def merge(*reports):
    """By way of files, as the command does."""
    files = [Path(f"{number}.json") for number in range(len(reports))]
    for file, report in zip(files, reports, strict=True):
        Outputs(json=file, annotations=False).write(report)
    return merging.merge([(file, json_report.read(file)) for file in files])


@given(
    st.sets(st.tuples(st.sampled_from("abc"), st.text(max_size=2))), st.integers(1, 9), st.data()
)
def test_shards_are_even_complete_and_blind_to_order(keys, total, data):
    def split(keys):
        runs = [(SimpleNamespace(path=Path(p)), SimpleNamespace(key=n)) for p, n in keys]
        shares = [Shard(number, total).take(runs) for number in range(1, total + 1)]
        return [sorted((str(case.path), run.key) for case, run in share) for share in shares]

    shares = split(sorted(keys))
    assert sorted(key for share in shares for key in share) == sorted(keys)
    assert max(map(len, shares)) - min(map(len, shares)) <= 1
    assert split(data.draw(st.permutations(sorted(keys)))) == shares


@pytest.mark.parametrize("text", ["", "2", "0/2", "3/2", "1/0", "-1/2", "1/2/3", "a/b", "1/99999"])
def test_a_bad_shard_is_refused(text):
    with pytest.raises(UsageError, match="is not I/N"):
        Shard.parse(text)


def test_a_merge_passes_only_with_every_shard_even_an_empty_one(run):
    shards = [run(Shard(number, 4)) for number in (1, 2, 3, 4)]
    assert [(len(s.runs), s.exit_code()) for s in shards] == [(1, 0), (1, 0), (1, 0), (0, 0)]
    partial = merge(*shards[2::-1])
    assert (partial.exit_code(), partial.omissions()) == (3, ["the report lacks shard 4"])
    assert merge(partial).exit_code() == merge(shards[0]).exit_code() == 3
    whole = merge(shards[3], partial)
    assert (whole.exit_code(), [result.name for result in whole.runs]) == (0, ["a", "b", "c"])
    assert merge(whole) == whole


def test_shards_that_do_not_belong_together_are_refused(run, folder):
    first = run(Shard(1, 2))
    assert merge(first, run(Shard(2, 2), path=folder.path)).exit_code() == 0
    strangers = [
        (first, "shard 1/2 is in both 0.json and 1.json"),
        (run(Shard(2, 3)), "shards of one split"),
        (run(), "shards of one split"),
        (run(Shard(2, 2), keyword="> a"), "different suites"),
        (run(Shard(2, 2), strict=True), "different suites"),
    ]
    with Pool(EnvironmentOptions(sdk={"old": "0.9.6b1"}), print) as pinned:
        other = run_suite(
            pinned, load_suite([Path("case.yaml")]), Options(), Scope(shard=Shard(2, 2))
        )
        strangers.append((other, "different suites"))
    folder.write("case.yaml", CASE + "    goal: another\n")
    for stranger, complaint in [*strangers, (run(Shard(2, 2)), "different suites")]:
        with pytest.raises(UsageError, match=complaint):
            merge(first, stranger)


def test_whole_reports_merge_unless_they_share_a_run(run):
    a, b = run(keyword="> a"), run(keyword="> b")
    assert [result.name for result in merge(b, a).runs] == ["a", "b"]
    with pytest.raises(UsageError, match=r"the run 'a' of case\.yaml is in both"):
        merge(a, run())


def test_a_run_cut_short_cannot_pass(run, folder):
    folder.write("case.yaml", CASE + "    expect: {result: y}\n")
    merged = merge(run(fail_fast=True))
    assert merged.omissions() == ["stopped at the first failure, with 2 runs to go"]
    merged.runs[0].verdict = "same"
    assert merged.exit_code() == 1


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ('{"format": 2}', "newer than this plandiff"),
        ('{"format": 1, "runs": {}}', "not a report"),
        ('{"format": 1, "exchanges": []}', "not a report"),
        ("[]", "not one of plandiff's files"),
        ('{"format": 1, "runs": [', "not valid JSON"),
    ],
)
def test_a_foreign_file_is_refused(folder, content, complaint):
    with pytest.raises(UsageError, match=complaint):
        json_report.read(folder.write("other.json", content))


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"json": "."}, "it is a folder"),
        ({"html": "case.yaml/deep/page.html"}, "case.yaml is not a folder"),
        ({"json": "out", "junit": "new/../out"}, "--json and --junit would both write"),
        ({"junit": "case.yaml"}, "would overwrite an input"),
        ({"markdown": "plugin.py"}, "would overwrite an input"),
        ({"json": "case.accepted.json"}, "would overwrite an input"),
        ({"json": "case.replies.json"}, "would overwrite an input"),
    ],
)
def test_a_bad_output_is_refused_before_the_suite_runs(run, files, complaint):
    with pytest.raises(UsageError, match=complaint):
        outputs = Outputs(**{kind: Path(name) for kind, name in files.items()})
        outputs.refuse_to_overwrite(input_files(load_suite([Path("case.yaml")])))


def test_a_saved_report_renders_as_the_fresh_one_does(folder, hostile_report, hostile_file):
    kinds = ("json", "junit", "markdown", "html")
    Outputs(annotations=False, **{k: folder.path / "fresh" / k for k in kinds}).write(
        hostile_report
    )
    done = folder.plandiff("report", hostile_file, *(f"--{k}=again/{k}" for k in kinds))
    assert (done.returncode, done.stderr) == (3, "")
    for kind in kinds:
        fresh, again = ((folder.path / when / kind).read_bytes() for when in ("fresh", "again"))
        assert again == fresh


def test_the_command_runs_a_shard(run, folder):
    done = folder.plandiff("run", ".", "--shard=2/2", "--json=2.json", "--junit=2.xml")
    assert done.returncode == 0 and "Shard 2/2, 1 run: 1 same" in done.stdout
    assert JUnitXml.fromfile("2.xml").tests == 1
    assert json.loads(Path("2.json").read_text())["parts"][0]["shard"] == 2
