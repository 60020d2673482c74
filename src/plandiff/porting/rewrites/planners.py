"""Planners

Where the goal is a literal and the captured runs agree on its plan, or the plan itself is fixed,
the planner gives way to that plan's flow. Otherwise the model calls the same functions by itself.
Either is written as a module beside the file.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import libcst as cst

from plandiff.porting import replacements
from plandiff.porting.app import App, CapturedPlan, Replacement
from plandiff.porting.editor import PORT_AGAIN, CannotRewrite, Editor
from plandiff.porting.rewrites.calls import (
    is_blocking_call,
    passed_variables,
    store_result_as_input,
    wait_for,
)
from plandiff.porting.trees import DROP, find_argument, keyword_argument, without_items
from plandiff.porting.values import Values

_PLAN_PARSER = "to_plan_from_xml"
_INVOKE_METHODS = ("invoke", "invoke_async")
# With these methods the basic planner runs a plan.
_EXECUTE_METHODS = ("execute_plan", "execute_plan_async")
# This maps an option of a planner's config to the keyword of the function-calling module.
_OPTION_KEYWORDS = {
    "excluded_skills": "excluded_plugins",
    "excluded_plugins": "excluded_plugins",
    "excluded_functions": "excluded_functions",
    "max_iterations": "max_rounds",
}
# These options are dropped without a TODO comment, as they bear only on the planner's own prompt.
# `included_functions` matters only together with a relevancy threshold.
_IGNORED_OPTIONS = (
    "max_tokens",
    "min_iteration_time_ms",
    "included_functions",
    "max_relevant_functions",
    "allow_missing_functions",
    "max_tokens_ratio",
)


class _PlanningSite(NamedTuple):
    """A _PlanningSite is a call that asks a planner or the parser for a plan."""

    call: cst.Call
    # This is the name of the planner's class, or _PLAN_PARSER.
    planner_name: str
    goal: cst.BaseExpression
    # This is the call that constructs the planner, or None for the parser.
    constructor: cst.Call | None


def _planning_site(values: Values, call: cst.CSTNode | object) -> _PlanningSite:
    """Return the planner and the goal of the call that a plan comes from.

    Raise CannotRewrite if there is no single call, or it goes to no known planner or parser.
    """
    if not isinstance(call, cst.Call):
        raise CannotRewrite(
            "this plan cannot be traced to one call of a planner; "
            f"run each plan where it is made, {PORT_AGAIN}"
        )
    if values.of(call.func).leaf == _PLAN_PARSER and (goal := find_argument(call, 1, "goal")):
        return _PlanningSite(call, _PLAN_PARSER, goal, None)
    planner = values.of(getattr(call.func, "value", None))
    if planner.name == "FunctionCallingStepwisePlanner":
        goal = find_argument(call, 1, "question")
    else:
        goal = find_argument(call, 0, "goal")
    if planner.kind != "planner" or not isinstance(planner.origin, cst.Call) or goal is None:
        raise CannotRewrite(
            "the modern SDK has no plans; "
            "call this plan's functions in turn, as `plandiff migrate` writes them"
        )
    return _PlanningSite(call, planner.name, goal, planner.origin)


def _rewrite_plan_run(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite a call that runs a plan or a stepwise planner into a call of its replacement.

    The replacement's module is added to the port. Return None for any other call.
    """
    values = editor.values
    planner_method = values.method(call, "planner")
    if planner_method == "invoke":
        site = _planning_site(values, call)
        bound = editor.bind_arguments(call, "kernel question arguments")
    elif planner_method in _EXECUTE_METHODS:
        bound = editor.bind_arguments(call, "plan kernel")
        site = _planning_site(values, values.of(bound.get("plan")).origin)
    elif values.method(call, "plan") in _INVOKE_METHODS:
        assert isinstance(call.func, cst.Attribute)
        site = _planning_site(values, values.of(call.func.value).origin)
        signature = "input context" if editor.api.has_context else "kernel arguments"
        bound = editor.bind_arguments(call, signature)
        bound["plan"] = call.func.value
    else:
        return None

    if "kernel" in bound:
        kernel = editor.new_code(bound["kernel"])
    else:
        kernel = editor.kernel_name_for(site.constructor or site.call, call)
    # If the goal cannot move here, the expression that gave the plan gives the goal after the port.
    plan_holds_goal = "plan" in bound and not _can_move_goal_to_run(editor, site)
    goal = editor.new_code(bound["plan"] if plan_holds_goal else site.goal)
    arguments = _arguments_code(editor, call, bound)
    replacement = _replacement_for(editor, site)
    options = {} if replacement.form == "flow" else _function_calling_options(editor, site, call)
    function = replacements.import_replacement(editor, replacement, call)
    new_call = editor.format_call(function, kernel, arguments, goal=goal, **options)
    if planner_method in _EXECUTE_METHODS and values.waited_for(call) is call:
        editor.add_todo("this call gave text, and now gives a result; put `str` around the result")
    if not planner_method and is_blocking_call(editor, call):
        return wait_for(editor, call, new_call)
    return new_call


