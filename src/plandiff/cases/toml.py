"""Parse TOML into the same nodes that YAML gives, so that one schema checks both."""

import re
import tomllib
from datetime import date, time
from pathlib import Path
from typing import Any

from plandiff import limits
from plandiff.cases.nodes import Float, Items, Plain, Table
from plandiff.cases.text import unreadable

_KeyPath = tuple[str | int, ...]
_PART = r"""(?:[\w-]+|"[^"]*"|'[^']*')"""
_KEY = rf"{_PART}(?:\s*\.\s*{_PART})*"
# Group 1 is the second bracket of an [[array of tables]], and group 2 is the table's key.
_HEADER = re.compile(rf"\s*\[(\[)?\s*({_KEY})\s*\]\]?\s*(?:#.*)?$")
_ASSIGNMENT = re.compile(rf"\s*({_KEY})\s*=")


def parse_toml(path: Path, text: str) -> Table:
    """Return the top table of `text`. Raise MistakesError about `path` for bad or deep TOML."""
    try:
        data = tomllib.loads(text, parse_float=Float)
        table: Table = _to_node(data, (), 1, _key_lines(text))
    except RecursionError as error:
        problem = f"the file is past the limit on nesting, {limits.NESTING} levels"
        raise unreadable(path, 1, problem, "Nest the values less deeply.") from error
    except ValueError as error:
        position = re.search(r"at line (\d+)", str(error))
        line = int(position[1]) if position else text.rstrip().count("\n") + 1
        suggestion = "Put text in quotes, and in single quotes if it has a backslash."
        raise unreadable(path, line, f"this is not valid TOML: {error}", suggestion) from error
    return table


def _to_node(value: Any, path: _KeyPath, line: int, lines: dict[_KeyPath, int]) -> Any:
    """Convert the TOML value at the key path `path` to a node, with lines taken from `lines`.

    A key that `lines` lacks gets `line`, its parent's. Raise RecursionError past the nesting limit.
    """
    if len(path) > limits.NESTING:
        raise RecursionError
    if isinstance(value, dict):
        table = Table()
        for key, child in value.items():
            table.lines[key] = lines.get((*path, key), line)
            table[key] = _to_node(child, (*path, key), table.lines[key], lines)
        return table
    if isinstance(value, list):
        items = Items()
        for index, child in enumerate(value):
            items.lines.append(lines.get((*path, index), line))
            items.append(_to_node(child, (*path, index), items.lines[index], lines))
        return items
    if isinstance(value, date | time):
        return value.isoformat()
    # A bool is an int too, and YAML spells it in lower case.
    return Plain(str(value).lower()) if isinstance(value, int) else value


def _key_lines(text: str) -> dict[_KeyPath, int]:
    """Return the line on which each table and key starts, which tomllib does not tell.

    The scan is approximate. That is enough, because the lines are used only in messages.
    """
    lines: dict[_KeyPath, int] = {}
    last_index_by_array: dict[_KeyPath, int] = {}
    table: _KeyPath = ()
    for number, line in enumerate(text.split("\n"), 1):
        if header := _HEADER.match(line):
            table = _split_key(header[2])
            if header[1]:
                last_index_by_array[table] = last_index_by_array.get(table, -1) + 1
                table = (*table, last_index_by_array[table])
            path = table
        elif assignment := _ASSIGNMENT.match(line):
            path = (*table, *_split_key(assignment[1]))
        else:
            continue
        for length in range(1, min(len(path), limits.NESTING) + 1):
            lines.setdefault(path[:length], number)
    return lines


def _split_key(key: str) -> _KeyPath:
    """Return the parts of a dotted key, without their quotes."""
    return tuple(part.strip("\"'") for part in re.findall(_PART, key))
