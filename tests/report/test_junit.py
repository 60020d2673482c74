"""JUnit XML, read back by junitparser."""

from hypothesis import given
from hypothesis import strategies as st
from junitparser import Error, Failure, JUnitXml

from plandiff.compare.result import Report
from plandiff.report import wording
from plandiff.report.formats import junit_report


def parse(report):
    return JUnitXml.fromstring("".join(junit_report.render(report)).encode())


def test_differences_are_failures_and_errors_are_errors(hostile_report):
    xml = parse(hostile_report)
    tests = [test for suite in xml for test in suite]
    assert [(t.classname, t.name) for t in tests] == [(r.case, r.name) for r in hostile_report.runs]
    outcomes = [[type(result) for result in test.result] for test in tests]
    assert outcomes == [[], [], [Failure], [Failure], [Failure], [Error]]
    assert (xml.tests, xml.failures, xml.errors) == (6, 3, 1)
    assert tests[3].result[0].message.startswith("swallowed-error: ")
    assert "modern not run" in tests[3].result[0].text
    assert "<script>alert(1)</script>" in tests[2].system_out
    assert "\\x1b[31m\\x00\\uffff" in tests[5].result[0].text


@given(text=st.text(st.characters(exclude_categories=()), min_size=1))
def test_any_character_leaves_the_file_valid(hostile_report, text):
    run = hostile_report.runs[2].model_copy(update={"case": text, "name": text, "problems": [text]})
    run.old = run.old.model_copy(update={"output": text})
    (test,) = next(iter(parse(Report(runs=[run], notes=[text]))))
    assert test.name == wording.make_visible(text)


def test_a_missing_shard_is_an_error(hostile_report):
    xml = parse(Report(runs=hostile_report.runs[:1], missing_shards=[2]))
    messages = [result.message for suite in xml for test in suite for result in test.result]
    assert (xml.tests, xml.errors, messages) == (2, 1, ["the report lacks shard 2"])


def test_output_cannot_attach_a_file(hostile_report):
    run = hostile_report.runs[0].model_copy(update={"notes": ["[[ATTACHMENT|notes.txt]]"]})
    (test,) = next(iter(parse(Report(runs=[run]))))
    assert "[[ATTACHMENT\\|notes.txt]]" in test.system_out


def test_model_settings_are_listed_once(settings_report):
    assert "".join(junit_report.render(settings_report)).count("top_p") == 1
