"""This module parses the basic planner's reply.

The reply has the form `{"input": ..., "subtasks": [{"function": ..., "args": ...}]}`.
"""

from dataclasses import replace
from functools import partial
from itertools import chain, repeat
from typing import Any

from plandiff.plans.plan import Plan, Step, step_from_name
from plandiff.plans.planners import replies


def parse(text: str) -> Plan:
    """Return the plan in a basic planner's reply. A malformed reply gives it a `rejection`."""
    read_steps = partial(_read_steps, replies.function_line_numbers(text))
    return replies.parse_json_plan(text, "basic", read_steps)


def _read_steps(line_numbers: list[int], reply: Any) -> list[Step]:
    """Return a step for each subtask of a decoded reply, with `input` passed to the first.

    Raise MalformedError if `input` is missing, or `subtasks` is missing, empty or not a list.
    A malformed subtask does not raise, but becomes a step with no function name.
    """
    first_input = replies.required_value(reply, "input")
    subtasks = replies.required_value(reply, "subtasks", list)
    if not subtasks:
        raise replies.MalformedError("`subtasks` is empty")
    first, *rest = map(_read_subtask, subtasks, chain(line_numbers, repeat(1)))
    return [replace(first, values={"input": first_input} | first.values), *rest]


def _read_subtask(subtask: Any, line: int) -> Step:
    """Return the step for one subtask.

    A malformed subtask gives a step with an empty function name and not an error, because the
    planner fails only when it reaches that subtask.
    """
    match subtask:
        case {"function": str(name)}:
            values = subtask.get("args") or {}
            if isinstance(values, dict):
                return step_from_name(name, line=line, values=values)
    return Step("", line=line)
