"""Writing a plan's text into Python source, where it must never become code."""

import builtins
import keyword
import math
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence

WIDTH = 88


def literal(text: str) -> str:
    quote = "'" if text.count('"') > text.count("'") else '"'
    return quote + _escaped(text, quote) + quote


def value(data: object) -> str:
    """An expression for anything that JSON can hold."""
    if isinstance(data, dict):
        return "{" + ", ".join(f"{literal(k)}: {value(v)}" for k, v in data.items()) + "}"
    if isinstance(data, list):
        return "[" + ", ".join(map(value, data)) + "]"
    if isinstance(data, float) and not math.isfinite(data):
        return f'float("{data}")'
    return literal(data) if isinstance(data, str) else repr(data)


def f_string(parts: Sequence[tuple[str, str]]) -> str:
    """Each part is some text and then an expression, which may be empty."""
    body = "".join(
        _escaped(text, '"').replace("{", "{{").replace("}", "}}") + (code and f"{{{code}}}")
        for text, code in parts
    )
    return f'f"{body}"'


def _escaped(text: str, quote: str) -> str:
    return "".join(f"\\{quote}" if char == quote else repr(char)[1:-1] for char in text)


def comment(text: str, indent: str) -> list[str]:
    words = "".join(char if char.isprintable() else " " for char in text)
    # Linters and type checkers take orders from comments, and a plan gives none.
    words = re.sub(
        r"(?i)\b(type|noqa|fmt|ruff|mypy|isort|pragma|yapf|flake8)(\s*:)", r"\1 -", words
    )
    words = re.sub(r"(?i)\bno(qa)\b", r"no-\1", words)
    return textwrap.wrap(
        words, WIDTH, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# "
    )


def call(indent: str, opening: str, arguments: Sequence[str], closing: str = ")") -> list[str]:
    """Lay a call out as a formatter would: on one line, on three, or an argument a line."""
    joined = ", ".join(arguments)
    if len(whole := f"{indent}{opening}{joined}{closing}") <= WIDTH:
        return [whole]
    inner = [f"{indent}    {joined}"]
    if len(inner[0]) > WIDTH:
        inner = [f"{indent}    {argument}," for argument in arguments]
    return [indent + opening, *inner, indent + closing]


def is_keyword_argument(name: str) -> bool:
    # Python would normalise any other spelling of a name, and so pass another.
    plain = name.isidentifier() and unicodedata.normalize("NFKC", name) == name
    return plain and not keyword.iskeyword(name) and name != "__debug__"


class Names:
    """Hands out variable names that echo the plan's and clash with nothing."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._taken = {*reserved, *keyword.kwlist, *dir(builtins), "l", "match", "case"}

    def new(self, *wishes: str) -> str:
        candidates = [_snake_case(wish) for wish in wishes]
        name = next((c for c in candidates if c not in self._taken), None)
        number = 1
        while name is None or name in self._taken:
            number += 1
            name = f"{candidates[0]}_{number}"
        self._taken.add(name)
        return name


def _snake_case(name: str) -> str:
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()
    words = re.sub(r"[^a-z0-9]+", "_", words).strip("_")
    return words if words[:1].isalpha() else f"value_{words}".rstrip("_")
