"""The action planner's reply: `{"plan": {"function": ..., "parameters": ...}}`."""

from functools import partial
from typing import Any

from plandiff.plans.plan import Plan, Step, step_named
from plandiff.plans.planners import replies


def parse(text: str) -> Plan:
    steps = partial(_steps, next(iter(replies.lines_of_functions(text)), 1))
    # Its prompt's examples double every quote, so it halves them, even those of an empty string.
    return replies.read(text, "action", steps, lambda found: found.replace('""', '"'))


def _steps(line: int, reply: Any) -> list[Step]:
    plan = replies.entry(reply, "plan", dict)
    values = replies.entry({"parameters": {}} | plan, "parameters", dict)
    if not replies.entry(plan, "function"):
        return []
    return [step_named(replies.entry(plan, "function", str), line=line, values=values)]
