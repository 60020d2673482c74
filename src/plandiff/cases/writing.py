"""Writing cases. A YAML library would quote by its own rules for scalars, and lose the layout."""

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


@dataclass(frozen=True)
class Node:
    event: Any
    # A table's keys and values alternate.
    children: list["Node"]
    end: int

    def get(self, key: str) -> "Node | None":
        if not isinstance(self.event, events.MappingStartEvent):
            return None
        pairs = zip(self.children[::2], self.children[1::2], strict=True)
        return next((v for k, v in pairs if getattr(k.event, "value", None) == key), None)

    def has_key_below(self, key: str) -> bool:
        return any(child.get(key) or child.has_key_below(key) for child in self.children)

    def last(self) -> "Node":
        """What ends last inside this node. A block's own end lies past the comments after it."""
        return self.children[-1].last() if self.children and not self.event.flow_style else self


_BOM = "\ufeff"
_BARE = re.compile(r"(?:[^\W\d]|\$|\.\./)(?:[\w$./()=-]|[ :](?=[\w$(]))*")
# The last six are text to plandiff, but not to an editor that knows only YAML 1.1.
_RESERVED = frozenset({"null", "true", "false", "yes", "no", "on", "off", "y", "n"})
# YAML looks only 1,024 bytes ahead for a key's colon.
_LONGEST_KEY = 250


def dump_case(data: dict[str, Any], header: str = "") -> str:
    """`data` as a case's text, under `header` as comments. Raises UsageError."""
    comments = [f"# {_escaped(line)}".rstrip() for line in header.splitlines()]
    return "".join(f"{line}\n" for line in [*comments, *_lines(data, literals=True)])


def add_runs(text: str, runs: list[dict[str, Any]]) -> str:
    """A case's text with `runs` after its own, and all else as it was. Raises UsageError."""
    if not runs:
        return text
    body = text.removeprefix(_BOM)
    root = outline(body)
    if own := root.get("runs"):
        if not isinstance(own.event, events.SequenceStartEvent):
            raise UsageError("cannot add to these runs: write them out as a list")
        added = _extend(body, own, runs)
    elif root.get("<<") and root.has_key_below("runs"):
        raise UsageError("cannot add to runs that are merged in: write them out as a list")
    else:
        added = _extend(body, root, {"runs": [{"name": "default"}, *runs]})
    return text.removesuffix(body) + added


def _extend(text: str, node: Node, more: list[dict[str, Any]] | dict[str, Any]) -> str:
    if node.event.flow_style:
        entries = map(_inline, more) if isinstance(more, list) else [_inline(more)[1:-1]]
        return extend_flow(text, node, list(entries))
    # A literal block could take in the indented comments and blank lines that follow it.
    return extend_block(text, node, list(_lines(more, literals=False)))


def _lines(value: Any, literals: bool) -> Iterator[str]:
    if not (isinstance(value, dict | list) and value):
        yield _inline(value)
    elif isinstance(value, list):
        for item in value:
            first, *rest = _lines(item, literals)
            yield f"- {first}"
            yield from _indented(rest, 2)
    else:
        for key, item in value.items():
            name = _scalar(_checked_key(key))
            if len(name) > _LONGEST_KEY:
                yield f"? {name}"
                name = ""
            if isinstance(item, dict | list) and item:
                yield f"{name}:"
                yield from _indented(list(_lines(item, literals)), 2)
            elif literals and _suits_literal(key, item):
                yield f"{name}: " + ("|" if item.endswith("\n") else "|-")
                yield from _indented(item.splitlines(), 2)
            else:
                yield f"{name}: {_scalar(item)}"


def _indented(lines: list[str], width: int) -> list[str]:
    return [line and " " * width + line for line in lines]


def _suits_literal(key: str, value: object) -> bool:
    """Whether a `|` block is exact, and stays so in an editor that trims the ends of lines."""
    if not isinstance(value, str) or not (key == "plan" or "\n" in value):
        return False
    lines = value.removesuffix("\n").split("\n")
    tidy = all(line.replace("\t", " ").isprintable() and line == line.rstrip() for line in lines)
    return tidy and bool(lines[0][:1].strip() and lines[-1])


def _scalar(value: object) -> str:
    if isinstance(value, str) and _BARE.fullmatch(value) and value.lower() not in _RESERVED:
        return value
    if isinstance(value, str) and '"' in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    return _inline(value)


