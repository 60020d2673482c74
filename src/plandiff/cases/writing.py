"""Write a new case as YAML, and add runs to an existing case without changing the rest of its text.

No YAML library does the writing, because it would quote scalars by its own rules, and would lose
the user's layout. To add runs, the text is parsed only to find where the new text goes.
"""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from plandiff.errors import UsageError

_BOM = "\ufeff"
_SAFE_UNQUOTED = re.compile(r"(?:[^\W\d]|\$|\.\./)(?:[\w$./()=-]|[ :](?=[\w$(]))*")
# These words need quotes. The last six are text to plandiff, but not to an editor that knows only
# YAML 1.1.
_RESERVED_WORDS = frozenset({"null", "true", "false", "yes", "no", "on", "off", "y", "n"})
# YAML looks only 1,024 bytes ahead for a key's colon, so a longer key than this starts with `? `.
_LONGEST_KEY = 250
_NEWLINE = re.compile(r"\r\n|\r|\n")
# This matches a comma after any white space and comments.
_COMMA = re.compile(r"(?:\s|#[^\r\n]*+)*+,")


@dataclass(frozen=True)
class _Node:
    """A _Node is one value in a YAML text, with its position in that text."""

    # The parser's event with which the node starts.
    event: Any
    # A list's items, or a table's keys and values in turn.
    children: list["_Node"]
    # The index in the text at which the node ends.
    end: int

    def get(self, key: str) -> "_Node | None":
        """Return the value of `key`, or None if this node is not a table with that key."""
        if not isinstance(self.event, events.MappingStartEvent):
            return None
        for key_node, value_node in zip(self.children[::2], self.children[1::2], strict=True):
            if getattr(key_node.event, "value", None) == key:
                return value_node
        return None

    def has_key_below(self, key: str) -> bool:
        """Check whether any table that is nested in this node has `key`."""
        return any(child.get(key) or child.has_key_below(key) for child in self.children)

    def last(self) -> "_Node":
        """Return the scalar, alias or bracketed node that ends last inside this node, or itself.

        The `end` of a node without brackets will not do, as it lies past the comments that follow.
        """
        return self.children[-1].last() if self.children and not self.event.flow_style else self


def dump_case(data: dict[str, Any], header: str = "") -> str:
    """Return `data` as the YAML text of a case, with the lines of `header` as comments on top.

    Raise UsageError if `data` holds a key or a value that a case cannot.
    """
    comments = [f"# {_escape_unprintable(line)}".rstrip() for line in header.splitlines()]
    return "".join(f"{line}\n" for line in [*comments, *_block_lines(data, use_literals=True)])


def add_runs(text: str, runs: list[dict[str, Any]]) -> str:
    """Return a case's text with `runs` added after its own runs, and the rest as it was.

    A case with no `runs` key has one implicit run, so a run named "default" is added first to keep
    it. Raise UsageError if the text is not a case, or if its runs are not written out as a list.
    """
    if not runs:
        return text
    body = text.removeprefix(_BOM)
    root = _parse_outline(body)
    if existing_runs := root.get("runs"):
        if not isinstance(existing_runs.event, events.SequenceStartEvent):
            raise UsageError("cannot add to these runs: write them out as a list")
        added = _extend(body, existing_runs, runs)
    elif root.get("<<") and root.has_key_below("runs"):
        raise UsageError("cannot add to runs that are merged in: write them out as a list")
    else:
        added = _extend(body, root, {"runs": [{"name": "default"}, *runs]})
    return text.removesuffix(body) + added


def _extend(text: str, node: _Node, addition: list[dict[str, Any]] | dict[str, Any]) -> str:
    """Return `text` with items added to the list `node`, or with entries added to the table."""
    if not node.event.flow_style:
        # A literal block could take in the indented comments and blank lines that follow it.
        return _extend_block_style(text, node, list(_block_lines(addition, use_literals=False)))
    if isinstance(addition, list):
        entries = [_format_inline(item) for item in addition]
    else:
        entries = [_format_inline(addition).removeprefix("{").removesuffix("}")]
    return _extend_flow_style(text, node, entries)


