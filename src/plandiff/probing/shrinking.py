"""Making arguments smaller while they still show a difference.

Hypothesis can shrink only what it drew itself, and the case's own values and the troublemakers
need shrinking too.
"""

from collections.abc import Callable, Iterator, Set
from typing import Any

from plandiff.probing.inputs import Arguments
from plandiff.trace import canonical

# For one finding. Each try is a run on both sides.
_MOST_TRIES = 150


def shrink(arguments: Arguments, keep: Set[str], shows: Callable[[Arguments], bool]) -> Arguments:
    """The names in `keep` stay, since the plan's callers always pass them."""
    tried = {canonical(arguments)}
    while True:
        for candidate in _smaller_entries(arguments, keep):
            if len(tried) > _MOST_TRIES:
                return arguments
            if canonical(candidate) not in tried:
                tried.add(canonical(candidate))
                if shows(candidate):
                    arguments = candidate
                    break
        else:
            return arguments


def _smaller_entries(entries: Arguments, keep: Set[str]) -> Iterator[Arguments]:
    for name in sorted(entries.keys() - keep):
        yield {key: value for key, value in entries.items() if key != name}
    for name, value in entries.items():
        yield from (entries | {name: smaller} for smaller in _smaller(value))


def _smaller(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        yield from _smaller_entries(value, frozenset())
    elif isinstance(value, str | list):
        size = len(value)
        while size:
            yield from (value[:at] + value[at + size :] for at in range(0, len(value), size))  # type: ignore[operator]
            size //= 2
        yield from _plainer(value)
    elif value and not isinstance(value, bool):
        yield from (type(value)(n) for n in (0, 1, int(value / 2)) if abs(n) < abs(value))


def _plainer(value: str | list[Any]) -> Iterator[Any]:
    for at, item in enumerate(value):
        if isinstance(value, list):
            yield from ([*value[:at], smaller, *value[at + 1 :]] for smaller in _smaller(item))
        elif item != "a":
            plainer = "a" if item == " " else "a "
            yield from (value[:at] + char + value[at + 1 :] for char in plainer)
