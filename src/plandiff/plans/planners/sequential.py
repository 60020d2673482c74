"""Finding a plan's steps in the model's reply, exactly where the old parser finds them."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.parsers.expat import ErrorString

from defusedxml.ElementTree import DefusedXMLParser, ParseError

from plandiff import limits
from plandiff.plans.plan import DroppedTag, Plan, PlanError, Rejection, step_named

STEP_PREFIX = "function."


@dataclass
class _Element:
    tag: str
    attributes: dict[str, str]
    line: int
    comments_before: tuple[str, ...] = ()
    children: list["_Element"] = field(default_factory=list)
    open_comments: list[str] = field(default_factory=list)

    def descendants(self) -> Iterator[tuple["_Element", "_Element"]]:
        """Each element below this one with its parent, in document order."""
        for child in self.children:
            yield self, child
            yield from child.descendants()


class _TreeReader:
    """A parser target that keeps the lines and comments which ElementTree drops."""

    def __init__(self, lines_before: int) -> None:
        self._lines_before = lines_before
        self._open = [_Element("", {}, 0)]
        self.parser = DefusedXMLParser(target=self)

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if len(self._open) > limits.NESTING:
            raise PlanError(f"the plan is past the limit on nesting, {limits.NESTING} levels")
        parent = self._open[-1]
        line = self._lines_before + self.parser.parser.CurrentLineNumber
        element = _Element(tag, attributes, line, tuple(parent.open_comments))
        parent.open_comments.clear()
        parent.children.append(element)
        self._open.append(element)

    def end(self, tag: str) -> None:
        self._open.pop()

    def comment(self, text: str) -> None:
        self._open[-1].open_comments.append(text.strip())

    def close(self) -> _Element:
        return self._open[0]


def parse(text: str) -> Plan:
    """Read the whole reply as XML, or failing that its first `<plan>...</plan>`."""
    try:
        return _collect_steps(text, _read(text, 0))
    except ParseError as error:
        span = _first_plan(text)
        if span is None:
            return Plan(text, rejection=_rejection(error, text, 0))
    start, end = span
    try:
        return _collect_steps(text, _read(text[start:end], text.count("\n", 0, start)))
    except ParseError as error:
        return Plan(text, rejection=_rejection(error, text, start))


def escaped(value: str) -> str:
    # A parser turns the line breaks and tabs of an attribute into spaces.
    return re.sub(r"[\t\r\n]", lambda found: f"&#{ord(found[0])};", html.escape(value))


def _read(xml: str, lines_before: int) -> _Element:
    reader = _TreeReader(lines_before)
    reader.parser.feed(f"<xml>{xml}</xml>")
    reader.parser.close()
    return reader.close()


def _first_plan(text: str) -> tuple[int, int] | None:
    # The old parser does this with one pattern, which takes quadratic time when it fails.
    opening = re.search(r"<plan\b", text)
    if opening is None or (body := text.find(">", opening.end())) < 0:
        return None
    closing = text.find("</plan>", body)
    return None if closing < 0 else (opening.start(), closing + len("</plan>"))


def _rejection(error: ParseError, text: str, start: int) -> Rejection:
    line, column = error.position
    if line == 1:
        column += start - (text.rfind("\n", 0, start) + 1) - len("<xml>")
    line += text.count("\n", 0, start)
    return Rejection(ErrorString(error.code), line, column + 1)


def _collect_steps(text: str, root: _Element) -> Plan:
    plans = [element for _, element in root.descendants() if element.tag == "plan"]
    steps = tuple(
        step_named(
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
        if element.tag != "plan" and (parent.tag == "plan") != element.tag.startswith(STEP_PREFIX)
    )
    closing = tuple(comment for plan in plans for comment in plan.open_comments)
    return Plan(text, steps, dropped=dropped, closing_comments=closing)
