"""YAML text to nodes. It is built from the parser's events, so a limit stops the work at once."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.cyaml import CParser  # type: ignore[attr-defined]
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError

from plandiff import limits
from plandiff.cases.nodes import Block, Items, Plain, Table
from plandiff.cases.text import read_text, unreadable
from plandiff.errors import Mistake, MistakesError

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
# Text copied from a web page has these where YAML needs a space.
_NO_BREAK_SYNTAX = re.compile(r"(?:^ *-?|:)\xa0", re.MULTILINE)
_TAGS = frozenset({None, "!", *(f"tag:yaml.org,2002:{name}" for name in ("str", "map", "seq"))})


@dataclass(frozen=True)
class Document:
    root: Any
    line: int
    # These count only if the document is a case: other YAML may have tags, say.
    mistakes: list[Mistake]


def read_documents(path: Path) -> list[Document]:
    """The documents of a YAML file that are not empty. Raises MistakesError."""
    text = read_text(path)
    try:
        return _Builder(path, iter(CParser(text).get_event, None)).documents()
    except YAMLError:
        # The C parser is many times faster, but refuses some YAML 1.2, such as {old: a.py:A}.
        pass
    try:
        return _Builder(path, YAML(typ="safe", pure=True).parse(text)).documents()
    # ruamel.yaml asserts on an unknown %YAML version, and lets chr() fail on a bad escape.
    except (YAMLError, AssertionError, ValueError, OverflowError) as error:
        raise _not_yaml(path, text, error) from error


def _not_yaml(path: Path, text: str, error: Exception) -> MistakesError:
    line, problem = 1, str(error)
    suggestion = "Check the indentation, and put quotes round text that has ': ' or brackets."
    if isinstance(error, ReaderError):
        line = text.count("\n", 0, error.position) + 1
        problem = f"it has the control character U+{error.character:04X}"
        suggestion = "Take it out, or write it as an escape inside double quotes."
    elif isinstance(error, MarkedYAMLError):
        line, problem = error.problem_mark.line + 1, error.problem
        if error.context and error.context_mark:
            problem += f", {error.context} from line {error.context_mark.line + 1}"
        if text.lstrip().startswith("```"):
            suggestion = "Take out the Markdown fence (```) round it."
        elif space := _NO_BREAK_SYNTAX.search(text):
            space_line = text.count("\n", 0, space.end()) + 1
            suggestion = f"Line {space_line} has a no-break space. Use a plain one."
        elif "'\\t'" in problem:
            suggestion = "Use spaces, not tabs."
        elif "escape" in problem:
            suggestion = "Put single quotes round text that has a backslash."
    return unreadable(path, line, f"this is not valid YAML: {problem}", suggestion)


@dataclass(frozen=True)
class _Anchored:
    node: Any
    size: int
    height: int


class _Builder:
    def __init__(self, path: Path, stream: Iterator[Any]) -> None:
        self._path = path
        self._events = stream
        self._mistakes: list[Mistake] = []
        # None while the anchor's own value is being read.
        self._anchors: dict[str, _Anchored | None] = {}
        # Both count an alias as all that it stands for.
        self._size = 0
        self._deepest = 0

    def documents(self) -> list[Document]:
        found = []
        for event in self._events:
            if isinstance(event, events.NodeEvent):
                self._mistakes, self._anchors = [], {}
                if (root := self._node(event, 0)) is not None:
                    found.append(Document(root, _line(event), self._mistakes))
        return found

    def _node(self, event: Any, depth: int) -> Any:
        if isinstance(event, events.AliasEvent):
            return self._alias(event, depth)
        if event.anchor is None:
            return self._value(event, depth)
        size, deepest = self._size, self._deepest
        self._anchors[event.anchor], self._deepest = None, depth
        node = self._value(event, depth)
        self._anchors[event.anchor] = _Anchored(node, self._size - size, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return node

    def _alias(self, event: Any, depth: int) -> Any:
        name = event.anchor
        if name not in self._anchors:
            problem = f"the alias *{name} has no anchor &{name} before it"
            raise unreadable(self._path, _line(event), problem, "If it is text, put it in quotes.")
        if (anchored := self._anchors[name]) is None:
            problem = f"the alias *{name} is recursive: it is inside its own anchor"
            raise unreadable(self._path, _line(event), problem, "Write the value out.")
        self._count(event, anchored.size, depth + anchored.height)
        return anchored.node

    def _count(self, event: Any, size: int, depth: int) -> None:
        self._size += size
        self._deepest = max(self._deepest, depth)
        if depth > limits.NESTING:
            problem = f"the file is past the limit on nesting, {limits.NESTING} levels"
            raise unreadable(self._path, _line(event), problem)
        if self._size > limits.YAML_NODES:
            problem = (
                f"the file is past the limit on values, {limits.YAML_NODES:,} with aliases expanded"
            )
            raise unreadable(self._path, _line(event), problem, "Split it into smaller files.")

    def _value(self, event: Any, depth: int) -> Any:
        self._count(event, 1, depth)
        if event.tag not in _TAGS:
            problem = f"a case cannot have the tag {event.tag}"
            self._report(_line(event), "", problem, "Take it out, or put the text in quotes.")
        if isinstance(event, events.ScalarEvent):
            return self._scalar(event)
        if isinstance(event, events.MappingStartEvent):
            return self._table(depth + 1, in_braces=bool(event.flow_style))
        return self._items(depth + 1)

    def _scalar(self, event: Any) -> str | None:
        text: str = event.value
        if not event.style and event.tag is None:
            return None if text in _NULLS else Plain(text)
        if event.style in ("|", ">"):
            block = Block(text)
            block.first_line = _line(event) + 1
            return block
        try:
            # Pasted JSON writes an emoji as two escapes, which the parser leaves apart.
            return text.encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeDecodeError:
            self._report(_line(event), "", "an escape is half of a surrogate pair")
            return ""

    def _items(self, depth: int) -> Items:
        items = Items()
        while not isinstance(event := next(self._events), events.SequenceEndEvent):
            items.append(self._node(event, depth))
            items.lines.append(_line(event))
        return items

    def _table(self, depth: int, in_braces: bool) -> Table:
        table = Table()
        merged: list[Table] = []
        while not isinstance(event := next(self._events), events.MappingEndEvent):
            line, key = _line(event), self._node(event, depth)
            value = self._node(value_event := next(self._events), depth)
            if key is None:
                key = getattr(event, "value", "")
            if isinstance(key, Plain) and key == "<<":
                merged += self._tables_to_merge(value, line)
            elif not isinstance(key, str):
                self._report(line, "", "a key must be text", "Put quotes round text in {braces}.")
            elif isinstance(key, Plain) and _NO_BREAK_SYNTAX.search(key):
                self._report(line, str(key), "this has a no-break space", "Use a plain one.")
            elif in_braces and value is None and getattr(value_event, "value", None) == "":
                # YAML reads {input:abc} and {input: a, b} as keys whose value is null.
                suggestion = "Put a space after a colon, and quotes round text that has a comma."
                self._report(line, str(key), "this is read as a key with no value", suggestion)
            elif key in table:
                problem = f"this key is repeated: it is also on line {table.lines[key]}"
                self._report(line, str(key), problem, "Keep one of them.")
            else:
                table[str(key)], table.lines[str(key)] = value, line
        for source in merged:
            for key, value in source.items():
                if key not in table:
                    table[key], table.lines[key] = value, source.lines[key]
        return table

    def _tables_to_merge(self, value: object, line: int) -> list[Table]:
        sources = value if isinstance(value, Items) else [value]
        tables = [source for source in sources if isinstance(source, Table)]
        if len(tables) < len(sources):
            self._report(line, "<<", "only keys and values can be merged", "Write <<: *anchor.")
        return tables

    def _report(self, line: int, key: str, problem: str, suggestion: str = "") -> None:
        self._mistakes.append(Mistake(self._path, line, key, problem, suggestion))


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
