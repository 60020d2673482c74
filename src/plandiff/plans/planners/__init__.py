"""This package parses a model's reply into a plan, with a module for each planner's format."""

from functools import lru_cache

from plandiff.plans.plan import Plan
from plandiff.plans.planners import action, basic, replies, sequential

_PARSERS = {"sequential": sequential.parse, "basic": basic.parse, "action": action.parse}
PLANNERS = tuple(_PARSERS)


@lru_cache(maxsize=256)
def parse_plan(text: str, planner: str = "sequential") -> Plan:
    """Parse a model's reply as the named planner does, and return the plan.

    Malformed text gives a plan with a `rejection`. Only text past a limit raises PlanError.
    """
    return _PARSERS[planner](text)


def parse_with_any_planner(text: str) -> Plan:
    """Return the plan from the first planner that finds steps in a reply.

    If no planner finds any, return what the sequential planner makes of the reply.
    """
    for planner in PLANNERS:
        plan = parse_plan(text, planner)
        if plan.steps:
            return plan
    return parse_plan(text)


def escape_for_planner(value: str, planner: str) -> str:
    """Return a value escaped to stand between quotes in this planner's reply, as XML or JSON."""
    return sequential.escaped(value) if planner == "sequential" else replies.escaped(value)
