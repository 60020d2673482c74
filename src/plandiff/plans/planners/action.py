"""This module parses the action planner's reply, which is at most one function call.

The reply has the form `{"plan": {"function": ..., "parameters": ...}}`.
"""

from functools import partial
from typing import Any

from plandiff.plans.plan import Plan, Step, step_from_name
from plandiff.plans.planners import replies


def parse(text: str) -> Plan:
    """Return the plan in an action planner's reply. A malformed reply gives it a `rejection`."""
    function_lines = replies.function_line_numbers(text)
    line = function_lines[0] if function_lines else 1
    return replies.parse_json_plan(text, "action", partial(_read_steps, line), _halve_quotes)


def _halve_quotes(json_text: str) -> str:
    """Replace each doubled quote with a single one, as the action planner does before parsing.

    The examples in the planner's prompt double every quote. The planner halves them all, even
    the two quotes of an empty string.
    """
    return json_text.replace('""', '"')


def _read_steps(line: int, reply: Any) -> list[Step]:
    """Return a list with the one step of a decoded reply, or no step if `function` is empty.

    Raise MalformedError if a required key is missing, or a value has the wrong type.
    """
    plan = replies.required_value(reply, "plan", dict)
    values = replies.required_value({"parameters": {}} | plan, "parameters", dict)
    if not replies.required_value(plan, "function"):
        return []
    return [step_from_name(replies.required_value(plan, "function", str), line=line, values=values)]
