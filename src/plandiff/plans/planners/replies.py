"""Finding the JSON in a model's reply, as the basic and the action planner do."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from plandiff import limits
from plandiff.plans.plan import Plan, PlanError, Rejection, Step


class MalformedError(Exception):
    """The JSON is not what the planner takes."""


def read(
    text: str,
    planner: str,
    steps_of: Callable[[Any], Sequence[Step]],
    mend: Callable[[str], str] = str,
) -> Plan:
    """`mend` is what the planner does to the JSON before it parses it."""
    start, end = _first_braces(text)
    line = text.count("\n", 0, start) + 1
    try:
        if start == end:
            raise MalformedError("the reply has no JSON object")
        steps = steps_of(json.loads(mend(text[start:end])))
    except json.JSONDecodeError as error:
        column = error.colno + (start - text.rfind("\n", 0, start) - 1) * (error.lineno == 1)
        rejection = Rejection(error.msg, line + error.lineno - 1, column)
    except (MalformedError, ValueError) as error:
        rejection = Rejection(str(error), line, start - text.rfind("\n", 0, start))
    else:
        return Plan(text, tuple(steps), planner=planner)
    return Plan(text, rejection=rejection, planner=planner)


def entry(table: Any, key: str, kind: type = object) -> Any:
    if not isinstance(table, dict) or key not in table:
        raise MalformedError(f"`{key}` is missing")
    if not isinstance(table[key], kind):
        raise MalformedError(f"`{key}` is not a {kind.__name__}")
    return table[key]


def lines_of_functions(text: str) -> list[int]:
    lines = enumerate(text.split("\n"), 1)
    return [number for number, line in lines for _ in re.findall(r'"function"+\s*:', line)]


def escaped(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)[1:-1]


def _first_braces(text: str) -> tuple[int, int]:
    """The first that balance. Like the old pattern, it also counts those inside strings."""
    opened, spans = [], []
    for brace in re.finditer(r"[{}]", text):
        if brace[0] == "{":
            opened.append(brace.start())
        elif opened:
            spans.append((opened.pop(), brace.end()))
    start, end = min(spans, default=(0, 0))
    depth = 0
    for token in re.finditer(r'"(?:[^"\\]|\\.)*+"|([\[{])|([\]}])', text[start:end]):
        depth += bool(token[1]) - bool(token[2])
        if depth > limits.NESTING:
            raise PlanError(f"the plan is past the limit on nesting, {limits.NESTING} levels")
    return start, end
