"""This module compares two texts word by word, and marks the places where they differ.

Each changed place keeps some context, and long stretches of other text are folded into an ellipsis.
"""

import re
import unicodedata
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

# "added" and "removed" are for the lines of a diff.
Mark = Literal["", "differs", "quiet", "added", "removed"]


class Span(NamedTuple):
    """A Span is a piece of text with one style, such as highlighted as differing, or dimmed."""

    text: str
    mark: Mark = ""
    # The text that an ellipsis stands for, which the HTML page can show and search.
    folded: str = ""


Line = list[Span]

# A token is a backslash escape, a word or one other character. A long word is split into several
# tokens, so that a change at its end is not folded away.
_TOKEN = re.compile(r"\\.|\w{1,24}|.", re.DOTALL)
_LONGEST_UNFOLDED = 200
_CONTEXT = 30
# Equal text between two changes reads better as part of them, if it is no longer than this.
_LONGEST_BRIDGED_GAP = 2
# The matcher takes quadratic time, so it is given no more tokens than this.
_MAX_TOKENS = 1500


def contrast(old: str, modern: str, width: int) -> tuple[Line, Line]:
    """Return both texts as lines of spans, in which the parts that differ are marked.

    Short texts are kept whole. Longer texts are folded, and once about `width` characters are
    used, the changes that remain are only counted.
    """
    if old == modern:
        line = (
            [Span(old)]
            if len(old) <= width
            else [Span(old[: width - 1]), _ellipsis(old[width - 1 :])]
        )
        return line, line
    fits = max(len(old), len(modern)) <= min(width, _LONGEST_UNFOLDED)
    stretches = _split_into_stretches(_TOKEN.findall(old), _TOKEN.findall(modern))
    changes_left = sum(old_text != modern_text for old_text, modern_text in stretches)
    old_line: Line = []
    modern_line: Line = []
    for index, (old_text, modern_text) in enumerate(stretches):
        if old_text == modern_text:
            # Context is needed only at an end that touches a change.
            head = _CONTEXT if index > 0 else 0
            tail = _CONTEXT if index < len(stretches) - 1 else 0
            context = _fold(Span(old_text), width if fits else head, tail)
            old_line += context
            modern_line += context
            continue
        if not fits and max(_length(old_line), _length(modern_line)) > width:
            noun = "changes" if changes_left > 1 else "change"
            label = f"… and {changes_left:,} more {noun}"
            old_rest, modern_rest = map("".join, zip(*stretches[index:], strict=True))
            old_line.append(Span(label, "quiet", old_rest))
            modern_line.append(Span(label, "quiet", modern_rest))
            break
        changes_left -= 1
        old_change, modern_change = _reveal_lookalikes(old_text, modern_text)
        head = width if fits else width // 2
        old_line += _fold(Span(old_change, "differs"), head, _CONTEXT)
        modern_line += _fold(Span(modern_change, "differs"), head, _CONTEXT)
    return old_line, modern_line


def _ellipsis(folded: str) -> Span:
    return Span("…", "quiet", folded)


def _length(line: Line) -> int:
    """Return the number of characters in a line."""
    return sum(len(span.text) for span in line)


def _split_into_stretches(old: list[str], modern: list[str]) -> list[tuple[str, str]]:
    """Split two lists of tokens into (old text, modern text) pairs, equal and unequal in turn."""
    prefix_size = _common_prefix_size(old, modern)
    suffix_size = _common_prefix_size(old[prefix_size:][::-1], modern[prefix_size:][::-1])
    prefix = "".join(old[:prefix_size])
    suffix = "".join(old[len(old) - suffix_size :])
    old_middle = old[prefix_size : len(old) - suffix_size]
    modern_middle = modern[prefix_size : len(modern) - suffix_size]
    matcher = SequenceMatcher(
        None, old_middle[:_MAX_TOKENS], modern_middle[:_MAX_TOKENS], autojunk=False
    )

    stretches = [(prefix, prefix)]
    old_done = modern_done = 0
    for old_start, modern_start, size in matcher.get_matching_blocks():
        equal = "".join(old_middle[old_start : old_start + size])
        if len(equal) > _LONGEST_BRIDGED_GAP:
            old_change = "".join(old_middle[old_done:old_start])
            modern_change = "".join(modern_middle[modern_done:modern_start])
            stretches += [(old_change, modern_change), (equal, equal)]
            old_done, modern_done = old_start + size, modern_start + size
    stretches.append(("".join(old_middle[old_done:]), "".join(modern_middle[modern_done:])))
    stretches.append((suffix, suffix))
    return [stretch for stretch in stretches if any(stretch)]


def _common_prefix_size(old: list[str], modern: list[str]) -> int:
    """Return how many tokens the two lists share at their start."""
    for index, (old_token, modern_token) in enumerate(zip(old, modern, strict=False)):
        if old_token != modern_token:
            return index
    return min(len(old), len(modern))


def _reveal_lookalikes(old: str, modern: str) -> tuple[str, str]:
    """Return both texts, with spaces or characters spelt out if the texts would look the same."""
    if not (old + modern).strip():
        return old.replace(" ", "␣"), modern.replace(" ", "␣")
    if unicodedata.normalize("NFKC", old) == unicodedata.normalize("NFKC", modern):
        return ascii(old)[1:-1], ascii(modern)[1:-1]
    return old, modern


def _fold(span: Span, head: int, tail: int) -> Line:
    """Return the span's first `head` and last `tail` characters, with an ellipsis between them.

    The cuts fall between words where that is possible. A span that is hardly longer is kept whole.
    """
    text = span.text
    if len(text) <= head + tail + _CONTEXT // 2:
        return [span] if text else []
    start, end = text[:head], text[len(text) - tail :]
    if " " in start:
        start = start[: start.rfind(" ") + 1]
    if " " in end:
        end = end[end.find(" ") :]
    middle = _ellipsis(text[len(start) : len(text) - len(end)])
    parts = span._replace(text=start), middle, span._replace(text=end)
    return [part for part in parts if part.text]
