"""This module writes pieces of Python source, so that text from a plan never becomes code."""

import builtins
import keyword
import math
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence

# The line length that generated code aims for.
WIDTH = 88


def literal(text: str) -> str:
    """Return a string literal for `text`, with the kind of quote that needs fewer escapes."""
    quote = "'" if text.count('"') > text.count("'") else '"'
    return quote + _escape(text, quote) + quote


def value(data: object) -> str:
    """Return a Python expression for any value that JSON can hold."""
    if isinstance(data, dict):
        return "{" + ", ".join(f"{literal(k)}: {value(v)}" for k, v in data.items()) + "}"
    if isinstance(data, list):
        return "[" + ", ".join(map(value, data)) + "]"
    if isinstance(data, float) and not math.isfinite(data):
        return f'float("{data}")'
    return literal(data) if isinstance(data, str) else repr(data)


def docstring(text: str) -> str:
    """Return a docstring of one line for any text."""
    return '"""' + _escape(" ".join(text.split()), '"') + '"""'


def f_string(parts: Sequence[tuple[str, str]]) -> str:
    """Return an f-string made of parts, each literal text and then an expression or ""."""
    pieces = []
    for text, expression in parts:
        pieces.append(_escape(text, '"').replace("{", "{{").replace("}", "}}"))
        if expression:
            pieces.append("{" + expression + "}")
    return 'f"' + "".join(pieces) + '"'


def _escape(text: str, quote: str) -> str:
    """Return `text` escaped for a string literal that is delimited by `quote`."""
    return "".join(f"\\{quote}" if char == quote else repr(char)[1:-1] for char in text)


def comment(text: str, indent: str) -> list[str]:
    """Return `text` as wrapped comment lines, with any directive to a tool made harmless."""
    words = "".join(char if char.isprintable() else " " for char in text)
    # Linters and type checkers obey comments, and a plan must not be able to instruct them.
    words = re.sub(
        r"(?i)\b(type|noqa|fmt|ruff|mypy|isort|pragma|yapf|flake8)(\s*:)", r"\1 -", words
    )
    words = re.sub(r"(?i)\bno(qa)\b", r"no-\1", words)
    return textwrap.wrap(
        words, WIDTH, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# "
    )


def call(indent: str, opening: str, arguments: Sequence[str], closing: str = ")") -> list[str]:
    """Return the lines of a call as a formatter lays it out: one, three, or one per argument.

    `opening` is all the code up to and including the opening parenthesis.
    """
    joined = ", ".join(arguments)
    single_line = f"{indent}{opening}{joined}{closing}"
    if len(single_line) <= WIDTH:
        return [single_line]
    argument_lines = [f"{indent}    {joined}"]
    if len(argument_lines[0]) > WIDTH:
        argument_lines = [f"{indent}    {argument}," for argument in arguments]
    return [indent + opening, *argument_lines, indent + closing]


def is_keyword_argument(name: str) -> bool:
    """Check whether an argument of this name can be written as `name=value` in a call."""
    # Python normalises identifiers, so a name that is not in normal form would arrive changed.
    is_identifier = name.isidentifier() and unicodedata.normalize("NFKC", name) == name
    return is_identifier and not keyword.iskeyword(name) and name != "__debug__"


class NameAllocator:
    """A `NameAllocator` gives variables names that resemble the plan's and clash with nothing."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._taken = {*reserved, *keyword.kwlist, *dir(builtins), "l", "match", "case"}

    def new(self, *suggestions: str) -> str:
        """Reserve and return the first suggestion that is free, in snake case.

        If none is free, use the first suggestion with the lowest free number, from 2, appended.
        """
        candidates = [snake_case(suggestion) for suggestion in suggestions]
        name = next((c for c in candidates if c not in self._taken), None)
        number = 1
        while name is None or name in self._taken:
            number += 1
            name = f"{candidates[0]}_{number}"
        self._taken.add(name)
        return name


def snake_case(name: str) -> str:
    """Return a name in ASCII snake case, starting with `value` if it has no letter first."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()
    words = re.sub(r"[^a-z0-9]+", "_", words).strip("_")
    if words and words[0].isalpha():
        return words
    return f"value_{words}".rstrip("_")
