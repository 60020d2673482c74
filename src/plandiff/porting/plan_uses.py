"""Work out what an app does with a plan: what it runs it with, and what it reads from it."""

from collections.abc import Sequence
from typing import NamedTuple

import libcst as cst

from plandiff.porting import kinds
from plandiff.porting.trees import dotted_name_of, find_argument, keywords_of, subscript_key
from plandiff.porting.values import Values

INVOKE_METHODS = ("invoke", "invoke_async")
# With these methods the basic planner runs a plan.
EXECUTE_METHODS = ("execute_plan", "execute_plan_async")
# A plan has its steps under either name.
STEP_LISTS = ("steps", "_steps")

_TEXT_KINDS = ("", "text", "none")


class PlanUse(NamedTuple):
    """A PlanUse says what an app does with a plan."""

    # These are the names of the arguments that it is run with, or None if they are not known.
    arguments: Sequence[str] | None
    # These are the arguments that are known not to be text.
    untyped: Sequence[str]
    is_read_as_text: bool
    is_listed: bool


def runs_of(values: Values, planning_call: cst.Call) -> list[cst.Call]:
    """Return the app's calls that invoke or execute the plan from `planning_call`."""
    invocations = values.calls_of("plan", *INVOKE_METHODS)
    plans = {call: getattr(call.func, "value", None) for call in invocations}
    for call in values.calls_of("planner", *EXECUTE_METHODS):
        plans[call] = find_argument(call, 0, "plan")
    return [call for call, plan in plans.items() if values.of(plan).origin is planning_call]


def use_of(values: Values, planning_call: cst.Call, *, has_context: bool) -> PlanUse:
    """Return what an app does with the plan from `planning_call`."""
    runs = runs_of(values, planning_call)
    entries = given_entries(values, runs[0], has_context=has_context) if len(runs) == 1 else None
    lists = (node for name in STEP_LISTS for node in values.attributes.get(name, ()))
    return PlanUse(
        None if entries is None else [*entries],
        [name for name, value in (entries or {}).items() if not _may_be_text(values, value)],
        is_read_as_text=all(_is_only_read_as_text(values, run) for run in runs),
        is_listed=any(values.of(node.value).origin is planning_call for node in lists),
    )


def _may_be_text(values: Values, value: cst.BaseExpression | None) -> bool:
    origin = values.of(value).origin
    return values.of(value).kind in _TEXT_KINDS or isinstance(origin, cst.FormattedString)


def arguments_given(
    values: Values, run: cst.Call, *, has_context: bool
) -> cst.BaseExpression | None:
    """Return the context or the KernelArguments that a call runs a plan with, if it has any."""
    if values.method(run, "planner"):
        return None
    return find_argument(run, 1, "context" if has_context else "arguments")


def given_entries(
    values: Values, run: cst.Call, *, has_context: bool
) -> dict[str, cst.BaseExpression | None] | None:
    """Return the value of each argument that a plan is run with, or None if the names may vary."""
    arguments = arguments_given(values, run, has_context=has_context)
    if arguments is None:
        text = (
            find_argument(run, 0, "input") if has_context and values.method(run, "plan") else None
        )
        return {"input": text} if text else {}
    maker = values.of(arguments).origin
    if not isinstance(maker, cst.Call):
        return None
    entries: dict[str, cst.BaseExpression | None] = {}
    if has_context:
        if maker.args:
            return None
        entries["input"] = None
    elif values.of(maker).name != "KernelArguments" or {None, "settings"} & {*keywords_of(maker)}:
        return None
    entries |= {arg.keyword.value: arg.value for arg in maker.args if arg.keyword}
    if maker is arguments:
        return entries
    # Apart from the run, the variable may only be given entries, on the way straight to the run.
    target = values.target_of(maker)
    block = values.enclosing(run, cst.IndentedBlock)
    if not isinstance(target, cst.Name) or values.enclosing(maker, cst.IndentedBlock) is not block:
        return None
    if values.scope_of(target) is not values.scope_of(run):
        return None
    for use in values.uses(target):
        is_later = values.order[use] > values.order[run]
        if use is arguments or (is_later and values.scope_of(use) is values.scope_of(run)):
            continue
        entry, statement = values.parent[use], values.enclosing(use, cst.Assign)
        name = values.constant(subscript_key(entry)) if isinstance(entry, cst.Subscript) else None
        is_sure = values.enclosing(use, cst.IndentedBlock, cst.SimpleStatementSuite) is block
        if not (name and statement and values.is_binding(entry) and is_sure):
            return None
        entries[name.lower() if has_context else name] = statement.value
    return entries


def _is_only_read_as_text(values: Values, run: cst.Call) -> bool:
    """Check whether a run's result is only printed, formatted, or asked for its text."""
    # The basic planner itself returned text.
    if values.method(run, "planner"):
        return True
    for use in values.uses_of_value(run):
        parent = values.parent[use]
        is_converted = type(parent) is cst.Arg and dotted_name_of(
            getattr(values.parent[parent], "func", None)
        ) in ("str", "print")
        is_read = isinstance(parent, cst.Attribute) and parent.attr.value == "result"
        is_formatted = isinstance(parent, cst.FormattedStringExpression) and not parent.conversion
        if not (is_converted or is_read or is_formatted or type(parent) is cst.Expr):
            return False
    return True


def functions_write_arguments(values: Values) -> bool:
    """Check whether any function of an app may change a context or arguments that it is given."""
    for decorator in values.decorators:
        function = values.parent[decorator]
        for parameter in function.params.params if isinstance(function, cst.FunctionDef) else ():
            is_context = values.declared(parameter.annotation).name in kinds.CONTEXTS
            uses = values.uses(parameter.name)
            is_shared = is_context or parameter.name.value == "arguments"
            if is_shared and not all(_only_reads(values, use) for use in uses):
                return True
    return False


def _only_reads(values: Values, use: cst.CSTNode) -> bool:
    """Check whether a use of a context reads one entry, or returns the context."""
    match parent := values.parent[use]:
        case cst.Attribute(attr=cst.Name("variables")):
            return _only_reads(values, parent)
        case cst.Attribute(attr=cst.Name("get" | "input" | "result")) | cst.Return():
            return True
        case cst.Subscript():
            return not values.is_binding(parent) and type(values.parent[parent]) is not cst.Del
    return False
