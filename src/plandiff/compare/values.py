"""Where two encoded values differ, strictly by type."""

from collections.abc import Iterator
from typing import Any

from plandiff.trace import same

Path = list[str | int]

# Stands for an entry that one side lacks, which null would not tell from an entry that is None.
ABSENT = {"$type": "absent", "value": None}


def changes(old: Any, modern: Any, tolerance: float = 0.0) -> Iterator[tuple[Path, Any, Any]]:
    """Each place where the values differ, with what stands there on each side."""
    if same(old, modern):
        return
    found = _deep_changes(old, modern) if type(old) is type(modern) in (dict, list) else []
    # The canonical text decides whether they differ. deepdiff only says where.
    for path, left, right in found or [([], old, modern)]:
        if not _close(left, right, tolerance):
            yield path, left, right


def _close(old: Any, modern: Any, tolerance: float) -> bool:
    return tolerance > 0 and type(old) is type(modern) is float and abs(old - modern) <= tolerance


def _deep_changes(old: Any, modern: Any) -> list[tuple[Path, Any, Any]]:
    # Imported late: it is slow to import, and a suite that passes never needs it.
    from deepdiff import DeepDiff
    from deepdiff.helper import notpresent

    tree = DeepDiff(
        old,
        modern,
        view="tree",
        ignore_private_variables=False,
        zip_ordered_iterables=True,
        threshold_to_diff_deeper=0,
    )
    found = [
        (
            level.path(output_format="list"),
            ABSENT if level.t1 is notpresent else level.t1,
            ABSENT if level.t2 is notpresent else level.t2,
        )
        for levels in tree.values()
        for level in levels
        # deepdiff finds NaN unlike NaN.
        if level.t1 is notpresent or level.t2 is notpresent or not same(level.t1, level.t2)
    ]
    return sorted(found, key=lambda change: [(isinstance(p, str), p) for p in change[0]])
