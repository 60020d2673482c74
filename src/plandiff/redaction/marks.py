"""Make, fill and match marks. A mark is the text `[redacted:NAME]` that replaces a secret.

The environment variable PLANDIFF_SECRET_NAME gives the mark its value again for a run.
"""

import os
import re
from collections.abc import Mapping

from plandiff.worker.placeholders import REDACTION_MARK_START

START = REDACTION_MARK_START
MARK = re.compile(r"(\[redacted:[A-Z0-9_]+\])")
_VARIABLE_PREFIX = "PLANDIFF_SECRET_"


def mark_for(name: str) -> str:
    """Return the mark `[redacted:NAME]` for a name."""
    return f"{START}{name}]"


def name_of(mark: str) -> str:
    """Return the NAME in the mark `[redacted:NAME]`."""
    return mark[len(START) : -1]


def variable_for(mark: str) -> str:
    """Return the name of the environment variable that supplies the value of `mark`."""
    return _VARIABLE_PREFIX + name_of(mark)


def supplied_secrets() -> dict[str, str]:
    """Return the secrets that PLANDIFF_SECRET_* environment variables supply, by mark."""
    return {
        mark_for(name.removeprefix(_VARIABLE_PREFIX)): value
        for name, value in sorted(os.environ.items())
        # CI sets the variable of a secret that it does not have to the empty string.
        if name.startswith(_VARIABLE_PREFIX) and value
    }


def key_by_mark(values: Mapping[str, str]) -> dict[str, str]:
    """Return `values` with each key, which is a name, replaced by the mark for that name."""
    return {mark_for(name): value for name, value in values.items()}


def fill(text: str, values: Mapping[str, str]) -> str:
    """Return `text` with each mark replaced by its entry in `values`. Other marks stay."""
    return MARK.sub(lambda match: values.get(match[0], match[0]), text)


def match_marks(marked: str, text: str) -> list[tuple[str, str]] | None:
    """Match `text` against `marked`, in which each mark stands for any non-empty text.

    Return a (mark, matched text) pair for each occurrence of a mark, in order. Return None if the
    two differ outside the marks.
    """
    # After the prefix, marks alternate with the literal text that follows each.
    prefix, *pieces = MARK.split(marked)
    if not pieces or not text.startswith(prefix) or not text.endswith(pieces[-1]):
        return [] if marked == text else None
    pairs = []
    start = len(prefix)
    suffix_start = len(text) - len(pieces[-1])
    for index in range(0, len(pieces), 2):
        mark, literal = pieces[index : index + 2]
        # A mark in `text` is matched whole.
        mark_in_text = MARK.match(text, start)
        earliest_end = mark_in_text.end() if mark_in_text else start + 1
        is_last = index + 2 == len(pieces)
        end = suffix_start if is_last else text.find(literal, earliest_end, suffix_start)
        if end < earliest_end:
            return None
        pairs.append((mark, text[start:end]))
        start = end + len(literal)
    return pairs
