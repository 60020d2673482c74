"""Choose between a flow and function calling to replace a planner, and generate the module."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import libcst as cst

from plandiff.plans.executors import QUIRKS
from plandiff.plans.flows import python_text as py
from plandiff.plans.flows import stepwise
from plandiff.plans.flows.preserving import write_preserving_flow
from plandiff.plans.flows.writer import FlowSpec
from plandiff.plans.plan import Plan
from plandiff.plans.planners import parse_plan
from plandiff.plans.targets import function_calling
from plandiff.porting.app import App, CapturedPlan, PlannerChoice, Replacement, ReplacementForm
from plandiff.porting.editor import PORT_AGAIN, CannotRewrite, Editor
from plandiff.porting.evidence import predict_ported_contract
from plandiff.porting.trees import dotted_name_of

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


class _Decision(NamedTuple):
    """A _Decision says in which form a planner is replaced, and why."""

    form: ReplacementForm
    reason: str
    # This is the plan that the flow follows. Function calling has none.
    captured: CapturedPlan | None = None


def replacement_for(app: App, request: PlanRequest) -> Replacement:
    """Return the module that replaces a request for a plan, generating it only once.

    Raise CannotRewrite if a flow is needed and the captured runs are not enough to write it.
    """
    if request.call not in app.replacements:
        app.replacements[request.call] = _generate_replacement(app, request)
    return app.replacements[request.call]


def plan_to_keep(app: App, request: PlanRequest) -> CapturedPlan | None:
    """Return the captured plan whose flow is to replace a planner's call, if there is one."""
    with suppress(CannotRewrite):
        return _decide(app, request).captured
    return None


def _generate_replacement(app: App, request: PlanRequest) -> Replacement:
    """Decide what replaces a request for a plan, and return the module with its names."""
    form, reason, captured = _decide(app, request)
    if captured:
        name = _flow_name(request.goal or "")
        return Replacement(form, reason, name, f"{name}_flow", _flow_source(app, request, captured))
    if "Stepwise" in request.planner:
        source = stepwise.for_any_goal(request.planner.removesuffix("Planner").lower())
        return Replacement(form, reason, "reach_goal", "tool_chat", source)
    source = function_calling.for_any_goal()
    return Replacement(form, reason, "call_functions", "function_calling", source)


def _flow_name(goal: str) -> str:
    """Return a name made of a goal's first words, or `run_plan` if those are not all ASCII."""
    words = re.findall(r"[^\W\d_]\w*", goal.lower())[:_MAX_WORDS_IN_NAME]
    if not all(word.isascii() for word in words):
        words = []
    while words and words[-1] in _STOP_WORDS:
        words.pop()
    return py.NameAllocator(()).new("_".join(words) or "run_plan")


def import_replacement(editor: Editor, replacement: Replacement, call: cst.Call) -> str:
    """Add a replacement's module beside the edited file, and return the name to call it by.

    The import is added too, and the choice is recorded at the position of `call`.
    """
    app, path = editor.app, editor.source.path
    file = _add_module(app, path.parent, replacement.module_name, replacement.source)
    line, cell = editor.position_of(call)
    choice = PlannerChoice(path, line, cell, replacement.form, file, replacement.reason)
    app.planner_choices.append(choice)
    full_name = f"{_sibling_import_prefix(editor)}{file.stem}.run"
    return editor.imports.require(full_name, editor.unique_name(replacement.function_name, file))


def _decide(app: App, request: PlanRequest) -> _Decision:
    """Choose a flow if the plan is fixed or the captured runs agree, or else function calling.

    --planner overrides the choice, except for a fixed plan or a stepwise planner. Raise
    CannotRewrite if only a flow will do, and the captured runs do not give exactly one plan.
    """
    if request.plan_text is not None:
        return _decide_for_fixed_plan(app, parse_plan(request.plan_text))
    if app.forced_form == "function-calling":
        return _Decision(app.forced_form, "--planner says so")
    if "Stepwise" in request.planner:
        return _Decision("function-calling", "a stepwise planner has no plan to keep")
    if request.goal is None and not app.forced_form:
        return _Decision("function-calling", "the goal is known only at run time")

    candidates = _captured_plans_for(app, request)
    distinct_plans = {
        repr([(step.function, step.attributes, step.values) for step in captured.plan.steps])
        for captured in candidates
    }
    if len(distinct_plans) == 1:
        if len(candidates) > 1:
            evidence = f"{len(candidates)} captured runs agree"
        else:
            evidence = "one captured run shows it"
        reason = "--planner says so" if app.forced_form else "the goal is a literal"
        return _Decision("flow", f"{reason}, and {evidence}", candidates[0])

    if distinct_plans:
        problem = f"the captured runs have {len(distinct_plans)} plans"
    else:
        problem = "no run of it is captured"
    if app.forced_form:
        raise CannotRewrite(
            f"a flow needs one plan, and {problem}; capture runs that agree, or leave out --planner"
        )
    return _Decision("function-calling", f"the goal is a literal, but {problem}")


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
        return plans
    for_this_goal = [c for c in plans if c.goal_pattern and re.search(c.goal_pattern, request.goal)]
    return for_this_goal or [captured for captured in plans if not captured.goal_pattern]


def _function_names(plan: Plan) -> list[str]:
    """Return the function of each step of a plan, in lower case."""
    return [step.function.lower() for step in plan.steps]


def _flow_source(app: App, request: PlanRequest, captured: CapturedPlan) -> str:
    """Return the source of a flow that follows a captured plan, and preserves every quirk.

    Raise CannotRewrite if the plan's run found no functions on the old side.
    """
    old_contracts = app.contracts[captured.run_key]
    if not old_contracts:
        raise CannotRewrite(
            f"the captured run stops before it runs this plan; fix its case, {PORT_AGAIN}"
        )
    goal = request.goal or captured.goal or "no goal"
    modern_contracts = [predict_ported_contract(contract) for contract in old_contracts]
    subject = FlowSpec(
        captured.plan, goal, False, set(), old_contracts, modern_contracts, gives_result=True
    )
    return write_preserving_flow(subject, app.api.release, QUIRKS.keys())


def _add_module(app: App, folder: Path, module_name: str, source: str) -> Path:
    """Add a module to the app's new modules under a free name in `folder`, and return its path.

    No file of the user's is overwritten. A file that has the same source already is reused.
    """
    for number in range(1, 10**6):
        file = folder / (f"{module_name}.py" if number == 1 else f"{module_name}_{number}.py")
        existing = (
            file.read_text("utf-8", "replace") if file.is_file() else app.new_modules.get(file)
        )
        if existing == source:
            return file
        if existing is None and not file.with_suffix("").exists():
            app.new_modules[file] = source
            return file
    raise AssertionError


def _sibling_import_prefix(editor: Editor) -> str:
    """Return the prefix with which the edited file imports a module from the same folder.

    The prefix follows the file's existing imports if they show the way. Otherwise it is "." in a
    package, and empty in a script.
    """
    values, source = editor.values, editor.source
    for alias in values.imports[source]:
        statement = values.parent[alias]
        if isinstance(statement, cst.ImportFrom):
            module, name = values.module_of(statement), dotted_name_of(statement.module)
            if statement.relative:
                return "."
            if module.kind == "module" and Path(module.name).parent == source.path.parent:
                return name.removesuffix(name.rpartition(".")[2])
    is_a_script = source.is_notebook or "__name__" in values.names_in(source)
    is_in_a_package = source.path.with_name("__init__.py").is_file() and not is_a_script
    return "." if is_in_a_package or source in values.in_packages else ""
