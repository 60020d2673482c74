"""Adding entries to a list or a table in YAML text, without touching what is there."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from plandiff.errors import UsageError

_NEWLINE = re.compile(r"\r\n|\r|\n")
_COMMA = re.compile(r"(?:\s|#[^\r\n]*+)*+,")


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
