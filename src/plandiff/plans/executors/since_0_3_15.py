"""From release 0.3.15, variables travel in a context, and only `input` has `$NAME`s expanded."""

from dataclasses import replace

from plandiff.plans.executors import quirks
from plandiff.plans.executors.executor import Executor

_SHARED_QUIRKS = (
    quirks.NAME_CASE,
    quirks.FUNCTION_CASE,
    quirks.INPUT_BY_POSITION,
    quirks.INPUT_PASSED_ON,
    quirks.CONTEXT_WRITE,
    quirks.DEFAULT_APPLIED,
    quirks.REQUEST_CHANGED,
)
_QUIRKS_BY_PLANNER = {
    "sequential": (
        replace(
            quirks.INPUT_IGNORED,
            drops=lambda attribute: attribute.name == "input" and not attribute.text,
        ),
        replace(
            quirks.UNEXPANDED_VARIABLE,
            leaves_literal=lambda attribute: attribute.name != "input",
            rule=("error", "Pass the value in `input`, or name the variable after the parameter."),
        ),
        quirks.CALLER_OVERRIDES_PLAN,
        quirks.VARIABLE_OVERRIDES_PLAN,
        quirks.OVER_EXPANDED,
        quirks.NON_TEXT_VARIABLE,
        quirks.STALE_VARIABLE,
        quirks.GOAL_AS_INPUT,
        quirks.UNKNOWN_STEP,
    ),
    "basic": (
        quirks.SWALLOWED_ERROR,
        quirks.ARGUMENTS_IGNORED,
        quirks.STICKY_ARGUMENTS,
        quirks.LATE_LOOKUP,
        quirks.DEFAULT_REQUIRED,
    ),
    "action": (
        quirks.SWALLOWED_ERROR,
        quirks.VALUES_AS_TEXT,
        quirks.CALLER_OVERRIDES_PLAN,
        quirks.DEFAULT_REQUIRED,
    ),
}

EXECUTORS = tuple(
    Executor(
        planner,
        (*planner_quirks, *_SHARED_QUIRKS),
        is_dotted=True,
        has_context=True,
        missing_attribute="describe",
    )
    for planner, planner_quirks in _QUIRKS_BY_PLANNER.items()
)
