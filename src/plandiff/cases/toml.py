"""TOML text to the same nodes that YAML gives, so that one schema checks both."""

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
_HEADER = re.compile(rf"\s*\[(\[)?\s*({_KEY})\s*\]\]?\s*(?:#.*)?$")
_ASSIGNMENT = re.compile(rf"\s*({_KEY})\s*=")


def parse_toml(path: Path, text: str) -> Table:
    """Raises MistakesError."""
    too_deep = f"the file is past the limit on nesting, {limits.NESTING} levels"
    try:
        table: Table = _node(tomllib.loads(text, parse_float=Float), (), 1, _key_lines(text))
    except RecursionError as error:
        raise unreadable(path, 1, too_deep) from error
    except ValueError as error:
        position = re.search(r"at line (\d+)", str(error))
        line = int(position[1]) if position else text.rstrip().count("\n") + 1
        suggestion = "Put text in quotes, and in single quotes if it has a backslash."
        raise unreadable(path, line, f"this is not valid TOML: {error}", suggestion) from error
    return table


def _node(value: Any, path: _KeyPath, line: int, lines: dict[_KeyPath, int]) -> Any:
    if len(path) > limits.NESTING:
        raise RecursionError
    if isinstance(value, dict):
        table = Table()
        for key, child in value.items():
            table.lines[key] = lines.get((*path, key), line)
            table[key] = _node(child, (*path, key), table.lines[key], lines)
        return table
    if isinstance(value, list):
        items = Items()
        for index, child in enumerate(value):
            items.lines.append(lines.get((*path, index), line))
            items.append(_node(child, (*path, index), items.lines[index], lines))
        return items
    if isinstance(value, date | time):
        return value.isoformat()
    return Plain(str(value).lower()) if isinstance(value, int) else value


def _key_lines(text: str) -> dict[_KeyPath, int]:
    """Where each table and key starts, which tomllib does not tell. Only messages rest on it."""
    lines: dict[_KeyPath, int] = {}
    counts: dict[_KeyPath, int] = {}
    table: _KeyPath = ()
    for number, line in enumerate(text.split("\n"), 1):
        if header := _HEADER.match(line):
            table = _parts(header[2])
            if header[1]:
                counts[table] = counts.get(table, -1) + 1
                table = (*table, counts[table])
            path = table
        elif assignment := _ASSIGNMENT.match(line):
            path = (*table, *_parts(assignment[1]))
        else:
            continue
        for length in range(1, min(len(path), limits.NESTING) + 1):
            lines.setdefault(path[:length], number)
    return lines


def _parts(key: str) -> _KeyPath:
    return tuple(part.strip("\"'") for part in re.findall(_PART, key))
