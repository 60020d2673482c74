"""The basic planner's reply: `{"input": ..., "subtasks": [{"function": ..., "args": ...}]}`."""

from dataclasses import replace
from functools import partial
from itertools import chain, repeat
from typing import Any

from plandiff.plans.plan import Plan, Step, step_named
from plandiff.plans.planners import replies


def parse(text: str) -> Plan:
    return replies.read(text, "basic", partial(_steps, replies.lines_of_functions(text)))


def _steps(lines: list[int], plan: Any) -> list[Step]:
    first_input, subtasks = replies.entry(plan, "input"), replies.entry(plan, "subtasks", list)
    if not subtasks:
        raise replies.MalformedError("`subtasks` is empty")
    first, *rest = map(_step, subtasks, chain(lines, repeat(1)))
    return [replace(first, values={"input": first_input} | first.values), *rest]


def _step(subtask: Any, line: int) -> Step:
    """One that is malformed has no name, since the planner fails only when it gets there."""
    match subtask:
        case {"function": str(name)} if isinstance(values := subtask.get("args") or {}, dict):
            return step_named(name, line=line, values=values)
    return Step("", line=line)
