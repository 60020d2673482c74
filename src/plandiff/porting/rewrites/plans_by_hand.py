"""Plans built by hand

A `Plan` that is given functions as its steps becomes a list of those functions. A small generated
module runs such a list as the old release did.
"""

import libcst as cst

from plandiff.plans.executors import executor_for
from plandiff.plans.flows.in_turn import write_module
from plandiff.porting.editor import CannotRewrite, Editor
from plandiff.porting.modules import import_helper
from plandiff.porting.plan_uses import INVOKE_METHODS, STEP_LISTS
from plandiff.porting.rewrites.calls import passed_variables, store_result_as_input
from plandiff.porting.rewrites.waiting import is_blocking_call, wait_for
from plandiff.porting.trees import DROP, find_argument, keyword_argument, keywords_of
from plandiff.porting.values import Values

_PLAIN_KEYWORDS = {"name", "plugin_name", "skill_name", "description", "steps"}


def is_built_by_hand(values: Values, call: object) -> bool:
    """Check whether a call makes a plan that is nothing but functions to call in turn."""
    if not isinstance(call, cst.Call) or values.of(call).kind != "plan":
        return False
    maker = values.of(call.func).leaf
    keywords = {*keywords_of(call)[1 if call.args and not call.args[0].keyword else 0 :]}
    if maker != "from_goal" and not (maker == "Plan" and keywords <= _PLAIN_KEYWORDS):
        return False
    members = [values.parent[use] for use in values.uses_of_value(call)]
    allowed = ("add_steps", *INVOKE_METHODS, *STEP_LISTS)
    if any(isinstance(each, cst.Attribute) and each.attr.value not in allowed for each in members):
        return False
    lists = [keyword_argument(call, "steps")]
    lists += [find_argument(each, 0, "steps") for each in _additions_to(values, call)]
    return all(_holds_only_functions(values, steps) for steps in lists if steps)


def _additions_to(values: Values, plan: cst.Call) -> list[cst.Call]:
    calls = values.calls_of("plan", "add_steps")
    return [call for call in calls if values.of(getattr(call.func, "value", None)).origin is plan]


def _holds_only_functions(values: Values, steps: cst.BaseExpression) -> bool:
    """Check that no item of a list of steps is a plan with parameters or steps of its own."""
    items = (element.value for element in getattr(values.of(steps).origin, "elements", ()))
    return all(values.of(item).kind != "plan" or _wrapped_function(values, item) for item in items)


def _wrapped_function(values: Values, node: cst.BaseExpression) -> cst.BaseExpression | None:
    """Return the `f` of `Plan(function=f)` or `Plan.from_function(f)`, if the plan is just that."""
    call = values.of(node).origin if values.of(node).kind == "plan" else node
    if not isinstance(call, cst.Call) or len(call.args) != 1:
        return None
    maker = values.of(call.func).leaf
    if maker != "from_function" and (maker, keywords_of(call)) != ("Plan", ["function"]):
        return None
    is_touched = any(
        type(values.parent[use]) is cst.Attribute for use in values.uses_of_value(call)
    )
    return None if is_touched else call.args[0].value


def _plan_behind(values: Values, node: cst.CSTNode) -> cst.Call | None:
    """Return the constructor of the plan whose member a node uses, if it was built by hand."""
    member = node.func if isinstance(node, cst.Call) else node
    if not (isinstance(member, cst.Attribute) and values.method(member, "plan")):
        return None
    origin = values.of(member.value).origin
    return origin if isinstance(origin, cst.Call) and is_built_by_hand(values, origin) else None


def _first_steps(values: Values, plan: cst.Call) -> cst.Call | None:
    """Return the `add_steps` that gives an empty plan a new list in the very next statement."""
    following = getattr(values.next_statement(plan), "value", None)
    if following not in _additions_to(values, plan) or keyword_argument(plan, "steps"):
        return None
    assert isinstance(following, cst.Call)
    return (
        following
        if isinstance(find_argument(following, 0, "steps"), cst.List | cst.ListComp)
        else None
    )