def _block_lines(value: Any, use_literals: bool) -> Iterator[str]:
    """Yield the lines of `value` as indented YAML. `use_literals` allows `|` blocks for text."""
    if not (isinstance(value, dict | list) and value):
        yield _format_inline(value)
    elif isinstance(value, list):
        for item in value:
            first, *rest = _block_lines(item, use_literals)
            yield f"- {first}"
            yield from _indented(rest, 2)
    else:
        for key, item in value.items():
            name = _format_scalar(_checked_key(key))
            if len(name) > _LONGEST_KEY:
                yield f"? {name}"
                name = ""
            if isinstance(item, dict | list) and item:
                yield f"{name}:"
                yield from _indented(list(_block_lines(item, use_literals)), 2)
            elif use_literals and _suits_literal(key, item):
                yield f"{name}: " + ("|" if item.endswith("\n") else "|-")
                yield from _indented(item.splitlines(), 2)
            else:
                yield f"{name}: {_format_scalar(item)}"


def _indented(lines: list[str], width: int) -> list[str]:
    """Return `lines` indented by `width` spaces. Empty lines stay empty."""
    return [" " * width + line if line else "" for line in lines]


def _suits_literal(key: str, value: object) -> bool:
    """Check whether to write `value` as a `|` block, which suits a plan or text of several lines.

    The block must give the text back exactly, even after an editor has trimmed the ends of lines.
    """
    if not isinstance(value, str) or not (key == "plan" or "\n" in value):
        return False
    lines = value.removesuffix("\n").split("\n")
    is_tidy = all(line.replace("\t", " ").isprintable() and line == line.rstrip() for line in lines)
    starts_with_text = lines[0][:1].strip() != ""
    return is_tidy and starts_with_text and lines[-1] != ""


def _format_scalar(value: object) -> str:
    """Return `value` on one line: unquoted if safe, in single quotes if neater, or else as JSON."""
    if (
        isinstance(value, str)
        and _SAFE_UNQUOTED.fullmatch(value)
        and value.lower() not in _RESERVED_WORDS
    ):
        return value
    if isinstance(value, str) and '"' in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    return _format_inline(value)


def _format_inline(value: object) -> str:
    """Return `value` on one line as JSON, so that a case which is JSON stays so.

    Raise UsageError for a value that is not JSON data, or for text with half of a surrogate pair.
    """
    if isinstance(value, dict):
        pairs = [
            (_format_inline(_checked_key(key)), _format_inline(item)) for key, item in value.items()
        ]
        entries = []
        for key, item in pairs:
            indicator = "? " if len(key) > _LONGEST_KEY else ""
            entries.append(f"{indicator}{key}: {item}")
        return "{" + ", ".join(entries) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_format_inline, value)) + "]"
    if isinstance(value, str):
        if re.search("[\ud800-\udfff]", value):
            raise UsageError(f"a case cannot hold {value!r}: it has half of a surrogate pair")
        return _escape_unprintable(json.dumps(value, ensure_ascii=False))
    if isinstance(value, int | None) or (isinstance(value, float) and math.isfinite(value)):
        return json.dumps(value)
    raise UsageError(f"a case cannot hold the value {value!r}: it is not JSON data")


def _checked_key(key: object) -> str:
    """Return `key`, or raise UsageError if it is not text."""
    if not isinstance(key, str):
        raise UsageError(f"a case cannot hold the key {key!r}: a key must be text")
    return key


def _escape_unprintable(text: str) -> str:
    """Return `text` with each unprintable character up to U+FFFF as a JSON escape."""
    # JSON escapes a character past U+FFFF as a pair, which the C parser refuses.
    return "".join(c if c.isprintable() or c > "\uffff" else json.dumps(c)[1:-1] for c in text)


