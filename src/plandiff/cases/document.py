"""Parse a YAML file into the nodes of nodes.py, which remember their lines.

The nodes are built from the parser's events, so a file that passes a limit stops the work at once.
"""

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
# Text copied from a web page has no-break spaces where YAML needs a plain space.
_NO_BREAK_SYNTAX = re.compile(r"(?:^ *-?|:)\xa0", re.MULTILINE)
_ALLOWED_TAGS = frozenset(
    {None, "!", *(f"tag:yaml.org,2002:{name}" for name in ("str", "map", "seq"))}
)


@dataclass(frozen=True)
class Document:
    """A Document is one YAML document: its root node, its first line and the mistakes in it."""

    root: Any
    line: int
    # The mistakes count only if the document is a case. Other YAML may have tags, for example.
    mistakes: list[Mistake]


def read_documents(path: Path) -> list[Document]:
    """Return the documents of a YAML file, leaving out empty ones.

    Raise MistakesError if the file cannot be read, is not valid YAML or passes a limit.
    """
    text = read_text(path)
    try:
        return _NodeBuilder(path, iter(CParser(text).get_event, None)).read_all()
    except YAMLError:
        # The C parser is many times faster, but refuses some YAML 1.2, such as {old: a.py:A}.
        pass
    try:
        return _NodeBuilder(path, YAML(typ="safe", pure=True).parse(text)).read_all()
    # ruamel.yaml asserts on an unknown %YAML version, and lets chr() fail on a bad escape.
    except (YAMLError, AssertionError, ValueError, OverflowError) as error:
        raise _syntax_error(path, text, error) from error


def _syntax_error(path: Path, text: str, error: Exception) -> MistakesError:
    """Return the error to raise for a parser's `error`, with its line and the likeliest fix."""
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
    """An _Anchored is an anchor's value, with its number of nodes and its levels of nesting."""

    node: Any
    size: int
    height: int


