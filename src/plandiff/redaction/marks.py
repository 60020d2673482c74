"""The mark that stands for a secret, and the variable that can give it its value again."""

import os
import re
from collections.abc import Mapping

from plandiff.worker.placeholders import MARK_START

START = MARK_START
MARK = re.compile(r"(\[redacted:[A-Z0-9_]+\])")
_VARIABLE = "PLANDIFF_SECRET_"


def mark_for(name: str) -> str:
    return f"{START}{name}]"


def name_of(mark: str) -> str:
    return mark[len(START) : -1]


def variable_for(mark: str) -> str:
    return _VARIABLE + name_of(mark)


def supplied() -> dict[str, str]:
    """The values that the environment gives, by mark. CI sets a secret that it lacks to nothing."""
    names = sorted(name for name in os.environ if name.startswith(_VARIABLE) and os.environ[name])
    return {mark_for(name.removeprefix(_VARIABLE)): os.environ[name] for name in names}


def by_mark(by_name: Mapping[str, str]) -> dict[str, str]:
    return {mark_for(name): value for name, value in by_name.items()}


def fill(text: str, values: Mapping[str, str]) -> str:
    return MARK.sub(lambda found: values.get(found[0], found[0]), text)


def bind(marked: str, text: str) -> list[tuple[str, str]] | None:
    """Each mark with what `text` has in its place, or None if they differ anywhere else."""
    first, *rest = MARK.split(marked)
    if not rest or not text.startswith(first) or not text.endswith(rest[-1]):
        return [] if marked == text else None
    bound, at, stop = [], len(first), len(text) - len(rest[-1])
    for index in range(0, len(rest), 2):
        mark, following = rest[index : index + 2]
        least = own.end() if (own := MARK.match(text, at)) else at + 1
        end = stop if index + 2 == len(rest) else text.find(following, least, stop)
        if end < least:
            return None
        bound.append((mark, text[at:end]))
        at = end + len(following)
    return bound
