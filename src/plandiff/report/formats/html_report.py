"""One self-contained page.

This module renders the HTML report from the files in `page/`. Text from the user's runs is embedded
as JSON, and the page's script inserts it only as text, so none of it is ever parsed as HTML.
"""

import base64
import hashlib
import json
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

from plandiff.compare.result import Report
from plandiff.report import wording
from plandiff.report.table import TableRow, table_rows
from plandiff.report.view import RunView, SuiteView, text_row

_ROWS_SHOWN = 200


def render(report: Report) -> Iterator[str]:
    """Yield the page in pieces, with the suite's summary and every run embedded as JSON."""
    page, style, script = (
        (files(__package__) / "page" / name).read_text("utf-8")
        for name in ("page.html", "page.css", "page.js")
    )
    policy = (
        f"default-src 'none'; style-src {_policy_hash(style)}; script-src {_policy_hash(script)}"
    )
    page = page.replace("@POLICY@", policy).replace("@STYLE@", style).replace("@SCRIPT@", script)
    before, _, after = page.partition("@DATA@")
    suite = SuiteView(report)
    totals = wording.format_run_totals(report)
    if suite.versions:
        totals += f" ({suite.versions})"
    notes = [*(text_row("why", omission) for omission in report.omissions()), *suite.notes]
    if suite.setting_changes:
        notes.append(text_row("model", "\n".join(suite.setting_changes)))
    summary = {
        "passed": suite.passed,
        "headline": suite.headline,
        "totals": totals,
        "causes": [(name, meaning) for name, _, meaning in suite.causes],
        "notes": notes,
        "coverage": suite.coverage,
        "unreached": suite.coverage_rows(None),
    }
    yield f'{before}{{"summary":{_embeddable_json(summary)},"runs":['
    for index, view in enumerate(suite.runs):
        separator = "," if index > 0 else ""
        yield separator + _embeddable_json(_run_data(view))
    yield "]}" + after


def _policy_hash(source: str) -> str:
    """Return the hash by which a Content-Security-Policy allows this inline style or script."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _embeddable_json(value: Any) -> str:
    """Return the value as compact JSON that is safe inside a <script> element."""
    # JSON with no "<" in it cannot close the element that holds it.
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def _run_data(view: RunView) -> dict[str, Any]:
    """Return the data from which the page's script draws one run."""
    run = view.run
    rows = list(table_rows(run))
    shown = _rows_to_show(rows)
    notes = []
    if len(shown) < len(rows):
        notes.append(
            f"The table has {len(shown)} of {len(rows):,} rows; `plandiff explain` shows all."
        )
    causes = list(view.unaccepted_causes)
    if run.unseen:
        causes.append("unseen")
    return {
        "title": view.title,
        "verdict": run.verdict,
        "causes": causes,
        "sdk": [wording.make_visible(trace.sdk) for trace in (run.old, run.modern)],
        "reason": wording.shorten(wording.make_visible(run.reason or ""), 200),
        "blocks": view.detailed_blocks(notes, counts_knock_ons=False),
        "knockOnCount": len(view.knock_ons),
        "knockOns": view.knock_on_blocks(),
        "rows": shown,
    }


def _rows_to_show(rows: list[TableRow]) -> list[TableRow]:
    """Return at most `_ROWS_SHOWN` of a table's rows, in their original order.

    Rows that differ are chosen first. Then come the rows nearest to the end, where the outcome and
    the effects are.
    """
    differing = [index for index, row in enumerate(rows) if row.agreement == "differs"]
    agreeing = [index for index, row in enumerate(rows) if row.agreement != "differs"]
    ranked = [*differing, *reversed(agreeing)]
    return [rows[index] for index in sorted(ranked[:_ROWS_SHOWN])]
