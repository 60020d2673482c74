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
from plandiff.porting.app import App, Captured, Replacement
from plandiff.porting.editor import ByHand, Editor
from plandiff.porting.rewrites.calls import arguments_in, awaited, blocks, hand_back
from plandiff.porting.trees import DROP, argument, without
from plandiff.porting.values import Values

_PARSER = "to_plan_from_xml"
_RUNS = ("invoke", "invoke_async")
_EXECUTES = ("execute_plan", "execute_plan_async")
_OPTIONS = {
    "excluded_skills": "excluded_plugins",
    "excluded_plugins": "excluded_plugins",
    "excluded_functions": "excluded_functions",
    "max_iterations": "max_rounds",
}
# They bear only on the planner's own prompt. What is included matters only beside a threshold.
_IDLE_OPTIONS = (
    "max_tokens",
    "min_iteration_time_ms",
    "included_functions",
    "max_relevant_functions",
    "allow_missing_functions",
    "max_tokens_ratio",
)


class _Site(NamedTuple):
    """Where a plan is asked for."""

    call: cst.Call
    kind: str
    goal: cst.BaseExpression
    # The call that makes the planner.
    planner: cst.Call | None


def _site(values: Values, call: cst.CSTNode | object) -> _Site:
    if not isinstance(call, cst.Call):
        raise ByHand("several plans may come here; run each where it is made, and port again")
    if values.of(call.func).leaf == _PARSER and (goal := argument(call, 1, "goal")):
        return _Site(call, _PARSER, goal, None)
    planner = values.of(getattr(call.func, "value", None))
    is_asked = planner.name == "FunctionCallingStepwisePlanner"
    goal = argument(call, 1, "question") if is_asked else argument(call, 0, "goal")
    if planner.kind != "planner" or not isinstance(planner.origin, cst.Call) or goal is None:
        raise ByHand(
            "plans are gone; call its functions in turn, as `plandiff migrate` writes them"
        )
    return _Site(call, planner.name, goal, planner.origin)


def _run(code: Editor, call: cst.Call) -> str | None:
    values, method = code.values, code.values.method(call, "planner")
    if method == "invoke":
        site, given = _site(code.values, call), code.bind(call, "kernel question arguments")
    elif method in _EXECUTES:
        given = code.bind(call, "plan kernel")
        site = _site(code.values, values.of(given.get("plan")).origin)
    elif values.method(call, "plan") in _RUNS:
        site = _site(code.values, values.of(call.func.value).origin)  # type: ignore[attr-defined]
        given = code.bind(call, "input context" if code.api.has_context else "kernel arguments")
        given["plan"] = call.func.value  # type: ignore[attr-defined]
    else:
        return None
    kernel = (
        code.text(given["kernel"])
        if "kernel" in given
        else code.kernel_of(site.planner or site.call, call)
    )
    is_held = "plan" in given and not _can_wait(code, site)
    goal = code.text(given["plan"] if is_held else site.goal)
    arguments, new = _arguments(code, call, given), _replacement(code, site)
    options = {} if new.form == "flow" else _options(code, site, call)
    function = replacements.adopt(code, new, call)
    text = code.call(function, kernel, arguments, goal=goal, **options)
    if method in _EXECUTES and values.waited_for(call) is call:
        code.mark("this gave text, and now gives a result; put `str` around it")
    return awaited(code, call, text) if not method and blocks(code, call) else text


def _replacement(code: Editor, site: _Site) -> Replacement:
    return replacements.replacement(code.app, _wanted(code.values, site))


def _wanted(values: Values, site: _Site) -> replacements.Wanted:
    plan = None
    if site.kind == _PARSER:
        plan = values.literal(argument(site.call, 0, "xml_string"))
        if plan is None:
            raise ByHand(
                "this plan is made at run time; give the model the functions to call instead"
            )
    return replacements.Wanted(site.call, site.kind, values.literal(site.goal), plan)


def plans_to_keep(app: App) -> Iterator[Captured]:
    """Yield the captured plans that will become flows, so that they can be run beforehand."""
    if not app.captured:
        return
    for node in app.values.parent:
        if isinstance(node, cst.Call):
            with suppress(ByHand):
                wanted = _wanted(app.values, _site(app.values, node))
                if plan := replacements.plan_to_keep(app, wanted):
                    yield plan