def _replacement_for(editor: Editor, site: _PlanningSite) -> Replacement:
    """Return the module that replaces a site's plan, or raise CannotRewrite if none can."""
    return replacements.replacement_for(editor.app, _plan_request(editor.values, site))


def _plan_request(values: Values, site: _PlanningSite) -> replacements.PlanRequest:
    """Return a site with its goal and plan as literals, where they are.

    Raise CannotRewrite if the parser is given a plan that is not a literal.
    """
    plan_text = None
    if site.planner_name == _PLAN_PARSER:
        plan_text = values.constant(find_argument(site.call, 0, "xml_string"))
        if plan_text is None:
            raise CannotRewrite(
                "this plan is made at run time; give the model the functions to call instead"
            )
    goal = values.constant(site.goal)
    return replacements.PlanRequest(site.call, site.planner_name, goal, plan_text)


def plans_to_keep(app: App) -> Iterator[CapturedPlan]:
    """Yield the captured plans that will become flows, so that they can be run beforehand."""
    if not app.captured_plans:
        return
    for node in app.values.parent:
        if isinstance(node, cst.Call):
            with suppress(CannotRewrite):
                request = _plan_request(app.values, _planning_site(app.values, node))
                if plan := replacements.plan_to_keep(app, request):
                    yield plan


def _arguments_code(editor: Editor, call: cst.Call, bound: dict[str, cst.BaseExpression]) -> str:
    """Return the code of the arguments to give a plan's replacement: the old call's, or a dict.

    A context that the old call was given gets the result as its `input`, as it did before. Raise
    CannotRewrite if the call passes both a context and an input.
    """
    if "arguments" in bound:
        return editor.new_code(bound["arguments"])
    if variables := passed_variables(editor, bound):
        if "input" in bound:
            raise CannotRewrite(
                "this passes both an input and a context; "
                f"put the input among the context's variables, {PORT_AGAIN}"
            )
        store_result_as_input(editor, call, variables)
        return editor.new_code(variables)
    if "input" in bound:
        return f'{{"input": {editor.new_code(bound["input"])}}}'
    return "{}"


def _function_calling_options(editor: Editor, site: _PlanningSite, at: cst.Call) -> dict[str, str]:
    """Return the code of each keyword that carries a planner's config over to the call `at`.

    A custom prompt, or an option that cannot be carried over, gets a TODO comment. Raise
    CannotRewrite if the config's constructor does not show all of its values.
    """
    assert site.constructor is not None
    values = editor.values
    has_custom_prompt = keyword_argument(site.constructor, "prompt") or (
        site.planner_name == "BasicPlanner" and find_argument(site.call, 2, "prompt")
    )
    if has_custom_prompt:
        editor.add_todo(
            "the planner had a prompt of its own; "
            "move what it says into INSTRUCTIONS in the generated module"
        )
    args = (*site.constructor.args, *site.call.args)
    passed = (values.of(arg.value) for arg in args if arg.value is not site.goal)
    configs = (value.origin for value in passed if value.kind == "options")
    signature = (
        "excluded_plugins excluded_functions" if site.planner_name == "ActionPlanner" else ""
    )
    options = {}
    for config in configs:
        if not isinstance(config, cst.Call) or _may_change_later(editor, config):
            raise CannotRewrite(
                "the values of the planner's config are not certain; "
                f"pass them all to its constructor, {PORT_AGAIN}"
            )
        for name, value in editor.bind_arguments(config, signature, allow_unknown=True).items():
            is_literal = isinstance(value, cst.BaseNumber | cst.List)
            is_in_reach = is_literal or values.scope_of(value) in values.scopes_around(at)
            if name in _OPTION_KEYWORDS and is_in_reach:
                options[_OPTION_KEYWORDS[name]] = editor.new_code(value)
            elif name not in _IGNORED_OPTIONS:
                editor.add_todo(
                    f"the planner's `{name}` is not carried over; see if it is still needed"
                )
    return options