def _parse_outline(text: str) -> _Node:
    """Return the first table in `text` as a _Node. Raise UsageError if none can be parsed."""
    # Only the pure Python parser gives positions in characters. It refuses some tabs that the C
    # parser takes, so it gets a second try with spaces for tabs.
    for variant in text, text.replace("\t", " "):
        with suppress(YAMLError):
            stream = YAML(typ="safe", pure=True).parse(variant)
            for event in stream:
                if isinstance(event, events.MappingStartEvent):
                    return _read_node(event, stream)
    raise UsageError("cannot add to this text: it is not a case")


def _read_node(event: Any, stream: Iterator[Any]) -> _Node:
    """Return the node that starts at `event`, consuming the events of its children."""
    children = []
    last_event = event
    if isinstance(event, events.CollectionStartEvent):
        while not isinstance(last_event := next(stream), events.CollectionEndEvent):
            children.append(_read_node(last_event, stream))
    return _Node(event, children, last_event.end_mark.index)


def _extend_flow_style(text: str, node: _Node, entries: list[str]) -> str:
    """Return `text` with `entries` added inside the brackets of `node`.

    Each entry gets a line of its own if the closing bracket is on a later line than the last entry.
    """
    closing = node.end - 1
    if not node.children:
        return text[:closing] + ", ".join(entries) + text[closing:]
    end = node.children[-1].end
    if not _NEWLINE.search(text, end, closing):
        return text[:end] + "".join(f", {entry}" for entry in entries) + text[end:]
    last_entry = node.children[-2 if isinstance(node.event, events.MappingStartEvent) else -1]
    start = last_entry.event.start_mark.index
    margin = re.sub(r"[^\t]", " ", text[_line_start(text, start) : start])
    newline = _newline_of(text)
    insert_at = _line_start(text, closing)
    lines = f",{newline}".join(margin + entry for entry in entries) + newline
    comma = "" if _COMMA.match(text, end, closing) else ","
    if "," in text[insert_at:closing]:
        insert_at = closing
    return text[:end] + comma + text[end:insert_at] + lines + text[insert_at:]


def _extend_block_style(text: str, node: _Node, lines: list[str]) -> str:
    """Return `text` with `lines` added to a list or a table that is written without brackets.

    The lines go below the last entry and any comments that are indented under that entry.
    """
    first_start = node.children[0].event.start_mark
    indent = first_start.column
    if isinstance(node.event, events.SequenceStartEvent):
        # A list's indentation is that of its first dash, and not of the item after the dash.
        margins = re.finditer(r"(?<![^\r\n]) *(?=-\s)", text[: first_start.index + 1])
        margin = next(match for match in margins if match.end() >= node.event.start_mark.index)
        indent = len(margin[0])
    last = node.last()
    newline = _newline_of(text)
    ends_at_line_start = _line_start(text, last.end) == last.end
    insert_at = last.end if ends_at_line_start else _line_end(text, last.end)
    while re.match(rf" {{{indent + 1},}}#", text[insert_at:]):
        insert_at = _line_end(text, insert_at)
    before = text[:insert_at]
    if not before.endswith(("\r", "\n")):
        before = _without_final_break(before, last.event) + newline
    return before + "".join(" " * indent + line + newline for line in lines) + text[insert_at:]


def _without_final_break(text: str, event: Any) -> str:
    """Return `text` with `-` on the header of a final `|` or `>` block that ends in no newline.

    Without the `-`, the block's value would gain the newline that is about to be added to the file.
    """
    if getattr(event, "style", None) not in ("|", ">") or event.value.endswith("\n"):
        return text
    start = event.start_mark.index
    return text[:start] + re.sub(r"([|>])[+-]?(\d?)[+-]?", r"\1\2-", text[start:], count=1)


def _newline_of(text: str) -> str:
    """Return the first newline sequence in `text`, or a line feed if it has none."""
    match = _NEWLINE.search(text)
    return match[0] if match else "\n"


def _line_start(text: str, index: int) -> int:
    """Return the index at which the line that holds `index` starts."""
    return max(text.rfind("\n", 0, index), text.rfind("\r", 0, index)) + 1


def _line_end(text: str, index: int) -> int:
    """Return the index just past the first newline from `index` on, or the end of `text`."""
    match = _NEWLINE.search(text, index)
    return match.end() if match else len(text)
