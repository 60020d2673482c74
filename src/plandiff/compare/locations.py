"""This module finds the lines of the user's code that are behind each difference.

It also cuts an excerpt out of two texts that were too long to be kept in a trace.
"""

import os
import re
from collections.abc import Iterator
from typing import Any

from plandiff.cases.project import Side
from plandiff.compare.differences import Difference, Excerpt, Location
from plandiff.compare.evidence import Evidence
from plandiff.trace import Call, OutputPart, Trace, canonical
from plandiff.worker.wire import Site

# An excerpt has this many lines on each side of the change, and at most this many characters.
_CONTEXT_LINES = 2
_CONTEXT_CHARACTERS = 1000
_DIGEST = re.compile(r"\b[0-9a-f]{64}\b")
_WORD_BREAK = re.compile(r"""[\s,"']""")


def add_locations(evidence: Evidence, differences: list[Difference]) -> None:
    """Set `locations`, `moment` and `excerpt` on each difference.

    The locations are the modern side's, unless only the old side has the call or the request.
    """
    for difference in differences:
        if digest_texts := _texts_behind_digests(evidence, difference):
            difference.excerpt = _excerpt(*digest_texts)
        side: Side = "modern"
        sites = list(_sites(evidence, difference, side))
        # A report's reader works on the modern code, so the old code is the last resort.
        if not sites:
            side = "old"
            sites = list(_sites(evidence, difference, side))
        difference.locations = [
            Location(
                file=path_in_reports(site.file),
                cell=site.cell,
                lines=[site.line],
                side=side,
                role=role,
            )
            for role, site in sites
        ]
        difference.moment = _moment(evidence, difference, sites if side == "modern" else [])
    _fold_beside_excerpts(differences)


def _fold_beside_excerpts(differences: list[Difference]) -> None:
    """Make knock-ons of the changes to a digest's length and start, if it has an excerpt."""
    digests = [
        (d.field, d.path[:-1]) for d in differences if d.excerpt and d.path[-1:] == ["sha256"]
    ]
    for difference in differences:
        if not difference.excerpt and (difference.field, difference.path[:-1]) in digests:
            difference.cause, difference.why, difference.remedy = "knock-on", "", ""


def path_in_reports(file: str | os.PathLike[str]) -> str:
    """Return the path by which reports name one of the user's files."""
    return os.path.relpath(os.path.realpath(file)).replace(os.sep, "/")


def common_start(first: str, second: str) -> str:
    """Return the longest text with which both texts begin."""
    return os.path.commonprefix([first, second])  # noqa: RUF071


def _sites(evidence: Evidence, difference: Difference, side: Side) -> Iterator[tuple[Any, Site]]:
    """Yield the role and the site of each of one side's lines that is behind a difference."""
    index = 0 if side == "old" else 1
    trace, call = (evidence.old, evidence.modern)[index], evidence.calls(difference)[index]
    candidates: dict[str, Site | None] = {}
    if exchange := difference.exchanges[index]:
        candidates["requested"] = exchange.site
    elif difference.is_one_sided_request:
        return
    if call:
        if difference.field in ("error", "call"):
            candidates["raised"] = call.raised_at
        if not candidates.get("requested"):
            candidates["called"] = call.caller
        candidates["defined"] = call.definition
    elif difference.is_run_level and difference.field in ("error", "status", "load"):
        candidates["raised"] = trace.raised_at
    elif difference.field == "result":
        part_index = difference.parts[index]
        if part_index is not None and part_index < len(trace.parts):
            candidates = _output_sites(evidence, difference, trace.parts[part_index])
    yield from ((role, site) for role, site in candidates.items() if site)


def _output_sites(
    evidence: Evidence, difference: Difference, part: OutputPart
) -> dict[str, Site | None]:
    """Return, by its role, the line that printed the first changed character of a part of output.

    If the change is not in printed text, the line is that of the cell or of the visit's handler.
    """
    is_printed = len(difference.path) <= 1 or difference.path[1] == "output"
    if not (is_printed and part.writes):
        is_cell = part.site is not None and part.site.cell is not None
        return {"shown" if is_cell else "served": part.site}
    texts = _texts_behind_digests(evidence, difference) or (difference.old, difference.modern)
    position = 0, 0
    if all(isinstance(text, str) for text in texts):
        before = common_start(*texts)
        position = before.count("\n"), len(before.rpartition("\n")[2])
    earlier_writers = [site for start, site in part.writes if start <= position]
    return {"printed": earlier_writers[-1] if earlier_writers else part.writes[0][1]}


def _moment(evidence: Evidence, difference: Difference, sites: list[tuple[Any, Site]]) -> int:
    """Return the modern side's moment at a difference, or 0 if that is the end of the run."""
    call: Call | None = evidence.calls(difference)[1]
    by_role = dict(sites)
    for role in ("requested", "printed", "shown", "served"):
        if role in by_role:
            return by_role[role].moment
    if call is None:
        return 0
    return call.began if difference.field in ("received", "call") else call.ended


def _texts_behind_digests(evidence: Evidence, difference: Difference) -> tuple[str, str] | None:
    """Return a difference's old and modern text, if either is a digest of a text that was kept."""
    if not (evidence.old.long_texts or evidence.modern.long_texts):
        return None
    old = _text_behind(difference.old, evidence.old)
    modern = _text_behind(difference.modern, evidence.modern)
    if old is None and modern is None:
        return None
    return old or _as_text(difference.old), modern or _as_text(difference.modern)


def _text_behind(value: Any, trace: Trace) -> str | None:
    """Return the long text whose digest is in `value`, or None if there is none."""
    digests = _DIGEST.findall(canonical(value))
    return next((trace.long_texts[d] for d in digests if d in trace.long_texts), None)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else canonical(value)


def _excerpt(old: str, modern: str) -> Excerpt:
    """Return the lines of both texts around the first place at which they differ."""
    position = len(common_start(old, modern))
    line = old.count("\n", 0, position) + 1
    return Excerpt(line=line, old=_around(old, position), modern=_around(modern, position))


def _around(text: str, position: int) -> str:
    """Return the few lines of a text around a position.

    A very long line is cut between words, since the redactor would not know a part of a secret.
    """
    start, end = max(position - _CONTEXT_CHARACTERS, 0), position + _CONTEXT_CHARACTERS
    before, after = text[start:position], text[position:end]
    if start > 0 and (first_break := _WORD_BREAK.search(before)):
        before = before[first_break.end() :]
    if end < len(text) and (breaks := list(_WORD_BREAK.finditer(after))):
        after = after[: breaks[-1].start()]
    lines_before = before.split("\n")[-_CONTEXT_LINES - 1 :]
    lines_after = after.split("\n")[: _CONTEXT_LINES + 1]
    excerpt = "\n".join(lines_before) + "\n".join(lines_after)
    return excerpt.encode(errors="backslashreplace").decode()
