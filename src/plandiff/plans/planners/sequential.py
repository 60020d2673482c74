"""This module parses a sequential plan's XML, finding steps exactly where the old parser does."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.parsers.expat import ErrorString

from defusedxml.ElementTree import DefusedXMLParser, ParseError

from plandiff import limits
from plandiff.plans.plan import DroppedTag, Plan, PlanError, Rejection, step_from_name

# A step's tag is this prefix and then the function's name.
STEP_PREFIX = "function."


@dataclass
class _Element:
    """An _Element is an XML element, with its line number and the comments around it."""

    tag: str
    attributes: dict[str, str]
    line: int
    comments_before: tuple[str, ...] = ()
    children: list["_Element"] = field(default_factory=list)
    # The comments inside this element that no child has followed yet.
    trailing_comments: list[str] = field(default_factory=list)

    def descendants(self) -> Iterator[tuple["_Element", "_Element"]]:
        """Yield (parent, element) for each element below this one, in document order."""
        for child in self.children:
            yield self, child
            yield from child.descendants()


class _TreeReader:
    """A _TreeReader builds a tree that keeps the line numbers and comments ElementTree drops.

    It is the target of its own `parser`, which calls `start`, `end`, `comment` and `close`.
    """

    def __init__(self, lines_before: int) -> None:
        self._lines_before = lines_before
        self._open_elements = [_Element("", {}, 0)]
        self.parser = DefusedXMLParser(target=self)

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        """Open a child of the current element, or raise PlanError if it is nested too deeply."""
        if len(self._open_elements) > limits.NESTING:
            raise PlanError(f"the plan is past the limit on nesting, {limits.NESTING} levels")
        parent = self._open_elements[-1]
        line = self._lines_before + self.parser.parser.CurrentLineNumber
        element = _Element(tag, attributes, line, tuple(parent.trailing_comments))
        parent.trailing_comments.clear()
        parent.children.append(element)
        self._open_elements.append(element)

    def end(self, tag: str) -> None:
        """Close the current element."""
        self._open_elements.pop()

    def comment(self, text: str) -> None:
        """Hold a comment in the current element, until a next child takes it over."""
        self._open_elements[-1].trailing_comments.append(text.strip())

    def close(self) -> _Element:
        """Return the nameless root of the tree."""
        return self._open_elements[0]


def parse(text: str) -> Plan:
    """Return the plan in a reply, read whole as XML or else from its first `<plan>...</plan>`.

    If neither is valid XML, the plan has a `rejection` and no steps. Only text past a limit
    raises PlanError.
    """
    try:
        return _build_plan(text, _parse_xml(text, 0))
    except ParseError as error:
        span = _find_plan_span(text)
        if span is None:
            return Plan(text, rejection=_rejection_for(error, text, 0))
    start, end = span
    try:
        return _build_plan(text, _parse_xml(text[start:end], text.count("\n", 0, start)))
    except ParseError as error:
        return Plan(text, rejection=_rejection_for(error, text, start))


def escaped(value: str) -> str:
    """Return a value escaped for an XML attribute, without the surrounding quotes."""
    # A parser would turn an attribute's bare line breaks and tabs into spaces.
    return re.sub(r"[\t\r\n]", lambda match: f"&#{ord(match[0])};", html.escape(value))


def _parse_xml(xml: str, lines_before: int) -> _Element:
    """Return the tree of an XML fragment that follows `lines_before` lines, or raise ParseError."""
    reader = _TreeReader(lines_before)
    reader.parser.feed(f"<xml>{xml}</xml>")
    reader.parser.close()
    return reader.close()


def _find_plan_span(text: str) -> tuple[int, int] | None:
    """Return the start and end offsets of the first `<plan>...</plan>`, or None if it is absent."""
    # The old parser does this with one pattern, which takes quadratic time when it fails.
    opening = re.search(r"<plan\b", text)
    if opening is None:
        return None
    opening_end = text.find(">", opening.end())
    if opening_end < 0:
        return None
    closing_start = text.find("</plan>", opening_end)
    if closing_start < 0:
        return None
    return opening.start(), closing_start + len("</plan>")


def _rejection_for(error: ParseError, text: str, start: int) -> Rejection:
    """Return the rejection for XML parsed from offset `start`, with its position in all `text`."""
    line, column = error.position
    if line == 1:
        line_start = text.rfind("\n", 0, start) + 1
        column += start - line_start - len("<xml>")
    line += text.count("\n", 0, start)
    return Rejection(ErrorString(error.code), line, column + 1)


def _build_plan(text: str, root: _Element) -> Plan:
    """Return a plan with the steps of every `<plan>` in a tree, and the tags that are ignored."""
    plans = [element for _, element in root.descendants() if element.tag == "plan"]
    steps = tuple(
        step_from_name(
            child.tag.split(STEP_PREFIX)[1],
            attributes=child.attributes,
            line=child.line,
            comments=child.comments_before,
        )
        for plan in plans
        for child in plan.children
        if child.tag.startswith(STEP_PREFIX)
    )
    dropped = tuple(
        DroppedTag(element.tag, parent.tag, element.line)
        for parent, element in root.descendants()
        if _is_dropped(element, parent)
    )
    closing_comments = tuple(comment for plan in plans for comment in plan.trailing_comments)
    return Plan(text, steps, dropped=dropped, closing_comments=closing_comments)


def _is_dropped(element: _Element, parent: _Element) -> bool:
    """Check whether an element is a child of `<plan>` that is no step, or a step elsewhere."""
    if element.tag == "plan":
        return False
    is_step = element.tag.startswith(STEP_PREFIX)
    if parent.tag == "plan":
        return not is_step
    return is_step
