"""Variables travel in a context, and only `input` is expanded."""

from dataclasses import replace

from plandiff.plans.executors import quirks as q
from plandiff.plans.executors.executor import Executor

_CONTEXTS = (
    *(q.NAME_CASE, q.FUNCTION_CASE, q.INPUT_BY_POSITION, q.INPUT_PASSED_ON, q.CONTEXT_WRITE),
    *(q.DEFAULT_APPLIED, q.REQUEST_CHANGED),
)
_SEQUENTIAL = (
    replace(q.INPUT_IGNORED, drops=lambda a: a.name == "input" and not a.text),
    replace(
        q.UNEXPANDED_VARIABLE,
        spares=lambda a: a.name != "input",
        rule=("error", "Pass the value in `input`, or name the variable after the parameter."),
    ),
    *(q.CALLER_OVERRIDES_PLAN, q.VARIABLE_OVERRIDES_PLAN, q.OVER_EXPANDED, q.NON_TEXT_VARIABLE),
    *(q.STALE_VARIABLE, q.GOAL_AS_INPUT, q.UNKNOWN_STEP),
)
_BASIC = (
    q.SWALLOWED_ERROR,
    q.ARGUMENTS_IGNORED,
    q.STICKY_ARGUMENTS,
    q.LATE_LOOKUP,
    q.DEFAULT_REQUIRED,
)
_ACTION = q.SWALLOWED_ERROR, q.VALUES_AS_TEXT, q.CALLER_OVERRIDES_PLAN, q.DEFAULT_REQUIRED

EXECUTORS = tuple(
    Executor(planner, (*own, *_CONTEXTS), is_dotted=True, has_context=True, fails_on="describe")
    for planner, own in {"sequential": _SEQUENTIAL, "basic": _BASIC, "action": _ACTION}.items()
)
