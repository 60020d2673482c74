"""From release 0.9.0, parameters are typed, and every planner swallows a step's error.

A value that already exists under an attribute's name beats the plan's value.
"""

from plandiff.plans.executors import quirks
from plandiff.plans.executors.executor import Executor

_SHARED_QUIRKS = (
    quirks.SWALLOWED_ERROR,
    quirks.LIST_AS_TEXT,
    quirks.ARGUMENT_COERCION,
    quirks.REQUEST_CHANGED,
)
_QUIRKS_BY_PLANNER = {
    "sequential": (
        quirks.INPUT_IGNORED,
        quirks.CALLER_OVERRIDES_PLAN,
        quirks.VARIABLE_OVERRIDES_PLAN,
        quirks.OVER_EXPANDED,
        quirks.NON_TEXT_VARIABLE,
        quirks.UNEXPANDED_VARIABLE,
        quirks.INPUT_SHADOWED,
        quirks.STALE_VARIABLE,
        quirks.OMITTED_AS_NONE,
        quirks.DEFAULT_APPLIED,
        quirks.GOAL_AS_INPUT,
        quirks.SKIPPED_STEP,
    ),
    "basic": (
        quirks.ARGUMENTS_IGNORED,
        quirks.STICKY_ARGUMENTS,
        quirks.LATE_LOOKUP,
        quirks.GARBLED_TEXT,
        quirks.DEFAULT_REQUIRED,
    ),
    "action": (
        quirks.VALUES_AS_TEXT,
        quirks.CALLER_REPLACES_PLAN,
        quirks.DEFAULT_REQUIRED,
    ),
}

EXECUTORS = tuple(
    Executor(planner, (*planner_quirks, *_SHARED_QUIRKS), is_dotted=True)
    for planner, planner_quirks in _QUIRKS_BY_PLANNER.items()
)
