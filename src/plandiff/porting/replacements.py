"""Choose between a flow and function calling to replace a planner, and generate the module."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import libcst as cst

from plandiff.plans.executors import QUIRKS, executor_for
from plandiff.plans.flows import any_goal
from plandiff.plans.flows import python_text as py
from plandiff.plans.flows.as_written import lookup_arguments
from plandiff.plans.flows.preserving import write_preserving_flow
from plandiff.plans.flows.specializing import CallSite, write_short_flow
from plandiff.plans.flows.writer import FlowSpec
from plandiff.plans.plan import Plan
from plandiff.plans.planners import parse_plan
from plandiff.porting.app import App, CapturedPlan, PlannerChoice, Replacement, ReplacementForm
from plandiff.porting.editor import PORT_AGAIN, CannotRewrite, Editor
from plandiff.porting.evidence import predict_ported_contract
from plandiff.porting.modules import add_module
from plandiff.porting.plan_holes import common_plan
from plandiff.porting.plan_uses import PlanUse, functions_write_arguments

_MAX_WORDS_IN_NAME = 4
_STOP_WORDS = ("a", "an", "and", "for", "in", "is", "of", "the", "to", "with")


class PlanRequest(NamedTuple):
    """A PlanRequest describes a call in the app that asks a planner or the parser for a plan."""

    call: cst.Call
    # This is the name of the planner's class, or of the function that parses a plan.
    planner: str
    # This is the goal if the app gives it as a literal.
    goal: str | None
    # This is the plan's text if the app gives it to the parser as a literal.
    plan_text: str | None
    # This regular expression matches the goal, with a named group for each field of its f-string.
    goal_pattern: str = ""


class _Decision(NamedTuple):
    """A _Decision says in which form a planner is replaced, and why."""

    form: ReplacementForm
    reason: str
    # This is the plan that the flow follows. Function calling has none.
    captured: CapturedPlan | None = None
    holes: Sequence[str] = ()


def replacement_for(app: App, request: PlanRequest, use: PlanUse) -> Replacement:
    """Return the module that replaces a request for a plan, generating it only once.

    Raise CannotRewrite if a flow is needed and the captured runs are not enough to write it.
    """
    if request.call not in app.replacements:
        app.replacements[request.call] = _generate_replacement(app, request, use)
    return app.replacements[request.call]


def plan_to_keep(app: App, request: PlanRequest) -> CapturedPlan | None:
    """Return the captured plan whose flow is to replace a planner's call, if there is one."""
    with suppress(CannotRewrite):
        return _decide(app, request).captured
    return None


def _generate_replacement(app: App, request: PlanRequest, use: PlanUse) -> Replacement:
    """Decide what replaces a request for a plan, and return the module with its names."""
    decision = _decide(app, request)
    form, reason, captured, holes = decision
    if captured is None:
        return Replacement(
            form, reason, "call_functions", "function_calling", any_goal.write_module()
        )

    name = _flow_name(request.goal or re.sub(r"\(\?P.*?\)|\\", " ", request.goal_pattern))
    spec = _flow_spec(app, request, captured)._replace(gives_result=not use.is_read_as_text)
    short = None
    if use.arguments is not None:
        site = CallSite(
            name,
            use.arguments,
            use.untyped,
            holes,
            is_goal_fixed=request.goal is not None,
            prompts_call_functions=_prompts_call_functions(app),
            functions_write_arguments=functions_write_arguments(app.values),
        )
        short = write_short_flow(spec, app.api.release, site)
    if holes and not short:
        raise CannotRewrite(
            "no one flow can take the text in which these plans differ; leave out --planner"
        )
    if short:
        source, parameters = short
    else:
        general = spec._replace(gives_result=True)
        source, parameters = write_preserving_flow(general, app.api.release, QUIRKS.keys()), None
    if use.is_listed:
        source += _listing_source(spec, app.api.release)
    return Replacement(form, reason, name, f"{name}_flow", source, parameters)


def _listing_source(spec: FlowSpec, release: str) -> str:
    """Return the code of `STEPS`, which names the function of each step of a plan."""
    executor = executor_for(release, spec.plan.planner)
    contracts = (executor.find_contract(step, spec.old) for step in spec.plan.steps)
    pairs = (", ".join(lookup_arguments(contract.name)) for contract in contracts if contract)
    return f"\n\nSTEPS = [{', '.join(f'({pair})' for pair in pairs)}]\n"


def _prompts_call_functions(app: App) -> bool:
    """Check whether any of an app's texts may be a template with a block that calls a function."""
    texts = [*app.prompt_files.values(), *(t for s in app.values.imports for t in s.texts)]
    return any(re.search(r"\{\{\s*[A-Za-z_]", text) for text in texts)


def _flow_name(goal: str) -> str:
    """Return a name made of a goal's first words, or `run_plan` if those are not all ASCII."""
    words = re.findall(r"[^\W\d_]\w*", goal.lower())[:_MAX_WORDS_IN_NAME]
    if not all(word.isascii() for word in words):
        words = []
    while words and words[-1] in _STOP_WORDS:
        words.pop()
    return py.NameAllocator(()).new("_".join(words) or "run_plan")


