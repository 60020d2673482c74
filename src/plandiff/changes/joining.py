"""This module joins the coverage of several sets of runs, such as the shards of one suite."""

from collections import defaultdict
from collections.abc import Sequence

from plandiff.compare.differences import CodeLines
from plandiff.compare.result import Coverage, UnseenCode

# A part is a file with None, or a notebook with the number of one of its cells.
_Part = tuple[str, int | None]
_Line = tuple[_Part, int]


def join(
    measured: Sequence[tuple[Coverage, Sequence[UnseenCode]]],
) -> tuple[Coverage, list[UnseenCode]]:
    """Return the coverage of all these sets of runs together, and what none of them reached.

    The result is partial in each way that any set is, and as strict as the strictest.
    """
    counted: defaultdict[_Part, set[int]] = defaultdict(set)
    for coverage, _ in measured:
        for file in coverage.files:
            counted[file.file, file.cell].update(file.lines)
    unreached = _unreached_by_all(measured, counted)
    changed = sum(map(len, counted.values()))
    joined = Coverage(
        changed=changed,
        ran=changed
        - sum(line in counted[part] and not entry.ran for (part, line), entry in unreached.items()),
        files=[
            CodeLines(file=file, cell=cell, lines=sorted(counted[file, cell]))
            for file, cell in counted
        ],
        partial=sorted({reason for coverage, _ in measured for reason in coverage.partial}),
        minimum=max(coverage.minimum for coverage, _ in measured),
        unseen_fails=any(coverage.unseen_fails for coverage, _ in measured),
    )
    grouped: dict[object, UnseenCode] = {}
    for (part, line), entry in sorted(unreached.items(), key=_in_order_of_lines):
        key = part, entry.detail, entry.block
        grouped.setdefault(key, entry.model_copy(update={"lines": []})).lines.append(line)
    return joined, list(grouped.values())


def _unreached_by_all(
    measured: Sequence[tuple[Coverage, Sequence[UnseenCode]]], counted: dict[_Part, set[int]]
) -> dict[_Line, UnseenCode]:
    """Return each line that no set of runs reached, with the entry of the set that came nearest."""
    listed_by_set = [
        {((entry.file, entry.cell), line): entry for entry in unseen for line in entry.lines}
        for _, unseen in measured
    ]
    unreached: dict[_Line, UnseenCode] = {}
    for listed in listed_by_set:
        for line, entry in listed.items():
            if line not in unreached or entry.block > unreached[line].block:
                unreached[line] = entry
    for (coverage, _), listed in zip(measured, listed_by_set, strict=True):
        counted_here = {(file.file, file.cell): set(file.lines) for file in coverage.files}
        for part, number in list(unreached.keys() - listed.keys()):
            # A set says nothing of a file that it lacks, or of a line that only another counts.
            if part in counted_here and (
                number in counted_here[part] or number not in counted[part]
            ):
                del unreached[part, number]
    return unreached


def _in_order_of_lines(item: tuple[_Line, UnseenCode]) -> tuple[str, int, int]:
    ((file, cell), line), _ = item
    return file, cell or 0, line
