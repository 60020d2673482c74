"""One self-contained page.

Users' text travels as JSON, and the script sets it only as text.
"""

import base64
import hashlib
import json
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

from plandiff.compare.result import Report
from plandiff.report import wording
from plandiff.report.table import TableRow, table_of
from plandiff.report.view import RunView, SuiteView, said

_ROWS_SHOWN = 200


def render(report: Report) -> Iterator[str]:
    page, style, script = (
        (files(__package__) / "page" / name).read_text("utf-8")
        for name in ("page.html", "page.css", "page.js")
    )
    policy = f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}"
    page = page.replace("@POLICY@", policy).replace("@STYLE@", style).replace("@SCRIPT@", script)
    before, _, after = page.partition("@DATA@")
    suite = SuiteView(report)
    settings = [said("model", "\n".join(suite.settings))] if suite.settings else []
    summary = {
        "passed": suite.passed,
        "headline": suite.headline,
        "totals": wording.totals(report) + f" ({suite.versions})" * bool(suite.versions),
        "causes": [(name, meaning) for name, _, meaning in suite.causes],
        "notes": [*(said("why", text) for text in report.omissions()), *suite.notes, *settings],
    }
    yield f'{before}{{"summary":{_embedded(summary)},"runs":['
    for index, view in enumerate(suite.runs):
        yield ("," if index else "") + _embedded(_run(view))
    yield "]}" + after


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _embedded(value: Any) -> str:
    # With no "<" in it, nothing can close the element that holds it.
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def _run(view: RunView) -> dict[str, Any]:
    run, rows = view.run, list(table_of(view.run))
    shown = _most_telling(rows)
    limit = f"The table has {len(shown)} of {len(rows):,} rows; `plandiff explain` shows all."
    return {
        "title": view.title,
        "verdict": run.verdict,
        "causes": view.open_causes + ["unseen"] * bool(run.unseen),
        "sdk": [wording.visible(trace.sdk) for trace in (run.old, run.modern)],
        "blocks": view.blocks([limit] * (len(shown) < len(rows))),
        "rows": shown,
    }


def _most_telling(rows: list[TableRow]) -> list[TableRow]:
    """Those that differ, and then the nearest to the end, where the outcome and the effects are."""
    ranked = sorted(
        range(len(rows)), key=lambda n: (not rows[n].differs, n if rows[n].differs else -n)
    )
    return [rows[n] for n in sorted(ranked[:_ROWS_SHOWN])]