def _may_change_later(editor: Editor, constructor: cst.Call) -> bool:
    """Check whether the code touches an attribute of the object that a constructor returned."""
    target = editor.values.target_of(constructor)
    uses = editor.values.uses(target) if target else []
    return any(type(editor.values.parent[use]) is cst.Attribute for use in uses)


def _can_move_goal_to_run(editor: Editor, site: _PlanningSite) -> bool:
    """Check whether the goal can be passed where the plan is run, so that no variable need hold it.

    The plan must be assigned to a variable, and only be run, in the same scope. The goal must be
    a string literal, or a variable that is not assigned again before the plan is used.
    """
    values = editor.values
    target = values.target_of(site.call)
    if not (isinstance(target, cst.Name) and editor.standalone_statement(site.call)):
        return False
    scope = values.scope_of(target)
    plan_uses = []
    for use in values.uses(target):
        is_this_plan = values.of(use).origin is site.call
        if values.scope_of(use) is not scope:
            return False
        if is_this_plan:
            if not _is_in_call_that_runs_plan(editor, use):
                return False
            plan_uses.append(use)
    if not isinstance(site.goal, cst.Name):
        return isinstance(site.goal, cst.SimpleString | cst.ConcatenatedString)
    order = values.order
    return not any(
        order[site.call] < order[assignment] < order[use]
        for assignment in values.bindings(site.goal.value, site.goal)
        for use in plan_uses
    )


def _is_in_call_that_runs_plan(editor: Editor, node: cst.CSTNode) -> bool:
    """Check whether the nearest call around a node invokes or executes a plan."""
    call = editor.values.enclosing(node, cst.Call)
    if call is None:
        return False
    return editor.values.method(call, "plan", "planner") in (*_INVOKE_METHODS, *_EXECUTE_METHODS)


def _will_be_replaced(editor: Editor, call: cst.Call) -> bool:
    """Check whether a call that asks for a plan gets a replacement.

    A plan that the app only inspects, and never runs, has nothing to take its place.
    """
    values = editor.values
    if values.of(call).kind == "plan" and not _is_plan_ever_run(values, call):
        return False
    try:
        _replacement_for(editor, _planning_site(values, call))
    except CannotRewrite:
        return False
    return True


def _is_plan_ever_run(values: Values, planning_call: cst.Call) -> bool:
    """Check whether any call in the app invokes or executes the plan from `planning_call`."""
    for method in (*_INVOKE_METHODS, *_EXECUTE_METHODS):
        for call in values.calls.get(method, ()):
            candidates = getattr(call.func, "value", None), find_argument(call, 0, "plan")
            if any(values.of(candidate).origin is planning_call for candidate in candidates):
                return True
    return False


def _rewrite_plan_creation(editor: Editor, node: cst.Await | cst.Call) -> str | None:
    """Rewrite an expression that creates a plan into the plan's goal, which the app holds instead.

    Raise CannotRewrite if the plan gets no replacement, or its coroutine is not awaited here.
    """
    values = editor.values
    call = values.of(node).origin if values.of(node).kind == "plan" else None
    if not isinstance(call, cst.Call) or not values.is_inside(call, node):
        return None
    site = _planning_site(values, call)
    is_a_coroutine = site.planner_name not in ("StepwisePlanner", _PLAN_PARSER)
    # If there is no replacement, this raises with more exact advice than that below.
    _replacement_for(editor, site)
    if not _will_be_replaced(editor, call) or (is_a_coroutine and node is call):
        raise CannotRewrite(
            "no plan is made ahead any more; let the model call the functions, or drop this"
        )
    return editor.new_code(site.goal)


def _wrap_basic_result_in_str(editor: Editor, node: cst.Await | cst.Call) -> str | None:
    """Put `str` around an awaited `execute_plan`, because the basic planner returned text."""
    inner = node.expression if isinstance(node, cst.Await) else find_argument(node, 0)
    if not inner or editor.values.method(inner, "planner") not in _EXECUTE_METHODS:
        return None
    if editor.values.waited_for(inner) is not node:
        return None
    rewritten = editor.rewrite_children(node)
    return None if rewritten is node else f"str({editor.code_of(rewritten)})"


def _rewrite_plan_annotation(editor: Editor, annotation: cst.Annotation) -> cst.Annotation | None:
    """Change a `Plan` annotation to `str` where the value becomes the plan's goal."""
    values = editor.values
    annotated = values.parent[annotation]
    if values.declared(annotation).name != "Plan":
        return None
    if isinstance(annotated, cst.FunctionDef):
        value = values.returned(annotated)
    elif isinstance(annotated, cst.Param):
        value = values.of(annotated.name)
    else:
        value = values.of(getattr(annotated, "target", None))
    becomes_goal = isinstance(value.origin, cst.Call) and _will_be_replaced(editor, value.origin)
    return annotation.with_changes(annotation=cst.Name("str")) if becomes_goal else None


