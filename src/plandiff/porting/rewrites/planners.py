"""Planners

Where the goal is a literal and the captured runs agree on its plan, or the plan itself is fixed,
the planner gives way to that plan's flow. Otherwise the model calls the same functions by itself.
A flow gets a module beside the file, and one module of function calling serves the whole app. Code
that lists a plan's steps is given the flow's functions.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import libcst as cst

from plandiff.plans.flows import python_text as py
from plandiff.plans.flows import stepwise
from plandiff.porting import kinds, replacements
from plandiff.porting.app import App, CapturedPlan, Replacement
from plandiff.porting.editor import PORT_AGAIN, CannotRewrite, Editor
from plandiff.porting.modules import add_module
from plandiff.porting.plan_uses import (
    EXECUTE_METHODS,
    INVOKE_METHODS,
    STEP_LISTS,
    arguments_given,
    runs_of,
    use_of,
)
from plandiff.porting.rewrites.calls import passed_variables, store_result_as_input
from plandiff.porting.rewrites.plans_by_hand import is_built_by_hand
from plandiff.porting.rewrites.waiting import is_blocking_call, wait_for
from plandiff.porting.trees import (
    DROP,
    dotted_name_of,
    find_argument,
    keyword_argument,
    text_of_literal,
    walk,
    without_items,
)
from plandiff.porting.values import Values

_PLAN_PARSER = "to_plan_from_xml"
# A plan's step has these members of its function, under these modern names.
_STEP_MEMBERS = {
    **{name: name for name in ("name", "plugin_name", "description", "is_prompt", "metadata")},
    "skill_name": "plugin_name",
    "is_semantic": "is_prompt",
}
_NO_PLAN = (
    "the model now chooses each call as it goes, so there is no plan to show; delete this, or log "
    "each call from `kernel.add_filter(FilterTypes.FUNCTION_INVOCATION, ...)`"
)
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
            "`await kernel.invoke(function, input=str(previous), ...)` for each step in turn"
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
    elif planner_method in EXECUTE_METHODS:
        bound = editor.bind_arguments(call, "plan kernel")
        site = _planning_site(values, values.of(bound.get("plan")).origin)
    elif values.method(call, "plan") in INVOKE_METHODS:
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
        kernel = _kernel_of(editor, site, call)
    # If the goal cannot move here, the expression that gave the plan gives the goal after the port.
    plan_holds_goal = "plan" in bound and not _can_move_goal_to_run(editor, site)
    goal = editor.new_code(bound["plan"] if plan_holds_goal else site.goal)
    arguments = _arguments_code(editor, call, bound)
    replacement = _replacement_for(editor, site)
    if replacement.parameters is not None:
        passed = _short_flow_arguments(editor, site, call, bound, replacement)
        if "goal" in replacement.parameters:
            passed.append(f"goal={goal}")
    else:
        passed = [*filter(None, [arguments]), f"goal={goal}"]
        if replacement.form == "flow" and not arguments:
            passed.insert(0, "{}")
        elif replacement.form != "flow":
            options = _function_calling_options(editor, site, call)
            passed += [f"{name}={code}" for name, code in options.items()]
    function = replacements.import_replacement(editor, replacement, call)
    new_call = editor.format_call(function, kernel, *passed)
    is_awaited = values.waited_for(call) is not call
    if planner_method in EXECUTE_METHODS and not is_awaited and replacement.parameters is None:
        editor.add_todo("this call gave text, and now gives a result; put `str` around the result")
    if not planner_method and is_blocking_call(editor.app, call):
        return wait_for(editor, call, new_call)
    return new_call


def _kernel_of(editor: Editor, site: _PlanningSite, at: cst.CSTNode) -> str:
    """Return the name, at the node `at`, of a planner's kernel, or raise CannotRewrite."""
    values = editor.values
    given = find_argument(site.constructor, 0, "kernel") if site.constructor else None
    # A variable of unknown type still holds the kernel if the planner took it as that.
    takes_kernel_first = site.planner_name in (
        "SequentialPlanner",
        "ActionPlanner",
        "StepwisePlanner",
    )
    is_fixed = isinstance(given, cst.Name) and len(values.bindings(given.value, at)) == 1
    if given and takes_kernel_first and is_fixed and values.is_in_reach(given, at):
        return dotted_name_of(given)
    return editor.kernel_name_for(site.constructor or site.call, at)


