"""This module shows the findings of `plandiff check`: printed, as JSON, or as notes to a run."""

import json
from collections import defaultdict
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from plandiff.checks.rules import Finding, Location, Review
from plandiff.report import wording
from plandiff.report.terminal import print_block
from plandiff.report.view import Row, text_row

FORMAT = 1
_COLOURS = {"error": "red", "warning": "yellow", "advice": "cyan"}
_ADVICE_SHOWN = 3
_MESSAGE_WIDTH = 600


def print_review(console: Console, review: Review) -> None:
    """Print the advice, the warnings, the errors, any code that was not checked, and the totals.

    The gravest findings come last, where a terminal leaves them in sight.
    """
    advice_by_rule: defaultdict[str, list[Finding]] = defaultdict(list)
    for finding in review.of("advice"):
        advice_by_rule[finding.rule].append(finding)
    for rule, findings in advice_by_rule.items():
        _print_block(console, "advice", rule, _advice_rows(findings))
    for finding in [*review.of("warning"), *review.of("error")]:
        rows = [
            text_row("why", _one_line(_message_with_step(finding))),
            text_row("fix", _one_line(finding.remedy)),
        ]
        _print_block(console, finding.severity, f"{finding.location}  {finding.rule}", rows)
    for failure, location in review.unchecked.items():
        why = text_row("why", f"the code does not load on the old side: {failure}")
        _print_block(console, "error", f"{location}  not checked", [why])
    console.print(Text(_format_totals(review), "bold red" if review.exit_code() else "bold green"))


def format_note(finding: Finding) -> str:
    """Return a finding's rule, message and remedy on one line, as `plandiff explain` shows it."""
    message = _message_with_step(finding).removesuffix(".")
    return _one_line(f"{finding.rule}: {message}. {finding.remedy}")


def render_json(review: Review) -> str:
    """Return the text of the file that `plandiff check --json` writes."""
    findings = [
        {
            "rule": finding.rule,
            "severity": finding.severity,
            **_location_fields(finding.location),
            "step": finding.step,
            "message": finding.message,
            "remedy": finding.remedy,
        }
        for finding in review.findings
    ]
    unchecked = [
        {**_location_fields(location), "message": failure}
        for failure, location in review.unchecked.items()
    ]
    report = {"format": FORMAT, "cases": review.cases, "findings": findings, "unchecked": unchecked}
    return json.dumps(report, indent=2) + "\n"


def _location_fields(location: Location) -> dict[str, object]:
    """Return a location as the `file`, `line` and `column` keys of a JSON object."""
    return {"file": location.file.as_posix(), "line": location.line, "column": location.column}


def _print_block(console: Console, severity: str, title: str, rows: Sequence[Row]) -> None:
    """Print the rows under a heading that has the severity's colour."""
    print_block(console, severity, _COLOURS[severity], wording.make_visible(title), rows)


def _advice_rows(findings: Sequence[Finding]) -> list[Row]:
    """Return the rows for one rule's advice: its first few places, a count of the rest, the fix."""
    shown = findings[:_ADVICE_SHOWN]
    rows = []
    for finding in shown:
        line = _one_line(f"{finding.location}: {finding.message}")
        rows.append(text_row("at", wording.shorten(line, 200)))
    if hidden_count := len(findings) - len(shown):
        rows.append(text_row("more", f"{hidden_count:,} more, which --json lists"))
    return [*rows, text_row("fix", findings[0].remedy)]


def _message_with_step(finding: Finding) -> str:
    """Return the finding's message, after the number of its step if it is about a step."""
    return f"in step {finding.step}, {finding.message}" if finding.step else finding.message


def _one_line(text: str) -> str:
    """Return the text as one line of limited length, with unprintable characters escaped."""
    return wording.shorten(wording.make_visible(text), _MESSAGE_WIDTH)


def _format_totals(review: Review) -> str:
    """Return the closing line, which counts the cases, the errors and the warnings."""
    counts = [wording.format_count(len(review.of(kind)), kind) for kind in ("error", "warning")]
    if review.unchecked:
        counts.append("and code that could not be checked")
    return f"{wording.format_count(review.cases, 'case')}: {', '.join(counts)}"
