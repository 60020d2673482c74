"""Define nodes, which are a file's values as they were typed, with the line that each is on.

Scalars stay text until the schema says what type their key takes, so `1.10` loses nothing. A Place
points at a node, and is how a mistake in that node is reported.
"""

import difflib
import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plandiff.errors import Mistake

_BOOLEANS = {
    "true": True,
    "True": True,
    "TRUE": True,
    "false": False,
    "False": False,
    "FALSE": False,
}


class Plain(str):
    """A Plain is a scalar without quotes, which may stand for a number or a boolean."""

    __slots__ = ()


class Float(str):
    """A Float is the text of a scalar that its file declares to be a float, however it is spelt."""

    __slots__ = ()


class Block(str):
    """A Block is a scalar written with `|` or `>`, whose text begins on the line below its key."""

    first_line: int


class Table(dict[str, Any]):
    """A Table is a mapping whose `lines` give the line of each key."""

    __slots__ = ("lines",)

    def __init__(self) -> None:
        self.lines: dict[str, int] = {}


class Items(list[Any]):
    """An Items is a list whose `lines` give the line of each item."""

    __slots__ = ("lines",)

    def __init__(self) -> None:
        self.lines: list[int] = []


def to_data(node: object) -> Any:
    """Return a node as plain JSON data, for a key that takes a value of any type."""
    if isinstance(node, dict):
        return {key: to_data(value) for key, value in node.items()}
    if isinstance(node, list):
        return [to_data(item) for item in node]
    if isinstance(node, Plain):
        return _convert_plain(str(node))
    if isinstance(node, Float):
        return float(node)
    return str(node) if isinstance(node, str) else node


def _convert_plain(text: str) -> bool | int | float | str:
    """Return an unquoted scalar as a boolean or a number, or else as the text itself.

    A number is converted only if it is finite and prints back the same, so 1.10 and 007 stay text.
    """
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    try:
        number = int(text) if text.lstrip("-").isdigit() else float(text)
    except ValueError:
        return text
    is_finite = isinstance(number, int) or math.isfinite(number)
    return number if is_finite and repr(number) == text else text


@dataclass(frozen=True, slots=True)
class Place:
    """A Place is a node in a file, with the list that mistakes found there are added to."""

    file: Path
    # The folder that the paths in the file are relative to.
    folder: Path
    mistakes: list[Mistake]
    node: Any
    line: int = 1
    # The path of keys to the node, as a message shows it, such as `runs[2].expect`.
    key: str = ""

    def at(self, *parts: str | int) -> "Place":
        """Return the place below this one that the keys and list indexes in `parts` lead to.

        A key that is not there is skipped, because a short form leaves out levels of the full form.
        """
        node, line, key = self.node, self.line, self.key
        for part in parts:
            if isinstance(node, Table) and isinstance(part, str) and part in node:
                key = f"{key}.{part}" if key else part
                node, line = node[part], node.lines[part]
            elif isinstance(node, Items) and isinstance(part, int):
                key = f"{key}[{part + 1}]"
                node, line = node[part], node.lines[part]
        return Place(self.file, self.folder, self.mistakes, node, line, key)

    def report(self, problem: str, suggestion: str = "") -> None:
        """Add a mistake at this place to the list. Nothing is raised."""
        self.mistakes.append(Mistake(self.file, self.line, self.key, problem, suggestion))


def closest_name(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return the known name that `word` most likely misspells, or None if no name is close.

    Case is ignored. `cutoff` is the least similarity that counts, from 0 to 1.
    """
    names = {name.lower(): name for name in known}
    matches = difflib.get_close_matches(word.lower(), names, n=1, cutoff=cutoff)
    return names[matches[0]] if matches else None


def did_you_mean(word: str, known: Iterable[str], otherwise: str) -> str:
    """Return "Did you mean ...?" with the known name closest to `word`, or else `otherwise`."""
    match = closest_name(word, known)
    return f"Did you mean {match!r}?" if match else otherwise