def _short_flow_arguments(
    editor: Editor,
    site: _PlanningSite,
    call: cst.Call,
    bound: dict[str, cst.BaseExpression],
    replacement: Replacement,
) -> list[str]:
    """Return the code of each argument of a short flow, apart from the kernel and the goal."""
    values = editor.values
    given = arguments_given(values, call, has_context=editor.api.has_context)
    if isinstance(given, cst.Call) and not editor.api.has_context:
        passed = [
            f"{dotted_name_of(arg.keyword)}={editor.new_code(arg.value)}" for arg in given.args
        ]
    elif given:
        passed = [f"**{editor.new_code(given)}"]
    else:
        passed = [f"input={editor.new_code(bound['input'])}"] if "input" in bound else []
    names = use_of(values, site.call, has_context=editor.api.has_context).arguments or ()
    fields = _goal_fields(values, site.goal)
    for hole in (replacement.parameters or ())[len(names) :]:
        if hole in fields and values.is_in_reach(fields[hole], call):
            passed.append(f"{hole}=str({editor.new_code(fields[hole])})")
        elif hole != "goal":
            editor.add_todo(f"pass `{hole}=...`, which the model used to pick out of the goal")
    return passed


def _goal_fields(values: Values, goal: cst.BaseExpression) -> dict[str, cst.BaseExpression]:
    """Return the variables that a goal's f-string holds, by their last names."""
    parts = getattr(values.of(goal).origin, "parts", ())
    fields = (part.expression for part in parts if isinstance(part, cst.FormattedStringExpression))
    return {
        dotted_name_of(each).rpartition(".")[2]: each for each in fields if dotted_name_of(each)
    }


def _goal_pattern(values: Values, goal: cst.BaseExpression) -> str:
    """Return a regular expression for a goal, with a named group for each of its `_goal_fields`."""
    origin = values.of(goal).origin
    if not isinstance(origin, cst.FormattedString):
        return ".*"
    names = {field: name for name, field in _goal_fields(values, goal).items() if name != "goal"}
    pattern = ""
    for part in origin.parts:
        if not isinstance(part, cst.FormattedStringExpression):
            pattern += re.escape(text_of_literal(origin.with_changes(parts=[part])) or "")
        elif part.expression in names and not (part.conversion or part.format_spec):
            pattern += f"(?P<{names[part.expression]}>.*)"
        else:
            pattern += ".*"
    return pattern


def _replacement_for(editor: Editor, site: _PlanningSite) -> Replacement:
    """Return the module that replaces a site's plan, or raise CannotRewrite if none can."""
    use = use_of(editor.values, site.call, has_context=editor.api.has_context)
    return replacements.replacement_for(editor.app, _plan_request(editor.values, site), use)


def _plan_request(values: Values, site: _PlanningSite) -> replacements.PlanRequest:
    """Return a site with its goal and plan as literals, where they are.

    Raise CannotRewrite if the parser is given a plan that is not a literal.
    """
    plan_text = None
    if site.planner_name == _PLAN_PARSER:
        plan_text = values.constant(find_argument(site.call, 0, "xml_string"))
        if plan_text is None:
            raise CannotRewrite(
                "this plan is made at run time; let the model call the functions, with "
                "`function_choice_behavior=FunctionChoiceBehavior.Auto()` in the settings"
            )
    goal = values.constant(site.goal)
    pattern = _goal_pattern(values, site.goal)
    return replacements.PlanRequest(site.call, site.planner_name, goal, plan_text, pattern)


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
    """Return the code of the arguments to give a plan's replacement: the old call's, a dict, or "".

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
    return ""


def _function_calling_options(editor: Editor, site: _PlanningSite, at: cst.Call) -> dict[str, str]:
    """Return the code of each keyword that carries a planner's config over to the call `at`.

    A custom prompt, or an option that cannot be carried over, gets a TODO comment. Raise
    CannotRewrite if the config's constructor does not show all of its values.
    """
    values = editor.values
    if site.constructor is None:
        return {}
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
    options = _planner_options(editor, site.planner_name, site.constructor, at)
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


def _planner_options(
    editor: Editor, planner: str, constructor: cst.Call, at: cst.Call
) -> dict[str, str]:
    """Return the code of each keyword that stands for a planner's kind and for its service."""
    values, options = editor.values, {}
    old = editor.app.old_signatures.signature("", planner)
    if old and "service_id" in old.positional:
        service_id = find_argument(constructor, [*old.positional].index("service_id"), "service_id")
        if service_id and values.is_in_reach(service_id, at):
            options["service_id"] = editor.new_code(service_id)
        elif (text := values.constant(service_id)) is not None:
            options["service_id"] = py.literal(text)
        elif service_id and len(values.calls_to(*kinds.SERVICES)) != 1:
            editor.add_todo(
                "pass the `service_id` that the planner was given, or the first service answers"
            )
    if "Stepwise" in planner:
        rounds = stepwise.max_rounds(planner.removesuffix("Planner").lower())
        options |= {"stepwise": "True", "max_rounds": str(rounds)}
    return options


