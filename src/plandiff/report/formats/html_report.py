"""One self-contained page.

Users' text travels as JSON, and the script sets it only as text.
"""

import base64
import hashlib
import itertools
import json
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

from plandiff.compare.differences import Difference
from plandiff.compare.result import Report, RunResult
from plandiff.report import wording
from plandiff.report.rows import step_rows
from plandiff.trace import Call

_VALUE_WIDTH = 400
_DIFFERENCES_SHOWN = 20

# Before the change, the change, and after it.
Line = tuple[str, str, str]


def render(report: Report) -> Iterator[str]:
    page, style, script = (
        (files(__package__) / "page" / name).read_text("utf-8")
        for name in ("page.html", "page.css", "page.js")
    )
    policy = f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}"
    page = page.replace("@POLICY@", policy).replace("@STYLE@", style).replace("@SCRIPT@", script)
    before, _, after = page.partition("@DATA@")
    summary = {
        "passed": report.exit_code() == 0,
        "totals": wording.totals(report),
        "versions": wording.versions(report.runs),
        "notes": [wording.visible(note) for note in (*report.omissions(), *report.notes)],
        "settings": wording.setting_changes(report),
    }
    yield f'{before}{{"summary":{_embedded(summary)},"runs":['
    for index, run in enumerate(report.runs):
        yield ("," if index else "") + _embedded(_run(run))
    yield "]}" + after


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _embedded(value: Any) -> str:
    # With no "<" in it, nothing can close the element that holds it.
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def _run(run: RunResult) -> dict[str, Any]:
    causing = [difference for difference in run.differences if difference.cause != "knock-on"]
    remarks = [("Why", problem) for problem in run.problems] + [("Note", n) for n in run.notes]
    remarks += [("Unseen", line) for line in wording.unseen_of(run)]
    remarks += [("Accepted", run.reason)] if run.reason else []
    return {
        "case": wording.visible(run.case),
        "name": wording.visible(run.key),
        "verdict": run.verdict,
        "causes": run.causes() + ["unseen"] * bool(run.unseen),
        "sdk": [run.old.sdk, run.modern.sdk],
        "remarks": [(label, "\n".join(wording.visible_lines(text))) for label, text in remarks],
        "differences": [_difference(difference) for difference in causing[:_DIFFERENCES_SHOWN]],
        "rows": list(_rows(run)),
        "command": wording.command("explain", run),
    }


def _difference(difference: Difference) -> dict[str, Any]:
    return {
        "place": wording.place_of(difference),
        "sides": wording.contrast(*wording.sides_of(difference), _VALUE_WIDTH),
        "why": wording.shorten(wording.why(difference), 600),
        "fix": "" if difference.accepted else wording.cause_of(difference).remedy,
    }


def _rows(run: RunResult) -> Iterator[dict[str, Any]]:
    rows = [
        (f"{row.number} {row.function}", row.differs, _lanes(_lines(row.old), _lines(row.modern)))
        for row in step_rows(run)
    ]
    old, modern = ({"": wording.outcome_of(trace)} for trace in (run.old, run.modern))
    differs = any(d.is_the_runs_own and d.field != "settings" for d in run.differences)
    marks = itertools.chain(["first"], itertools.repeat("differs"))
    for label, marked, sides in [*rows, ("outcome", differs, _lanes(old, modern))]:
        yield {
            "label": wording.visible(label),
            "mark": next(marks) if marked else "",
            "sides": sides,
        }


def _lines(call: Call | None) -> dict[str, str]:
    return wording.lines_of(call) if call else {}


def _lanes(old: dict[str, str], modern: dict[str, str]) -> tuple[list[Line], list[Line]]:
    contrasts = {
        key: wording.contrast(
            old.get(key) or modern[key], modern.get(key) or old[key], _VALUE_WIDTH
        )
        for key in old | modern
    }
    return [contrasts[key][0] for key in old], [contrasts[key][1] for key in modern]
