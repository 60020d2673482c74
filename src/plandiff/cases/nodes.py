"""A file's values as they were typed, and the line that each is on.

Scalars stay text until the key that holds them says what it wants, so `1.10` loses nothing.
"""

import difflib
import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plandiff.errors import Mistake

_TRUTHS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}


class Plain(str):
    """A scalar without quotes, which may stand for a number or a truth value."""

    __slots__ = ()


class Float(str):
    """A scalar that its file declares to be a float, however it is spelt."""

    __slots__ = ()


class Block(str):
    """A scalar written with `|` or `>`, whose text begins below its key."""

    first_line: int


class Table(dict[str, Any]):
    __slots__ = ("lines",)

    def __init__(self) -> None:
        self.lines: dict[str, int] = {}


class Items(list[Any]):
    __slots__ = ("lines",)

    def __init__(self) -> None:
        self.lines: list[int] = []


def to_data(node: object) -> Any:
    """The JSON value that a node stands for, where its key takes any."""
    if isinstance(node, dict):
        return {key: to_data(value) for key, value in node.items()}
    if isinstance(node, list):
        return [to_data(item) for item in node]
    if isinstance(node, Plain):
        return _plain_value(str(node))
    if isinstance(node, Float):
        return float(node)
    return str(node) if isinstance(node, str) else node


def _plain_value(text: str) -> bool | int | float | str:
    if text in _TRUTHS:
        return _TRUTHS[text]
    try:
        number = int(text) if text.lstrip("-").isdigit() else float(text)
    except ValueError:
        return text
    finite = isinstance(number, int) or math.isfinite(number)
    return number if finite and repr(number) == text else text


@dataclass(frozen=True, slots=True)
class Place:
    """Somewhere in a file, and the list that mistakes found there are added to."""

    file: Path
    # What the file's paths are relative to.
    folder: Path
    mistakes: list[Mistake]
    node: Any
    line: int = 1
    key: str = ""

    def at(self, *parts: str | int) -> "Place":
        """The place below this one. Parts that a short form leaves out are passed over."""
        node, line, key = self.node, self.line, self.key
        for part in parts:
            if isinstance(node, Table) and isinstance(part, str) and part in node:
                node, line, key = node[part], node.lines[part], f"{key}.{part}" if key else part
            elif isinstance(node, Items) and isinstance(part, int):
                node, line, key = node[part], node.lines[part], f"{key}[{part + 1}]"
        return Place(self.file, self.folder, self.mistakes, node, line, key)

    def report(self, problem: str, suggestion: str = "") -> None:
        self.mistakes.append(Mistake(self.file, self.line, self.key, problem, suggestion))


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known name that `word` is most likely a misspelling of."""
    names = {name.lower(): name for name in known}
    matches = difflib.get_close_matches(word.lower(), names, n=1, cutoff=cutoff)
    return names[matches[0]] if matches else None


def did_you_mean(word: str, known: Iterable[str], otherwise: str) -> str:
    match = nearest(word, known)
    return f"Did you mean {match!r}?" if match else otherwise