def _may_change_later(editor: Editor, constructor: cst.Call) -> bool:
    """Check whether the code touches an attribute of the object that a constructor returned."""
    target = editor.values.target_of(constructor)
    uses = editor.values.uses(target) if target else []
    return any(type(editor.values.parent[use]) is cst.Attribute for use in uses)


def _can_move_goal_to_run(editor: Editor, site: _PlanningSite) -> bool:
    """Check whether the goal can be passed where the plan is run, so that no variable need hold it.

    The plan must be assigned to a variable, and only be run or looked into, in the same scope. The
    goal must have no effects, and none of its variables may be assigned before the plan is used.
    """
    values = editor.values
    target = values.target_of(site.call)
    if not (isinstance(target, cst.Name) and editor.standalone_statement(site.call)):
        return False
    uses = values.uses_of_value(site.call)
    if not all(_is_run_or_member(values, use) for use in uses):
        return False
    if values.constant(site.goal) is not None:
        return all(values.is_in_reach(site.goal, use) for use in uses)
    nodes = [*walk(site.goal)]
    if any(
        isinstance(node, cst.Call | cst.Await | cst.Subscript | cst.NamedExpr) for node in nodes
    ):
        return False
    if any(values.scope_of(use) is not values.scope_of(target) for use in uses):
        return False
    changes: list[cst.CSTNode] = [
        binding
        for node in nodes
        if isinstance(node, cst.Name) and values.is_a_variable(node)
        for binding in values.bindings(node.value, node)
    ]
    changes += [
        other
        for node in nodes
        if isinstance(node, cst.Attribute)
        for other in filter(values.is_binding, values.attributes[node.attr.value])
    ]
    order = values.order
    return not any(
        order[site.call] < order[change] < order[use] for change in changes for use in uses
    )


def _is_run_or_member(values: Values, plan: cst.CSTNode) -> bool:
    """Check whether a use of a plan executes it, prints it, or names one of its members."""
    parent = values.parent[plan]
    if isinstance(parent, cst.Attribute) or _is_shown(values, plan):
        return True
    return (
        isinstance(parent, cst.Arg)
        and values.method(values.parent[parent], "planner") in EXECUTE_METHODS
    )


def _is_shown(values: Values, node: cst.CSTNode) -> bool:
    """Check whether a node is printed, or is turned into text."""
    parent = values.parent[node]
    callee = getattr(values.parent[parent], "func", None) if type(parent) is cst.Arg else None
    return type(parent) is cst.FormattedStringExpression or dotted_name_of(callee) in (
        "print",
        "str",
        "repr",
    )


def _will_be_replaced(editor: Editor, call: cst.Call) -> bool:
    """Check whether a call that asks for a plan can go, since its plan is replaced or never run."""
    try:
        _replacement_for(editor, _planning_site(editor.values, call))
    except CannotRewrite:
        return False
    return True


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
    if not runs_of(values, call):
        raise CannotRewrite(_NO_PLAN)
    if is_a_coroutine and node is call:
        raise CannotRewrite(f"`await` this call right here, {PORT_AGAIN}")
    return editor.new_code(site.goal)


def _rename_plan_variable(editor: Editor, node: cst.Name) -> str | None:
    """Rename a local `plan` that is to hold the goal. Raise CannotRewrite where it is printed."""
    values = editor.values
    plan = values.of(node) if values.is_a_variable(node) else None
    if not (plan and plan.kind == "plan" and isinstance(plan.origin, cst.Call)):
        return None
    if not _will_be_replaced(editor, plan.origin):
        return None
    if _is_shown(values, node):
        raise CannotRewrite(_NO_PLAN)
    bindings = values.bindings(node.value, node)
    is_local = all(
        type(values.parent[each]) in (cst.AssignTarget, cst.AnnAssign) for each in bindings
    )
    is_shared = (editor.source, node.value) in values.taken_by_others
    holds_one_plan = all(values.of(each).origin is plan.origin for each in bindings)
    if not (is_local and holds_one_plan) or is_shared or "plan" not in node.value:
        return None
    return editor.unique_name(
        "plan_goal" if values.is_taken(editor.source, "goal") else "goal", node.value
    )


