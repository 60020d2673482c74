"""JUnit XML, for a CI's test view.

A case is a test suite, and a run is a test.
All text goes through `visible`, which leaves no character that XML forbids.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from plandiff.compare.result import Report, RunResult
from plandiff.report import wording
from plandiff.report.view import RunView, SuiteView, plain_lines
from plandiff.report.wording import visible

_OUTCOMES = {"diverged": "failure", "unmet": "failure", "error": "error"}
_OUTPUT_SHOWN = 10_000


def render(report: Report) -> Iterator[str]:
    cases: defaultdict[str, list[RunResult]] = defaultdict(list)
    for run in report.runs:
        cases[run.case].append(run)
    counts = " ".join(
        f'{k}="{v}"' for k, v in _counts(report.runs, len(report.omissions())).items()
    )
    yield f'<?xml version="1.0" encoding="utf-8"?>\n<testsuites name="plandiff" {counts}>\n'
    for case, runs in cases.items():
        suite = Element("testsuite", _counts(runs), name=visible(case))
        suite.extend(map(_test, runs))
        yield _text(suite)
    if len(whole := _whole_suite(report)):
        yield _text(whole)
    yield "</testsuites>\n"


def _counts(runs: Sequence[RunResult], omissions: int = 0) -> dict[str, str]:
    outcomes = [_OUTCOMES.get(run.verdict) for run in runs] + ["error"] * omissions
    return {
        "tests": str(len(outcomes)),
        "failures": str(outcomes.count("failure")),
        "errors": str(outcomes.count("error")),
        "skipped": "0",
    }


def _test(run: RunResult) -> Element:
    case = visible(run.case)
    test = Element("testcase", classname=case, name=visible(run.key), file=case, line=str(run.line))
    view = RunView(run)
    details = plain_lines(view.brief())
    if run.passed:
        _add_output(test, details)
        return test
    outcome = SubElement(test, _OUTCOMES[run.verdict], type=run.verdict, message=view.reason)
    outcome.text = "\n".join(details)
    _add_output(test, list(_printed(run)))
    return test


def _printed(run: RunResult) -> Iterator[str]:
    for side, trace in (("old", run.old), ("modern", run.modern)):
        if trace.output:
            yield f"The {side} side printed:"
            yield from wording.visible_lines(wording.shorten(trace.output, _OUTPUT_SHOWN))


def _whole_suite(report: Report) -> Element:
    """What belongs to no one run. A omission is an error, so that a CI's test view shows it."""
    suite = Element("testsuite", _counts([], len(report.omissions())), name="plandiff")
    for omission in report.omissions():
        test = SubElement(suite, "testcase", classname="plandiff", name=omission)
        SubElement(test, "error", type="incomplete", message=omission)
    settings = [f"model setting {change}" for change in SuiteView(report).settings]
    _add_output(suite, [*settings, *map(visible, report.notes)])
    return suite


def _add_output(parent: Element, lines: Sequence[str]) -> None:
    if lines:
        SubElement(parent, "system-out").text = "\n".join(lines)


def _text(suite: Element) -> str:
    indent(suite)
    # Jenkins and GitLab would take this mark as an order to attach the file that follows it.
    return tostring(suite, encoding="unicode").replace("[[ATTACHMENT|", "[[ATTACHMENT\\|") + "\n"
