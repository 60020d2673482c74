"""Parameters are typed. Errors are swallowed, and what is at hand beats the plan."""

from plandiff.plans.executors import quirks as q
from plandiff.plans.executors.executor import Executor

_TYPED = q.SWALLOWED_ERROR, q.LIST_AS_TEXT, q.ARGUMENT_COERCION, q.REQUEST_CHANGED
_SEQUENTIAL = (
    *(q.INPUT_IGNORED, q.CALLER_OVERRIDES_PLAN, q.VARIABLE_OVERRIDES_PLAN, q.OVER_EXPANDED),
    *(q.NON_TEXT_VARIABLE, q.UNEXPANDED_VARIABLE, q.INPUT_SHADOWED, q.STALE_VARIABLE),
    *(q.OMITTED_AS_NONE, q.DEFAULT_APPLIED, q.GOAL_AS_INPUT, q.SKIPPED_STEP),
)
_BASIC = q.ARGUMENTS_IGNORED, q.STICKY_ARGUMENTS, q.LATE_LOOKUP, q.GARBLED_TEXT, q.DEFAULT_REQUIRED
_ACTION = q.VALUES_AS_TEXT, q.CALLER_REPLACES_PLAN, q.DEFAULT_REQUIRED

EXECUTORS = tuple(
    Executor(planner, (*own, *_TYPED), is_dotted=True)
    for planner, own in {"sequential": _SEQUENTIAL, "basic": _BASIC, "action": _ACTION}.items()
)