def _rewrite_constructor(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite a plan's constructor into its list of functions, or a lone step into its function."""
    values = editor.values
    if not values.of(call.func).leaf:
        return None
    if function := _wrapped_function(values, call):
        return editor.new_code(function)
    if not is_built_by_hand(values, call):
        return None
    steps = find_argument(first, 0, "steps") if (first := _first_steps(values, call)) else None
    steps = steps or keyword_argument(call, "steps")
    return editor.new_code(steps) if steps else "[]"


def _rewrite_addition(editor: Editor, statement: cst.Expr) -> cst.CSTNode | None:
    """Rewrite `plan.add_steps(...)`, or drop it if the constructor has taken its list."""
    call, values = statement.value, editor.values
    if not isinstance(call, cst.Call) or values.method(call, "plan") != "add_steps":
        return None
    if (plan := _plan_behind(values, call)) is None:
        return None
    if _first_steps(values, plan) is call:
        return DROP
    steps = editor.new_code(editor.bind_arguments(call, "steps")["steps"])
    return editor.make_statement(f"{editor.new_receiver_code(call)}.extend({steps})")


def _rewrite_invocation(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite `plan.invoke(...)` into a call of the generated `run_in_turn`."""
    values = editor.values
    if values.method(call, "plan") not in INVOKE_METHODS or not (
        plan := _plan_behind(values, call)
    ):
        return None
    bound = editor.bind_arguments(
        call, "input context" if editor.api.has_context else "kernel arguments"
    )
    if "kernel" in bound:
        kernel = editor.new_code(bound["kernel"])
    else:
        kernel = editor.kernel_name_for(_any_step(values, plan), call)
    given = bound.get("arguments") or passed_variables(editor, bound)
    if given and "input" in bound:
        raise CannotRewrite("put the input among the context's variables, and pass only those")
    if given and editor.api.has_context:
        store_result_as_input(editor, call, given)
    arguments = editor.new_code(given) if given else "{}"
    if "input" in bound:
        arguments = f'{{"input": {editor.new_code(bound["input"])}}}'
    is_from_goal = values.of(plan.func).leaf == "from_goal"
    goal = find_argument(plan, 0, "goal") if is_from_goal else keyword_argument(plan, "description")
    if goal and not values.is_in_reach(goal, call):
        editor.add_todo("pass the plan's description as `goal=`; it stood in for an empty input")
        goal = None
    source = write_module(executor_for(editor.api.release, "sequential"))
    new_call = editor.format_call(
        import_helper(editor, "steps_in_turn", source, "run_in_turn"),
        kernel,
        editor.new_receiver_code(call),
        arguments,
        goal=editor.new_code(goal) if goal else None,
    )
    return wait_for(editor, call, new_call) if is_blocking_call(editor.app, call) else new_call


def _any_step(values: Values, plan: cst.Call) -> cst.CSTNode:
    """Return one of a plan's functions, which shows the plan's kernel, or else the plan itself."""
    lists = [
        keyword_argument(plan, "steps"),
        *(find_argument(c, 0, "steps") for c in _additions_to(values, plan)),
    ]
    items = (e.value for steps in lists for e in getattr(values.of(steps).origin, "elements", ()))
    return next((_wrapped_function(values, item) or item for item in items), plan)


def _rewrite_step_list(editor: Editor, node: cst.Attribute) -> str | None:
    is_list = node.attr.value in STEP_LISTS and _plan_behind(editor.values, node)
    return editor.new_code(node.value) if is_list else None


RULES = [
    (cst.Call, _rewrite_constructor),
    (cst.Expr, _rewrite_addition),
    (cst.Call, _rewrite_invocation),
    (cst.Attribute, _rewrite_step_list),
]
