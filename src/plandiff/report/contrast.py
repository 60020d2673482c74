"""Two texts, word by word: every place where they differ with its context, and the rest folded."""

import re
import unicodedata
from difflib import SequenceMatcher
from typing import Literal, NamedTuple


class Span(NamedTuple):
    text: str
    mark: Literal["", "differs", "quiet"] = ""


Line = list[Span]

FOLD = Span("…", "quiet")

# An escape, a word or one other character. A long word is several, so that its end is not folded.
_TOKEN = re.compile(r"\\.|\w{1,24}|.", re.DOTALL)
_SHORT = 200
_CONTEXT = 30
# What is equal between two changes reads better as part of them, if it is no longer than this.
_BRIDGED = 2
# The matcher takes quadratic time.
_MOST_TOKENS = 1500


def contrast(old: str, modern: str, width: int) -> tuple[Line, Line]:
    """Short texts stand whole. Of longer ones, the changes take about `width` at most."""
    fits = max(len(old), len(modern)) <= min(width, _SHORT)
    if old == modern:
        line = [Span(old)] if len(old) <= width else [Span(old[: width - 1]), FOLD]
        return line, line
    pieces = _pieces(_TOKEN.findall(old), _TOKEN.findall(modern))
    changes = sum(left != right for left, right in pieces)
    lines: tuple[Line, Line] = [], []
    for index, pair in enumerate(pieces):
        is_change = pair[0] != pair[1]
        if is_change and not fits and max(sum(len(s.text) for s in line) for line in lines) > width:
            rest = Span(f"… and {changes:,} more change{'s' * (changes > 1)}", "quiet")
            return [*lines[0], rest], [*lines[1], rest]
        changes -= is_change
        for line, text in zip(lines, _legible(*pair) if is_change else pair, strict=True):
            if is_change:
                line += _folded(Span(text, "differs"), width if fits else width // 2, _CONTEXT)
            else:
                head, tail = _CONTEXT * (index > 0), _CONTEXT * (index < len(pieces) - 1)
                line += _folded(Span(text), width if fits else head, tail)
    return lines


def _pieces(old: list[str], modern: list[str]) -> list[tuple[str, str]]:
    """What stands on each side, in stretches that are equal or not in turn."""
    start = _shared_start(old, modern)
    end = _shared_start(old[start:][::-1], modern[start:][::-1])
    left, right = old[start : len(old) - end], modern[start : len(modern) - end]
    a, b = left[:_MOST_TOKENS], right[:_MOST_TOKENS]
    blocks = SequenceMatcher(None, a, b, autojunk=False).get_matching_blocks()
    pieces, i, j = [("".join(old[:start]),) * 2], 0, 0
    for block in blocks:
        if len(equal := "".join(a[block.a : block.a + block.size])) > _BRIDGED:
            pieces += [("".join(a[i : block.a]), "".join(b[j : block.b])), (equal, equal)]
            i, j = block.a + block.size, block.b + block.size
    pieces += [("".join(left[i:]), "".join(right[j:])), ("".join(old[len(old) - end :]),) * 2]
    return [piece for piece in pieces if any(piece)]


def _shared_start(old: list[str], modern: list[str]) -> int:
    differing = (i for i, (a, b) in enumerate(zip(old, modern, strict=False)) if a != b)
    return next(differing, min(len(old), len(modern)))


def _legible(old: str, modern: str) -> tuple[str, str]:
    """Spelt out, where an eye could not tell them apart."""
    if not (old + modern).strip():
        return old.replace(" ", "␣"), modern.replace(" ", "␣")
    if unicodedata.normalize("NFKC", old) == unicodedata.normalize("NFKC", modern):
        return ascii(old)[1:-1], ascii(modern)[1:-1]
    return old, modern


def _folded(span: Span, head: int, tail: int) -> Line:
    """Its first `head` characters and its last `tail`, in whole words where it has any."""
    if len(span.text) <= head + tail + _CONTEXT // 2:
        return [span] if span.text else []
    start, end = span.text[:head], span.text[len(span.text) - tail :]
    start, end = start[: start.rfind(" ") + 1] or start, end[max(end.find(" "), 0) :]
    return [
        part for part in (span._replace(text=start), FOLD, span._replace(text=end)) if part.text
    ]