def _drop_needless_assignment(
    editor: Editor, statement: cst.Assign | cst.AnnAssign
) -> cst.CSTNode | None:
    """Return DROP for an assignment that creates a plan, planner or config which nothing needs."""
    values = editor.values
    value = values.of(statement.value)
    call = value.origin
    if not (isinstance(call, cst.Call) and values.is_inside(call, statement)):
        return None
    if value.kind == "plan":
        is_needless = _will_be_replaced(editor, call) and _can_move_goal_to_run(
            editor, _planning_site(values, call)
        )
    else:
        is_needless = value.kind in ("planner", "options") and _is_unused_after_port(editor, call)
    return DROP if is_needless else None


def _is_unused_after_port(editor: Editor, node: cst.CSTNode) -> bool:
    """Check whether nothing will need a planner, or a planner's config, once plans are replaced.

    The value of `node` is followed through variables, and into the app's functions.
    """
    values = editor.values
    parent = values.parent[node]
    variable = node if type(parent) is cst.Param else values.target_of(node)
    if variable:
        assert isinstance(variable, cst.Name | cst.Attribute)
        return all(_is_unused_after_port(editor, use) for use in values.uses(variable))
    call = values.parent.get(parent)
    if not isinstance(call, cst.Call):
        return False
    if type(parent) is cst.Attribute and (method := values.method(call, "planner")):
        return method in _EXECUTE_METHODS or _will_be_replaced(editor, call)
    is_planner_constructor = values.of(call).kind == "planner" and values.of(call).origin is call
    if is_planner_constructor:
        return _is_unused_after_port(editor, call)
    function = values.of(call.func).origin
    if not isinstance(function, cst.FunctionDef):
        return False
    parameter = _planner_parameter(editor, function)
    if parameter is None or values.is_inside(call, function):
        return False
    return _is_unused_after_port(editor, parameter.name)


def _planner_parameter(editor: Editor, function: object) -> cst.Param | None:
    """Return the parameter in which a function takes a planner, if there is exactly one."""
    if not isinstance(function, cst.FunctionDef):
        return None
    parameters = [p for p in function.params.params if editor.values.of(p.name).kind == "planner"]
    return parameters[0] if len(parameters) == 1 else None


def _drop_planner_parameter(editor: Editor, parameters: cst.Parameters) -> cst.Parameters | None:
    """Remove a function's parameter for a planner that is unused after the port."""
    parameter = _planner_parameter(editor, editor.values.parent[parameters])
    if parameter is None or not _is_unused_after_port(editor, parameter.name):
        return None
    remaining = without_items(parameters.params, parameter)
    return editor.rewrite_children(parameters.with_changes(params=remaining))


def _drop_planner_argument(editor: Editor, call: cst.Call) -> cst.Call | None:
    """Remove a call's planner argument where the called function loses that parameter."""
    parameter = _planner_parameter(editor, editor.values.of(call.func).origin)
    planners = [arg for arg in call.args if editor.values.of(arg.value).kind == "planner"]
    if parameter is None or len(planners) != 1 or not _is_unused_after_port(editor, parameter.name):
        return None
    return editor.rewrite_children(call.with_changes(args=without_items(call.args, planners[0])))


def _reject_plan_attribute(editor: Editor, node: cst.Attribute) -> None:
    """Raise CannotRewrite for an attribute of a plan or a planner that no other rule handled."""
    if name := editor.values.method(node, "plan", "planner"):
        raise CannotRewrite(
            f"there is no plan to read `{name}` from any more; drop this, or log the calls"
        )


RULES = [
    (cst.Call, _rewrite_plan_run),
    (cst.Await, _wrap_basic_result_in_str),
    (cst.Call, _wrap_basic_result_in_str),
    (cst.Annotation, _rewrite_plan_annotation),
    (cst.Parameters, _drop_planner_parameter),
    (cst.Call, _drop_planner_argument),
    (cst.Await, _rewrite_plan_creation),
    (cst.Call, _rewrite_plan_creation),
    (cst.Assign, _drop_needless_assignment),
    (cst.AnnAssign, _drop_needless_assignment),
    (cst.Attribute, _reject_plan_attribute),
]
