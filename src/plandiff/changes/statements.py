"""This module asks coverage.py for the statements of a Python file or of a notebook's cell."""

import ast
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from plandiff.cases.notebooks import MAGIC_LINE

# This matches a cell whose first line hands the rest to something other than IPython's compiler.
_FOREIGN_CELL = re.compile(r"\s*%%(?!(?:time|capture)\b)")
# A cell may wait outside any function, which a file may not. The lines are the same without that.
_ASYNC_KEYWORD = re.compile(r"\b(?:await|async)\b[ \t]*")


@dataclass(frozen=True)
class Statements:
    """Statements holds the statements of a source, each of which is known by its first line."""

    tree: ast.Module
    # This has every statement that leaves a trace when it runs. A docstring leaves none.
    executable: set[int]
    # This has those that are to be counted, so not the ones under `# pragma: no cover`.
    counted: set[int]
    # This maps each further line of a statement to the statement's first line.
    _first_lines: dict[int, int]

    def start_of(self, line: int) -> int:
        """Return the first line of the statement that a line belongs to."""
        return self._first_lines.get(line, line)

    def starts_of(self, lines: Iterable[int]) -> set[int]:
        """Return the first lines of the statements that these lines belong to."""
        return set(map(self.start_of, lines))


def statements_of_file(text: str) -> Statements:
    """Return the statements of a Python file. Raise SyntaxError if it does not compile."""
    # coverage.py is slow to import, and a suite with no old commit never needs it.
    from coverage.exceptions import NotPython
    from coverage.parser import PythonParser

    # The parser takes an empty text for a missing one.
    parser = PythonParser(text=f"{text}\n", exclude=_exclusion_pattern())
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
            parser.parse_source()
    except (NotPython, ValueError) as error:
        raise SyntaxError(str(error)) from error
    executable = parser.first_lines(parser.raw_statements - parser.raw_docstrings)
    lines = range(1, text.count("\n") + 2)
    first_lines = {line: parser.first_line(line) for line in lines}
    return Statements(tree, executable, parser.statements, first_lines)


def statements_of_cell(text: str) -> Statements:
    """Return the statements of a cell, in which each magic is one. Raise SyntaxError as for a file.

    A cell in another language, such as one under `%%bash`, is a single statement.
    """
    if _FOREIGN_CELL.match(text):
        line_breaks = "\n" * text.count("\n")
        return statements_of_file(f"print({line_breaks})")
    text = _ASYNC_KEYWORD.sub("", text)
    try:
        return statements_of_file(text)
    except SyntaxError:
        return statements_of_file(MAGIC_LINE.sub(r"\1pass  # \2", text))


@cache
def _exclusion_pattern() -> str:
    """Return the pattern for the lines that coverage.py excludes unless it is told otherwise."""
    from coverage import Coverage

    patterns = Coverage(data_file=None, config_file=False).get_exclude_list()
    return "|".join(f"(?:{pattern})" for pattern in patterns)
