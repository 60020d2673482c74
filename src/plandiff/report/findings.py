"""What `plandiff check` prints and writes, and the notes that `explain` shows."""

import json
from collections import defaultdict
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from plandiff.checks.rules import Finding, Location, Review
from plandiff.report import wording
from plandiff.report.terminal import print_block
from plandiff.report.view import Row, said

FORMAT = 1
_COLOURS = {"error": "red", "warning": "yellow", "advice": "cyan"}
_ADVICE_SHOWN = 3
_MESSAGE_WIDTH = 600


def print_review(console: Console, review: Review) -> None:
    """The gravest last, where a terminal leaves them in sight."""
    advice: defaultdict[str, list[Finding]] = defaultdict(list)
    for finding in review.of("advice"):
        advice[finding.rule].append(finding)
    for rule, findings in advice.items():
        _print_block(console, "advice", rule, _advice_rows(findings))
    for finding in [*review.of("warning"), *review.of("error")]:
        rows = [said("why", _one_line(_with_step(finding))), said("fix", _one_line(finding.remedy))]
        _print_block(console, finding.severity, f"{finding.location}  {finding.rule}", rows)
    for failure, location in review.unchecked.items():
        why = said("why", f"the code does not load on the old side: {failure}")
        _print_block(console, "error", f"{location}  not checked", [why])
    console.print(Text(_totals(review), "bold red" if review.exit_code() else "bold green"))


def note(finding: Finding) -> str:
    return _one_line(f"{finding.rule}: {_with_step(finding).removesuffix('.')}. {finding.remedy}")


def render_json(review: Review) -> str:
    findings = [
        {
            "rule": finding.rule,
            "severity": finding.severity,
            **_place(finding.location),
            "step": finding.step,
            "message": finding.message,
            "remedy": finding.remedy,
        }
        for finding in review.findings
    ]
    unchecked = [{**_place(place), "message": why} for why, place in review.unchecked.items()]
    report = {"format": FORMAT, "cases": review.cases, "findings": findings, "unchecked": unchecked}
    return json.dumps(report, indent=2) + "\n"


def _place(location: Location) -> dict[str, object]:
    return {"file": location.file.as_posix(), "line": location.line, "column": location.column}


def _print_block(console: Console, severity: str, title: str, rows: Sequence[Row]) -> None:
    print_block(console, severity, _COLOURS[severity], wording.visible(title), rows)


def _advice_rows(findings: Sequence[Finding]) -> list[Row]:
    shown = findings[:_ADVICE_SHOWN]
    rows = [
        said("at", wording.shorten(_one_line(f"{f.location}: {f.message}"), 200)) for f in shown
    ]
    if left := len(findings) - len(shown):
        rows.append(said("more", f"{left:,} more, which --json lists"))
    return [*rows, said("fix", findings[0].remedy)]


def _with_step(finding: Finding) -> str:
    return f"in step {finding.step}, {finding.message}" if finding.step else finding.message


def _one_line(text: str) -> str:
    return wording.shorten(wording.visible(text), _MESSAGE_WIDTH)


def _totals(review: Review) -> str:
    counts = [wording.count(len(review.of(kind)), kind) for kind in ("error", "warning")]
    if review.unchecked:
        counts.append("and code that could not be checked")
    return f"{wording.count(review.cases, 'case')}: {', '.join(counts)}"
