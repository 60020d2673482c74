"""JUnit XML, for a CI's test view.

This module renders each case as a test suite, and each run as a test. All text goes through
`make_visible`, which leaves no character that XML forbids.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from plandiff.compare.result import Report, RunResult
from plandiff.report import wording
from plandiff.report.view import RunView, SuiteView, plain_lines
from plandiff.report.wording import make_visible

_TAG_BY_VERDICT = {"diverged": "failure", "unmet": "failure", "error": "error"}
_OUTPUT_SHOWN = 10_000


def render(report: Report) -> Iterator[str]:
    """Yield the XML document in pieces, one test suite at a time."""
    runs_by_case: defaultdict[str, list[RunResult]] = defaultdict(list)
    for run in report.runs:
        runs_by_case[run.case].append(run)
    totals = _count_attributes(report.runs, report)
    counts = " ".join(f'{name}="{value}"' for name, value in totals.items())
    yield f'<?xml version="1.0" encoding="utf-8"?>\n<testsuites name="plandiff" {counts}>\n'
    for case, runs in runs_by_case.items():
        suite = Element("testsuite", _count_attributes(runs), name=make_visible(case))
        suite.extend(map(_test_element, runs))
        yield _serialize(suite)
    suite_wide = _suite_wide_element(report)
    if len(suite_wide) > 0:
        yield _serialize(suite_wide)
    yield "</testsuites>\n"


def _count_attributes(runs: Sequence[RunResult], report: Report | None = None) -> dict[str, str]:
    """Return a test suite's `tests`, `failures`, `errors` and `skipped` attributes.

    If `report` is given, each of its omissions, such as a missing shard, counts as a test with an
    error, and a failure of its coverage as a test that failed. Nothing is ever skipped.
    """
    tags = [_TAG_BY_VERDICT.get(run.verdict) for run in runs]
    if report:
        tags += ["error" for _ in report.omissions()]
        if report.coverage_failure():
            tags.append("failure")
    return {
        "tests": str(len(tags)),
        "failures": str(tags.count("failure")),
        "errors": str(tags.count("error")),
        "skipped": "0",
    }


def _test_element(run: RunResult) -> Element:
    """Return a run's <testcase>, which holds a <failure> or an <error> if the run failed."""
    case = make_visible(run.case)
    test = Element(
        "testcase", classname=case, name=make_visible(run.key), file=case, line=str(run.line)
    )
    view = RunView(run)
    details = plain_lines(view.brief_rows())
    if run.passed:
        _add_output(test, details)
        return test
    outcome = SubElement(
        test, _TAG_BY_VERDICT[run.verdict], type=run.verdict, message=view.one_line_reason
    )
    outcome.text = "\n".join(details)
    _add_output(test, list(_printed_lines(run)))
    return test


def _printed_lines(run: RunResult) -> Iterator[str]:
    """Yield the lines that each side printed, under a heading that names the side."""
    for side, trace in (("old", run.old), ("modern", run.modern)):
        if trace.output:
            yield f"The {side} side printed:"
            yield from wording.visible_lines(wording.shorten(trace.output, _OUTPUT_SHOWN))


def _suite_wide_element(report: Report) -> Element:
    """Return a <testsuite> for what belongs to no single run: omissions, coverage and notes.

    An omission, such as a missing shard, becomes an error so that a CI's test view shows it.
    """
    suite = Element("testsuite", _count_attributes([], report), name="plandiff")
    for omission in report.omissions():
        test = SubElement(suite, "testcase", classname="plandiff", name=omission)
        SubElement(test, "error", type="incomplete", message=omission)
    view = SuiteView(report)
    coverage = [view.coverage, *plain_lines(view.coverage_rows(None))] if view.coverage else []
    if failure := report.coverage_failure():
        test = SubElement(suite, "testcase", classname="plandiff", name="changed lines")
        SubElement(test, "failure", type="coverage", message=failure).text = "\n".join(coverage)
    settings = [f"model setting {change}" for change in view.setting_changes]
    _add_output(suite, [*coverage, *settings, *map(make_visible, report.notes)])
    return suite


def _add_output(parent: Element, lines: Sequence[str]) -> None:
    """Add the lines to the element as its <system-out>, unless there are none."""
    if lines:
        SubElement(parent, "system-out").text = "\n".join(lines)


def _serialize(suite: Element) -> str:
    """Return a test suite's element as indented XML text."""
    indent(suite)
    # Jenkins and GitLab would take this mark as an order to attach the file that follows it.
    return tostring(suite, encoding="unicode").replace("[[ATTACHMENT|", "[[ATTACHMENT\\|") + "\n"