def _inline(value: object) -> str:
    """On one line and as JSON, so that a case which is JSON stays so."""
    if isinstance(value, dict):
        pairs = [(_inline(_checked_key(key)), _inline(item)) for key, item in value.items()]
        entries = (f"{'? ' * (len(key) > _LONGEST_KEY)}{key}: {item}" for key, item in pairs)
        return "{" + ", ".join(entries) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    if isinstance(value, str):
        if re.search("[\ud800-\udfff]", value):
            raise UsageError(f"a case cannot hold {value!r}: it has half of a surrogate pair")
        return _escaped(json.dumps(value, ensure_ascii=False))
    if isinstance(value, int | None) or (isinstance(value, float) and math.isfinite(value)):
        return json.dumps(value)
    raise UsageError(f"a case cannot hold the value {value!r}")


def _checked_key(key: object) -> str:
    if not isinstance(key, str):
        raise UsageError(f"a case cannot hold the key {key!r}: a key must be text")
    return key


def _escaped(text: str) -> str:
    # JSON escapes a character past U+FFFF as a pair, which the C parser refuses.
    return "".join(c if c.isprintable() or c > "\uffff" else json.dumps(c)[1:-1] for c in text)


_NEWLINE = re.compile(r"\r\n|\r|\n")
_COMMA = re.compile(r"(?:\s|#[^\r\n]*+)*+,")


def outline(text: str) -> Node:
    """The table at the top of the text."""
    # Only this parser counts in characters, but it refuses some tabs that the C parser takes.
    for spelling in text, text.replace("\t", " "):
        with suppress(YAMLError):
            stream = YAML(typ="safe", pure=True).parse(spelling)
            for event in stream:
                if isinstance(event, events.MappingStartEvent):
                    return _node(event, stream)
    raise UsageError("cannot add to this text: it is not a case")


def _node(event: Any, stream: Iterator[Any]) -> Node:
    children, last = [], event
    if isinstance(event, events.CollectionStartEvent):
        while not isinstance(last := next(stream), events.CollectionEndEvent):
            children.append(_node(last, stream))
    return Node(event, children, last.end_mark.index)


def extend_flow(text: str, node: Node, entries: list[str]) -> str:
    """Add inside the brackets, each on its own line if the closing bracket has one."""
    closing = node.end - 1
    if not node.children:
        return text[:closing] + ", ".join(entries) + text[closing:]
    end = node.children[-1].end
    if not _NEWLINE.search(text, end, closing):
        return text[:end] + "".join(f", {entry}" for entry in entries) + text[end:]
    last_entry = node.children[-2 if isinstance(node.event, events.MappingStartEvent) else -1]
    start = last_entry.event.start_mark.index
    margin = re.sub(r"[^\t]", " ", text[_line_start(text, start) : start])
    newline, at = _newline(text), _line_start(text, closing)
    lines = f",{newline}".join(margin + entry for entry in entries) + newline
    comma = "" if _COMMA.match(text, end, closing) else ","
    if "," in text[at:closing]:
        at = closing
    return text[:end] + comma + text[end:at] + lines + text[at:]


def extend_block(text: str, node: Node, lines: list[str]) -> str:
    """Add below the last entry and the comments that are indented under it."""
    first = node.children[0].event.start_mark
    width = first.column
    if isinstance(node.event, events.SequenceStartEvent):
        dashes = re.finditer(r"(?<![^\r\n]) *(?=-\s)", text[: first.index + 1])
        width = len(next(d for d in dashes if d.end() >= node.event.start_mark.index)[0])
    last, newline = node.last(), _newline(text)
    at = last.end if _line_start(text, last.end) == last.end else _line_end(text, last.end)
    while re.match(rf" {{{width + 1},}}#", text[at:]):
        at = _line_end(text, at)
    before = text[:at]
    if not before.endswith(("\r", "\n")):
        before = _without_final_break(before, last.event) + newline
    return before + "".join(" " * width + line + newline for line in lines) + text[at:]


def _without_final_break(text: str, event: Any) -> str:
    """A `|` block that ends the file with no newline must not gain the one that we add."""
    if getattr(event, "style", None) not in ("|", ">") or event.value.endswith("\n"):
        return text
    start = event.start_mark.index
    return text[:start] + re.sub(r"([|>])[+-]?(\d?)[+-]?", r"\1\2-", text[start:], count=1)


def _newline(text: str) -> str:
    found = _NEWLINE.search(text)
    return found[0] if found else "\n"


def _line_start(text: str, at: int) -> int:
    return max(text.rfind("\n", 0, at), text.rfind("\r", 0, at)) + 1


def _line_end(text: str, at: int) -> int:
    found = _NEWLINE.search(text, at)
    return found.end() if found else len(text)