def _arguments(code: Editor, call: cst.Call, given: dict[str, cst.BaseExpression]) -> str:
    if "arguments" in given:
        return code.text(given["arguments"])
    if holder := arguments_in(code, given):
        if "input" in given:
            raise ByHand("put the input among the variables, and run `plandiff port` again")
        hand_back(code, call, holder)
        return code.text(holder)
    return f'{{"input": {code.text(given["input"])}}}' if "input" in given else "{}"


def _options(code: Editor, site: _Site, at: cst.Call) -> dict[str, str]:
    values, options = code.values, {}
    assert site.planner is not None
    given = [
        each.value for each in (*site.planner.args, *site.call.args) if each.value is not site.goal
    ]
    if argument(site.planner, 9, "prompt") or (
        site.kind == "BasicPlanner" and argument(site.call, 2, "prompt")
    ):
        code.mark("the planner had a prompt of its own; move what it says into INSTRUCTIONS")
    for config in (values.of(each) for each in given if values.of(each).kind == "options"):
        if not isinstance(config.origin, cst.Call) or _is_changed_later(code, config.origin):
            raise ByHand("give the planner's config all its values at once, and port again")
        order = "excluded_plugins excluded_functions" if site.kind == "ActionPlanner" else ""
        for name, value in code.bind(config.origin, order, others=True).items():
            is_in_reach = isinstance(value, cst.BaseNumber | cst.List) or values.scope_of(
                value
            ) in values.scopes_around(at)
            if name in _OPTIONS and is_in_reach:
                options[_OPTIONS[name]] = code.text(value)
            elif name not in _IDLE_OPTIONS:
                code.mark(f"the planner's `{name}` is not carried over; see if it is still needed")
    return options


def _is_changed_later(code: Editor, call: cst.Call) -> bool:
    target = code.values.target_of(call)
    uses = code.values.uses(target) if target else []
    return any(type(code.values.parent[use]) is cst.Attribute for use in uses)


def _can_wait(code: Editor, site: _Site) -> bool:
    """Whether the goal can be given where the plan is run, so that nothing need hold it."""
    values, target = code.values, code.values.target_of(site.call)
    if not (isinstance(target, cst.Name) and code.statement_of(site.call)):
        return False
    scope = values.scope_of(target)
    for use in values.uses(target):
        is_its_own = values.of(use).origin is site.call
        if values.scope_of(use) is not scope or (is_its_own and not _is_run_there(code, use)):
            return False
    if isinstance(site.goal, cst.Name):
        later = [
            b
            for b in values.bindings(site.goal.value, site.goal)
            if values.order[b] > values.order[site.call]
        ]
        return not any(
            values.order[use] > values.order[b] and values.of(use).origin is site.call
            for b in later
            for use in values.uses(target)
        )
    return isinstance(site.goal, cst.SimpleString | cst.ConcatenatedString)


def _is_run_there(code: Editor, plan: cst.CSTNode) -> bool:
    call = code.values.enclosing(plan, cst.Call)
    return bool(call) and code.values.method(call or plan, "plan", "planner") in (
        *_RUNS,
        *_EXECUTES,
    )


def _is_replaced(code: Editor, call: cst.Call) -> bool:
    """Of a call that asks for a plan. One that is only looked at has nothing to take its place."""
    values = code.values
    runs = [run for name in (*_RUNS, *_EXECUTES) for run in values.calls.get(name, ())]
    plans = (
        p for run in runs for p in (getattr(run.func, "value", None), argument(run, 0, "plan"))
    )
    if values.of(call).kind == "plan" and not any(values.of(p).origin is call for p in plans):
        return False
    try:
        return bool(_replacement(code, _site(code.values, call)))
    except ByHand:
        return False


def _asked(code: Editor, node: cst.Await | cst.Call) -> str | None:
    """The plan that the app holds becomes its goal."""
    values = code.values
    call = values.of(node).origin if values.of(node).kind == "plan" else None
    if not isinstance(call, cst.Call) or not values.is_inside(call, node):
        return None
    site = _site(code.values, call)
    is_a_coroutine = site.kind not in ("StepwisePlanner", _PARSER)
    _replacement(code, site)
    if not _is_replaced(code, call) or (is_a_coroutine and node is call):
        raise ByHand(
            "no plan is made ahead any more; let the model call the functions, or drop this"
        )
    return code.text(site.goal)


