"""Put TODO comments above the statements that verification has found, and list such comments."""

import io
import re
import tokenize
from collections.abc import Iterable, Iterator

from plandiff.porting.editor import TODO_PREFIX, escape_comment

# With this comment in or above a statement, the user says that the statement is right as it is.
ACCEPTED = "# port: ok"
_NOT_CODE = (tokenize.NL, tokenize.COMMENT, tokenize.INDENT, tokenize.DEDENT, tokenize.ENDMARKER)


def add_marks(code: str, findings: Iterable[tuple[int, str]]) -> str:
    """Return code with a TODO comment above each statement that has a finding, and no comment yet.

    Each finding is a line's number and the advice for it. A statement gets only its first, and
    the mark on a `for` loop stands for its body too.
    """
    lines = io.StringIO(code, newline="").readlines()
    spans = list(_statement_spans(lines))
    advice_by_start: dict[int, str] = {}
    in_marked_loops = _lines_in_marked_loops(lines, spans)
    for number, advice in sorted(findings, key=lambda finding: finding[0]):
        if number in in_marked_loops:
            continue
        start, end = next(((start, end) for start, end in spans if number <= end), (1, 1))
        top = start
        while top > 1 and lines[top - 2].lstrip().startswith("#"):
            top -= 1
        text = "".join(lines[top - 1 : end])
        if TODO_PREFIX not in text and ACCEPTED not in text:
            advice_by_start.setdefault(start, advice)
    line_end = next((end for end in ("\r\n", "\r") if lines and lines[0].endswith(end)), "\n")
    for start, advice in sorted(advice_by_start.items(), reverse=True):
        indent = re.split(r"\S", lines[start - 1], maxsplit=1)[0]
        lines.insert(start - 1, f"{indent}{TODO_PREFIX}{escape_comment(advice)}{line_end}")
    return "".join(lines)


def _lines_in_marked_loops(lines: list[str], spans: list[tuple[int, int]]) -> set[int]:
    """Return the numbers of the lines in the bodies of the `for` loops that have a TODO comment."""
    numbers: set[int] = set()
    loop_indent = None
    for start, end in spans:
        code = lines[start - 1].lstrip()
        indent = len(lines[start - 1]) - len(code)
        if loop_indent is not None and indent > loop_indent:
            numbers.update(range(start, end + 1))
        elif start > 1 and TODO_PREFIX in lines[start - 2] and code.startswith("for "):
            loop_indent = indent
        else:
            loop_indent = None
    return numbers


def _statement_spans(lines: list[str]) -> Iterator[tuple[int, int]]:
    """Yield the first and the last line of each simple statement, and of each block's header.

    Decorators count as part of the header that follows them.
    """
    start, first_word = 0, ""
    for token in tokenize.generate_tokens(
        iter(line.rstrip("\r\n") + "\n" for line in lines).__next__
    ):
        if token.type == tokenize.NEWLINE:
            if first_word != "@":
                yield start, token.start[0]
                start = 0
            first_word = ""
        elif token.type not in _NOT_CODE:
            start, first_word = start or token.start[0], first_word or token.string


def find_marks(code: str) -> Iterator[tuple[int, str]]:
    """Yield the line and the advice of each TODO comment that a port has left in some code."""
    for number, line in enumerate(io.StringIO(code, newline=""), 1):
        if line.lstrip().startswith(TODO_PREFIX):
            yield number, line.strip()[len(TODO_PREFIX) :]
