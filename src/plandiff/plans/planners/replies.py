"""This module finds the JSON in a model's reply, as the basic and the action planner do."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from plandiff import limits
from plandiff.plans.plan import Plan, PlanError, Rejection, Step

# A JSON string is matched whole, so that the brackets inside it are skipped.
_STRING_OR_BRACKET = r'"(?:[^"\\]|\\.)*+"|(?P<opening>[\[{])|(?P<closing>[\]}])'


class MalformedError(Exception):
    """A reply's JSON does not have the shape that the planner expects."""


def parse_json_plan(
    text: str,
    planner: str,
    read_steps: Callable[[Any], Sequence[Step]],
    preprocess: Callable[[str], str] = str,
) -> Plan:
    """Return the plan in a reply's first JSON object, with a `rejection` if that is malformed.

    `preprocess` does what the planner does to the JSON's text before parsing it. `read_steps`
    turns the decoded JSON into steps, or raises MalformedError.
    """
    start, end = _find_json_span(text)
    start_line = text.count("\n", 0, start) + 1
    start_column = start - text.rfind("\n", 0, start)
    try:
        if start == end:
            raise MalformedError("the reply has no JSON object")
        steps = read_steps(json.loads(preprocess(text[start:end])))
    except json.JSONDecodeError as error:
        # The error's position counts from the start of the JSON, and not of the reply.
        column = error.colno
        if error.lineno == 1:
            column += start_column - 1
        rejection = Rejection(error.msg, start_line + error.lineno - 1, column)
    except (MalformedError, ValueError) as error:
        rejection = Rejection(str(error), start_line, start_column)
    else:
        return Plan(text, tuple(steps), planner=planner)
    return Plan(text, rejection=rejection, planner=planner)


def required_value(json_object: Any, key: str, expected_type: type = object) -> Any:
    """Return `json_object[key]`, or raise MalformedError if it is missing or of another type."""
    if not isinstance(json_object, dict) or key not in json_object:
        raise MalformedError(f"`{key}` is missing")
    if not isinstance(json_object[key], expected_type):
        raise MalformedError(f"`{key}` is not a {expected_type.__name__}")
    return json_object[key]


def function_line_numbers(text: str) -> list[int]:
    """Return the line number of each `"function":` key in a reply, in order."""
    lines = enumerate(text.split("\n"), 1)
    return [number for number, line in lines for _ in re.findall(r'"function"+\s*:', line)]


def escaped(value: str) -> str:
    """Return a value escaped for a JSON string, without the surrounding quotes."""
    return json.dumps(value, ensure_ascii=False)[1:-1]


def _find_json_span(text: str) -> tuple[int, int]:
    """Return the start and end offsets of the first balanced braces, or (0, 0) if there are none.

    Like the old planners' pattern, this also counts the braces inside strings. Raise PlanError
    if the text between the braces is nested past the limit.
    """
    open_offsets, spans = [], []
    for brace in re.finditer(r"[{}]", text):
        if brace[0] == "{":
            open_offsets.append(brace.start())
        elif open_offsets:
            spans.append((open_offsets.pop(), brace.end()))
    start, end = min(spans, default=(0, 0))
    _check_nesting(text[start:end])
    return start, end


def _check_nesting(json_text: str) -> None:
    """Raise PlanError if arrays and objects are nested past the limit."""
    depth = 0
    for token in re.finditer(_STRING_OR_BRACKET, json_text):
        if token["opening"]:
            depth += 1
        elif token["closing"]:
            depth -= 1
        if depth > limits.NESTING:
            raise PlanError(f"the plan is past the limit on nesting, {limits.NESTING} levels")