def _as_text(code: Editor, node: cst.Await | cst.Call) -> str | None:
    """The basic planner gave text."""
    inner = node.expression if isinstance(node, cst.Await) else argument(node, 0)
    if not inner or code.values.method(inner, "planner") not in _EXECUTES:
        return None
    made = code.inside(node) if code.values.waited_for(inner) is node else node
    return None if made is node else f"str({code.as_written(made)})"


def _annotated(code: Editor, annotation: cst.Annotation) -> cst.Annotation | None:
    """What held a plan now holds its goal."""
    values, outer = code.values, code.values.parent[annotation]
    if values.declared(annotation).name != "Plan":
        return None
    holder = outer.name if isinstance(outer, cst.Param) else getattr(outer, "target", None)
    held = values.returned(outer) if isinstance(outer, cst.FunctionDef) else values.of(holder)
    is_a_goal = isinstance(held.origin, cst.Call) and _is_replaced(code, held.origin)
    return annotation.with_changes(annotation=cst.Name("str")) if is_a_goal else None


def _made_ahead(code: Editor, statement: cst.Assign | cst.AnnAssign) -> cst.CSTNode | None:
    values, value = code.values, code.values.of(statement.value)
    call = value.origin
    if not (isinstance(call, cst.Call) and values.is_inside(call, statement)):
        return None
    if value.kind == "plan":
        return (
            DROP if _is_replaced(code, call) and _can_wait(code, _site(code.values, call)) else None
        )
    return DROP if value.kind in ("planner", "options") and _is_spare(code, call) else None


def _is_spare(code: Editor, node: cst.CSTNode) -> bool:
    """Whether nothing will need this planner, or its config, once its plans are replaced."""
    values, outer = code.values, code.values.parent[node]
    if holder := node if type(outer) is cst.Param else values.target_of(node):
        assert isinstance(holder, cst.Name | cst.Attribute)
        return all(_is_spare(code, use) for use in values.uses(holder))
    call = values.parent.get(outer)
    if not isinstance(call, cst.Call):
        return False
    if method := type(outer) is cst.Attribute and values.method(call, "planner"):
        return method in _EXECUTES or _is_replaced(code, call)
    if values.of(call).kind == "planner" and values.of(call).origin is call:
        return _is_spare(code, call)
    if not isinstance(function := values.of(call.func).origin, cst.FunctionDef):
        return False
    takers = _planners_of(code, function)
    return (
        len(takers) == 1
        and not values.is_inside(call, function)
        and _is_spare(code, takers[0].name)
    )


def _planners_of(code: Editor, function: cst.FunctionDef) -> list[cst.Param]:
    return [p for p in function.params.params if code.values.of(p.name).kind == "planner"]


def _taken(code: Editor, parameters: cst.Parameters) -> cst.Parameters | None:
    function = code.values.parent[parameters]
    takers = _planners_of(code, function) if isinstance(function, cst.FunctionDef) else []
    if len(takers) != 1 or not _is_spare(code, takers[0].name):
        return None
    return code.inside(parameters.with_changes(params=without(parameters.params, takers[0])))


def _passed(code: Editor, call: cst.Call) -> cst.Call | None:
    function = code.values.of(call.func).origin
    takers = _planners_of(code, function) if isinstance(function, cst.FunctionDef) else []
    given = [each for each in call.args if code.values.of(each.value).kind == "planner"]
    if len(takers) != 1 or len(given) != 1 or not _is_spare(code, takers[0].name):
        return None
    return code.inside(call.with_changes(args=without(call.args, given[0])))


def _looked_into(code: Editor, node: cst.Attribute) -> None:
    if name := code.values.method(node, "plan", "planner"):
        raise ByHand(
            f"there is no plan to read `{name}` from any more; drop this, or log the calls"
        )


RULES = [
    (cst.Call, _run),
    *((kind, _as_text) for kind in (cst.Await, cst.Call)),
    (cst.Annotation, _annotated),
    (cst.Parameters, _taken),
    (cst.Call, _passed),
    *((kind, _asked) for kind in (cst.Await, cst.Call)),
    *((kind, _made_ahead) for kind in (cst.Assign, cst.AnnAssign)),
    (cst.Attribute, _looked_into),
]