class _NodeBuilder:
    """A _NodeBuilder turns the parser's events for one file into nodes, within the limits."""

    def __init__(self, path: Path, stream: Iterator[Any]) -> None:
        self._path = path
        self._events = stream
        self._mistakes: list[Mistake] = []
        # Each anchor's value, by name. It is None while that value is still being read.
        self._anchors: dict[str, _Anchored | None] = {}
        # The node count and the depth both include everything that an alias stands for.
        self._node_count = 0
        self._max_depth = 0

    def read_all(self) -> list[Document]:
        """Consume all the events, and return the documents that are not empty."""
        documents = []
        for event in self._events:
            if isinstance(event, events.NodeEvent):
                self._mistakes, self._anchors = [], {}
                if (root := self._read_node(event, 0)) is not None:
                    documents.append(Document(root, _line_of(event), self._mistakes))
        return documents

    def _read_node(self, event: Any, depth: int) -> Any:
        """Return the node that starts at `event`, and remember it if it has an anchor."""
        if isinstance(event, events.AliasEvent):
            return self._resolve_alias(event, depth)
        if event.anchor is None:
            return self._read_value(event, depth)
        count_before, max_depth_before = self._node_count, self._max_depth
        self._anchors[event.anchor] = None
        self._max_depth = depth
        node = self._read_value(event, depth)
        size = self._node_count - count_before
        self._anchors[event.anchor] = _Anchored(node, size, height=self._max_depth - depth)
        self._max_depth = max(max_depth_before, self._max_depth)
        return node

    def _resolve_alias(self, event: Any, depth: int) -> Any:
        """Return an alias's node. Raise MistakesError if the alias is undefined or recursive."""
        name = event.anchor
        if name not in self._anchors:
            problem = f"the alias *{name} has no anchor &{name} before it"
            raise unreadable(
                self._path, _line_of(event), problem, "If it is text, put it in quotes."
            )
        if (anchored := self._anchors[name]) is None:
            problem = f"the alias *{name} is recursive: it is inside its own anchor"
            raise unreadable(self._path, _line_of(event), problem, "Write the value out.")
        self._count(event, anchored.size, depth + anchored.height)
        return anchored.node

    def _count(self, event: Any, size: int, depth: int) -> None:
        """Count `size` more nodes that reach `depth`, and raise MistakesError past a limit."""
        self._node_count += size
        self._max_depth = max(self._max_depth, depth)
        if depth > limits.NESTING:
            problem = f"the file is past the limit on nesting, {limits.NESTING} levels"
            raise unreadable(self._path, _line_of(event), problem, "Nest the values less deeply.")
        if self._node_count > limits.YAML_NODES:
            problem = (
                f"the file is past the limit on values, {limits.YAML_NODES:,} with aliases expanded"
            )
            raise unreadable(self._path, _line_of(event), problem, "Split it into smaller files.")

    def _read_value(self, event: Any, depth: int) -> Any:
        """Return the scalar, table or list that starts at `event`, and report an unknown tag."""
        self._count(event, 1, depth)
        if event.tag not in _ALLOWED_TAGS:
            problem = f"a case cannot have the tag {event.tag}"
            self._report(_line_of(event), "", problem, "Take it out, or put the text in quotes.")
        if isinstance(event, events.ScalarEvent):
            return self._read_scalar(event)
        if isinstance(event, events.MappingStartEvent):
            return self._read_table(depth + 1, in_braces=bool(event.flow_style))
        return self._read_items(depth + 1)

    def _read_scalar(self, event: Any) -> str | None:
        """Return a Plain if unquoted, a Block for `|` or `>`, None for null, or else a str."""
        text: str = event.value
        if not event.style and event.tag is None:
            return None if text in _NULLS else Plain(text)
        if event.style in ("|", ">"):
            block = Block(text)
            block.first_line = _line_of(event) + 1
            return block
        try:
            # Pasted JSON writes an emoji as two escapes, which the parser leaves apart.
            return text.encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeDecodeError:
            suggestion = "Write the character itself in place of its \\u escape."
            self._report(_line_of(event), "", "an escape is half of a surrogate pair", suggestion)
            return ""

    def _read_items(self, depth: int) -> Items:
        """Consume the events up to the end of a sequence, and return its items."""
        items = Items()
        while not isinstance(event := next(self._events), events.SequenceEndEvent):
            items.append(self._read_node(event, depth))
            items.lines.append(_line_of(event))
        return items

    def _read_table(self, depth: int, in_braces: bool) -> Table:
        """Consume the events up to the end of a mapping, and return its entries.

        A bad or repeated key is reported and left out. Entries that are merged in with `<<` do not
        override the mapping's own.
        """
        table = Table()
        merged: list[Table] = []
        while not isinstance(event := next(self._events), events.MappingEndEvent):
            line, key = _line_of(event), self._read_node(event, depth)
            value_event = next(self._events)
            value = self._read_node(value_event, depth)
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
                table[str(key)] = value
                table.lines[str(key)] = line
        for source in merged:
            for key, value in source.items():
                if key not in table:
                    table[key] = value
                    table.lines[key] = source.lines[key]
        return table

    def _tables_to_merge(self, value: object, line: int) -> list[Table]:
        """Return the tables that a `<<` key names, and report any value that is not a table."""
        sources = value if isinstance(value, Items) else [value]
        tables = [source for source in sources if isinstance(source, Table)]
        if len(tables) < len(sources):
            self._report(line, "<<", "only keys and values can be merged", "Write <<: *anchor.")
        return tables

    def _report(self, line: int, key: str, problem: str, suggestion: str = "") -> None:
        """Add a mistake to the current document."""
        self._mistakes.append(Mistake(self._path, line, key, problem, suggestion))


def _line_of(event: Any) -> int:
    """Return the line on which `event` starts, counting from 1."""
    return int(event.start_mark.line) + 1