def import_replacement(editor: Editor, replacement: Replacement, call: cst.Call) -> str:
    """Add a replacement's module to the app, and return the name to call its function by.

    The import is added too, and the choice is recorded at the position of `call`.
    """
    file, module = add_module(editor, replacement.module_name, replacement.source)
    line, cell = editor.position_of(call)
    editor.app.planner_choices.append(
        PlannerChoice(editor.source.path, line, cell, replacement.form, file, replacement.reason)
    )
    function = "run" if replacement.parameters is None else replacement.function_name
    local_name = editor.unique_name(replacement.function_name, file)
    return editor.imports.require(f"{module}.{function}", local_name)


def _decide(app: App, request: PlanRequest) -> _Decision:
    """Choose a flow if the plan is fixed or the captured runs agree, or else function calling.

    --planner overrides the choice. Raise CannotRewrite if only a flow will do, and the captured
    runs do not give one plan.
    """
    if app.forced_form == "function-calling":
        return _Decision(app.forced_form, "--planner says so")
    if request.plan_text is not None:
        return _decide_for_fixed_plan(app, parse_plan(request.plan_text))
    if "Stepwise" in request.planner:
        if app.forced_form:
            raise CannotRewrite(
                "a stepwise planner has no plan that a flow could follow; leave out --planner, "
                f"{PORT_AGAIN}"
            )
        return _Decision("function-calling", "a stepwise planner has no plan to keep")

    candidates = _captured_plans_for(app, request)
    common = common_plan(candidates, request.goal_pattern) if candidates else None
    if common and common.holes and request.goal is not None:
        common = None
    if common is None:
        problem = (
            "the captured runs have different plans" if candidates else "no run of it is captured"
        )
        if app.forced_form:
            raise CannotRewrite(
                f"a flow needs one plan, and {problem}; capture runs that agree, or leave out "
                f"--planner, {PORT_AGAIN}"
            )
        if request.goal is None:
            return _Decision("function-calling", "the goal is known only at run time")
        return _Decision("function-calling", f"the goal is a literal, but {problem}")

    if common.holes:
        evidence = f"the {len(candidates)} captured plans differ only in text from the goal"
    elif len(candidates) > 1:
        evidence = f"{len(candidates)} captured runs agree"
    else:
        evidence = "one captured run shows it"
    if request.goal is None and not app.forced_form:
        reason = "the goal is known only at run time"
        if common.holes:
            reason += f". But {evidence}, so `--planner flow` can write one flow with a parameter"
        return _Decision("function-calling", reason)
    reason = "--planner says so" if app.forced_form else "the goal is a literal"
    captured = candidates[0]._replace(plan=common.plan)
    return _Decision("flow", f"{reason}, and {evidence}", captured, common.holes)


def _decide_for_fixed_plan(app: App, plan: Plan) -> _Decision:
    """Choose a flow for a plan that the app has as text.

    A captured run that calls the same functions shows their parameters. Raise CannotRewrite if
    there is no such run.
    """
    for captured in app.captured_plans:
        if _function_names(captured.plan) == _function_names(plan):
            return _Decision("flow", "the plan is fixed", captured._replace(plan=plan))
    raise CannotRewrite(
        "no captured run calls this fixed plan's functions, so their parameters are unknown; "
        f"record one with `plandiff capture`, {PORT_AGAIN}"
    )


def _captured_plans_for(app: App, request: PlanRequest) -> list[CapturedPlan]:
    """Return the captured plans that have steps and are from the same kind of planner.

    For a literal goal, return only the plans for that goal, or else the plans for any goal.
    """
    planner = request.planner.removesuffix("Planner").lower()
    plans = [c for c in app.captured_plans if c.plan.planner == planner and c.plan.steps]
    if request.goal is None:
        fitting = [c for c in plans if re.fullmatch(request.goal_pattern, c.goal, re.DOTALL)]
        return fitting or plans
    for_this_goal = [c for c in plans if c.goal_pattern and re.search(c.goal_pattern, request.goal)]
    return for_this_goal or [captured for captured in plans if not captured.goal_pattern]


def _function_names(plan: Plan) -> list[str]:
    """Return the function of each step of a plan, in lower case."""
    return [step.function.lower() for step in plan.steps]


def _flow_spec(app: App, request: PlanRequest, captured: CapturedPlan) -> FlowSpec:
    """Return the facts from which the flow for a captured plan is written.

    Raise CannotRewrite if the plan's run found no functions on the old side.
    """
    old_contracts = app.contracts[captured.run_key]
    if not old_contracts:
        raise CannotRewrite(
            f"the captured run stops before it runs this plan; fix its case, {PORT_AGAIN}"
        )
    goal = request.goal or captured.goal or "no goal"
    modern_contracts = [predict_ported_contract(contract) for contract in old_contracts]
    return FlowSpec(captured.plan, goal, False, set(), old_contracts, modern_contracts)