def _wrap_basic_result_in_str(editor: Editor, node: cst.Await | cst.Call) -> str | None:
    """Put `str` around an awaited `execute_plan`, because the basic planner returned text."""
    inner = node.expression if isinstance(node, cst.Await) else find_argument(node, 0)
    if not inner or editor.values.method(inner, "planner") not in EXECUTE_METHODS:
        return None
    if editor.values.waited_for(inner) is not node:
        return None
    assert isinstance(inner, cst.Call)
    plan = editor.values.of(find_argument(inner, 0, "plan")).origin
    with suppress(CannotRewrite):
        if _replacement_for(editor, _planning_site(editor.values, plan)).parameters is not None:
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
        # A plan that is never run has to leave a mark somewhere.
        is_needless = (
            _will_be_replaced(editor, call)
            and _can_move_goal_to_run(editor, _planning_site(values, call))
            and bool(values.uses_of_value(call))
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
    if isinstance(parent, cst.Param):
        return all(_is_unused_after_port(editor, use) for use in values.uses(parent.name))
    if values.target_of(node):
        return all(_is_unused_after_port(editor, use) for use in values.uses_of_value(node))
    call = values.parent.get(parent)
    if not isinstance(call, cst.Call):
        return False
    if type(parent) is cst.Attribute and (method := values.method(call, "planner")):
        return method in EXECUTE_METHODS or _will_be_replaced(editor, call)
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


def _flow_of(editor: Editor, plan: cst.CSTNode) -> tuple[_PlanningSite, Replacement]:
    """Return the site and the flow of a plan or a step, or raise CannotRewrite if it has none."""
    site = _planning_site(editor.values, editor.values.of(plan).origin)
    replacement = _replacement_for(editor, site)
    if replacement.form != "flow":
        raise CannotRewrite(_NO_PLAN)
    return site, replacement


def _rewrite_plan_member(editor: Editor, node: cst.Attribute) -> str | None:
    """Rewrite a read of a plan's steps or of its goal. Raise CannotRewrite for any other member."""
    values = editor.values
    name = values.method(node, "plan", "planner")
    if not name:
        return None
    if values.method(node, "planner"):
        raise CannotRewrite(f"there is no planner to ask for `{name}` any more; delete this")
    site, flow = _flow_of(editor, node.value)
    goal = values.constant(site.goal)
    if name in ("description", "goal") and goal is not None:
        return py.literal(goal)
    if name not in STEP_LISTS:
        raise CannotRewrite(
            f"the plan is now the code in {flow.module_name}.py, which has no `{name}`; delete this"
        )
    kernel = _kernel_of(editor, site, node)
    file, module = add_module(editor, flow.module_name, flow.source)
    steps = editor.imports.require(f"{module}.STEPS", editor.unique_name("STEPS", file))
    return f"[{kernel}.get_function(*names) for names in {steps}]"


def _rewrite_step_member(editor: Editor, node: cst.Attribute) -> cst.CSTNode | str | None:
    """Rewrite a read from a plan's step, which is now the step's function."""
    values = editor.values
    name = values.method(node, "step")
    if not name:
        return None
    try:
        if not is_built_by_hand(values, values.of(node.value).origin):
            _flow_of(editor, node.value)
    except CannotRewrite:
        # The statement that asks the plan for its steps has the mark.
        return node
    if values.of(node).kind == "step":
        return editor.new_code(node.value)
    if name not in _STEP_MEMBERS:
        raise CannotRewrite(
            f"a step is now just its function, which has no `{name}`; write out what this showed, "
            "or delete it"
        )
    return editor.rewrite_children(node).with_changes(attr=cst.Name(_STEP_MEMBERS[name]))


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
    (cst.Attribute, _rewrite_plan_member),
    (cst.Attribute, _rewrite_step_member),
    (cst.Name, _rename_plan_variable),
]
