import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plandiff.cases.document import read_documents
from plandiff.cases.loading import load_case
from plandiff.cases.nodes import to_data
from plandiff.cases.writing import add_runs, dump_case
from plandiff.errors import UsageError

PIECES = [*" \n\t\r#:-'\"\\,[{|a1é\xa0\x85\u2028\ufeff\U000e0001", "null", "<<", "1.5", "---"]
TEXT = st.text() | st.lists(st.sampled_from([*PIECES, "k" * 1100]), max_size=6).map("".join)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT | st.floats(-1e300, 1e300),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)
LAYOUTS = [
    "# top\nplan: x\nruns: # why - not\n  - name: a # one\n    # under\n\n# end\n",
    "runs:\n- name: a\n  plan: |+\n    x\n\n# next\ngoal: é😀\n",
    "runs:\n  - plan: |\n      x\n    # under\ngoal: g\n",
    "runs: &all\n    -\n      name: a\n      flow:\ngoal: g\n",
    "runs:\n  - plan: |\n      x",
    "runs: [{name: a}] # one\nplan: x\n",
    "runs: [{name: a},]\n",
    "runs: []\n",
    "runs: [\n  {name: a}  # one, two\n]\n",
    "runs: [\n  {name: a},  # one\n  ]\n",
    '{\n\t"plan": "x",\n\t"runs": [\n\t\t{"name": "a"}\n\t]\n}\n',
    '{"plan": "x"}',
    '{\n  "plan": "x"\n}',
    "---\nplan: x\t# tab\n...\n",
    "  plan: >\n    x\n  goal: g # last",
    "plan: |\n  x\n\n",
    "plan: |\n  x",
]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    file = tmp_path_factory.mktemp("written") / "case.yaml"

    def read(text):
        file.write_bytes(text.encode())
        (document,) = read_documents(file)
        assert not document.mistakes
        return to_data(document.root)

    return read


@given(data=st.dictionaries(TEXT, VALUES, max_size=3), plan=TEXT, header=TEXT)
def test_a_dumped_case_reads_back(read, data, plan, header):
    data = {"plan": plan, **data}
    assert repr(read(dump_case(data, header))) == repr(data)


@given(
    layout=st.sampled_from(LAYOUTS),
    runs=st.lists(st.dictionaries(TEXT, VALUES, max_size=2), min_size=1, max_size=2),
)
def test_added_runs_read_back(read, layout, runs):
    before = read(layout)
    expected = before | {"runs": before.get("runs", [{"name": "default"}]) + runs}
    assert repr(read(add_runs(layout, runs))) == repr(expected)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_adding_only_inserts_and_keeps_the_bom_and_line_ends(read, layout):
    layout = "\ufeff" + layout.replace("\n", "\r\n")
    added = add_runs(layout, [{"name": "b"}])
    before = read(layout)
    runs = [*before.get("runs", [{"name": "default"}]), {"name": "b"}]
    assert read(added) == before | {"runs": runs}
    remaining = iter(added)
    assert all(character in remaining for character in layout)
    assert added.count("\n") == added.count("\r\n")


def test_a_case_is_written_as_a_person_would():
    data = {"plan": "<plan>\n</plan>\n", "runs": [{"name": "a b", "arguments": {"n": "7"}}]}
    assert dump_case(data, "Hello") == (
        "# Hello\nplan: |\n  <plan>\n  </plan>\n"
        'runs:\n  - name: a b\n    arguments:\n      "n": "7"\n'
    )


def test_json_stays_json():
    added = add_runs(json.dumps({"runs": [{"name": "a"}]}, indent=2), [{"name": "b"}])
    assert json.loads(added) == {"runs": [{"name": "a"}, {"name": "b"}]}


def test_the_implicit_run_survives(tmp_path):
    file = tmp_path / "case.yaml"
    file.write_text(add_runs("plan: <plan/>\n", [{"name": "b"}]))
    assert [run.name for run in load_case(file).runs] == ["default", "b"]


@pytest.mark.parametrize("value", [float("nan"), b"x", "\ud800", {1: 2}, (1,)])
def test_a_value_that_would_not_read_back_is_refused(value):
    with pytest.raises(UsageError, match="cannot hold"):
        dump_case({"arguments": {"input": value}})


@pytest.mark.parametrize("text", ["a: &r [{}]\nruns: *r", "<<: {runs: [{}]}", "runs: [", ""])
def test_runs_that_cannot_be_extended_are_refused(text):
    with pytest.raises(UsageError, match="cannot add"):
        add_runs(text, [{"name": "b"}])
