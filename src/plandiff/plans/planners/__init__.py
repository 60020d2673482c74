"""From a model's reply to a plan's steps, one module for each planner that makes a plan."""

from functools import lru_cache

from plandiff.plans.plan import Plan
from plandiff.plans.planners import action, basic, replies, sequential

_PARSERS = {"sequential": sequential.parse, "basic": basic.parse, "action": action.parse}
PLANNERS = tuple(_PARSERS)


@lru_cache(maxsize=256)
def parse_plan(text: str, planner: str = "sequential") -> Plan:
    return _PARSERS[planner](text)


def parse_any(text: str) -> Plan:
    """By whichever planner finds steps in it."""
    readings = (parse_plan(text, planner) for planner in PLANNERS)
    return next((plan for plan in readings if plan.steps), parse_plan(text))


def escaped(value: str, planner: str) -> str:
    """As it has to stand between quotes in this planner's reply."""
    return sequential.escaped(value) if planner == "sequential" else replies.escaped(value)
