"""What takes a planner's place: a plan's flow or function calling, going by the evidence."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import libcst as cst

from plandiff.plans.executors import QUIRKS
from plandiff.plans.flows import python_text as py
from plandiff.plans.flows import stepwise
from plandiff.plans.flows.preserving import preserve
from plandiff.plans.flows.writer import Subject
from plandiff.plans.plan import Plan
from plandiff.plans.planners import parse_plan
from plandiff.plans.targets import function_calling
from plandiff.porting.app import App, Captured, Choice, Form, Replacement
from plandiff.porting.editor import ByHand, Editor
from plandiff.porting.evidence import as_ported
from plandiff.porting.trees import dotted

_NAME_WORDS = 4
_SMALL_WORDS = ("a", "an", "and", "for", "in", "is", "of", "the", "to", "with")


class Wanted(NamedTuple):
    call: cst.Call
    planner: str
    # Each is None unless it is a literal.
    goal: str | None
    plan: str | None


def replacement(app: App, wanted: Wanted) -> Replacement:
    """Raises ByHand if there is none."""
    if wanted.call not in app.replacements:
        app.replacements[wanted.call] = _replacement(app, wanted)
    return app.replacements[wanted.call]


def plan_to_keep(app: App, wanted: Wanted) -> Captured | None:
    """Return the captured plan whose flow is to replace a planner's call, if there is one."""
    with suppress(ByHand):
        return _decide(app, wanted)[2]
    return None


def _replacement(app: App, wanted: Wanted) -> Replacement:
    form, reason, agreed = _decide(app, wanted)
    if agreed:
        words = re.findall(r"[^\W\d_]\w*", (wanted.goal or "").lower())[:_NAME_WORDS]
        words *= all(map(str.isascii, words))
        while words and words[-1] in _SMALL_WORDS:
            words.pop()
        name = py.Names(()).new("_".join(words) or "run_plan")
        return Replacement(form, reason, name, f"{name}_flow", _flow(app, wanted, agreed))
    if "Stepwise" in wanted.planner:
        source = stepwise.for_any_goal(wanted.planner.removesuffix("Planner").lower())
        return Replacement(form, reason, "reach_goal", "tool_chat", source)
    source = function_calling.for_any_goal()
    return Replacement(form, reason, "call_functions", "function_calling", source)


def adopt(code: Editor, new: Replacement, at: cst.Call) -> str:
    """Add its module to the port, and give the name that this file is to call."""
    file = _place(code.app, code.source.path.parent, new.module, new.source)
    code.app.choices.append(
        Choice(code.source.path, *code.position_of(at), new.form, file, new.reason)
    )
    return code.imports.name(f"{_package(code)}{file.stem}.run", code.fresh(new.name, file))


def _decide(app: App, wanted: Wanted) -> tuple[Form, str, Captured | None]:
    if wanted.plan is not None:
        plan = parse_plan(wanted.plan)
        runs = [each for each in app.captured if _functions(each.plan) == _functions(plan)]
        if not runs:
            raise ByHand("capture a run of this plan, and run `plandiff port` again")
        return "flow", "the plan is fixed", runs[0]._replace(plan=plan)
    if app.forced == "function-calling":
        return app.forced, "--planner says so", None
    if "Stepwise" in wanted.planner:
        return "function-calling", "a stepwise planner has no plan to keep", None
    if wanted.goal is None and not app.forced:
        return "function-calling", "the goal is known only at run time", None
    style = wanted.planner.removesuffix("Planner").lower()
    runs = [each for each in app.captured if each.plan.planner == style and each.plan.steps]
    if wanted.goal is not None:
        own = [each for each in runs if each.match and re.search(each.match, wanted.goal)]
        runs = own or [each for each in runs if not each.match]
    plans = {repr([(s.function, s.attributes, s.values) for s in each.plan.steps]) for each in runs}
    if len(plans) == 1:
        evidence = f"{len(runs)} captured runs agree" if runs[1:] else "one captured run shows it"
        why = "--planner says so" if app.forced else "the goal is a literal"
        return "flow", f"{why}, and {evidence}", runs[0]
    lack = f"the captured runs have {len(plans)} plans" if plans else "no run of it is captured"
    if app.forced:
        raise ByHand(f"a flow needs one plan, and {lack}")
    return "function-calling", f"the goal is a literal, but {lack}", None


def _functions(plan: Plan) -> list[str]:
    return [step.function.lower() for step in plan.steps]


def _flow(app: App, wanted: Wanted, run: Captured) -> str:
    if not (old := app.contracts[run.key]):
        raise ByHand("its captured run never gets to the plan; mend the case, and port again")
    goal, modern = wanted.goal or run.goal or "no goal", [*map(as_ported, old)]
    subject = Subject(run.plan, goal, False, set(), old, modern, gives_result=True)
    return preserve(subject, app.api.release, QUIRKS.keys())


def _place(app: App, folder: Path, module: str, source: str) -> Path:
    """No file of the user's is overwritten, and one that has this very source is used again."""
    names = (module + f"_{number}" * (number > 1) for number in range(1, 10**6))
    for file in (folder / f"{name}.py" for name in names):
        there = file.read_text("utf-8", "replace") if file.is_file() else app.modules.get(file)
        if there is None and not file.with_suffix("").exists():
            app.modules[file] = there = source
        if there == source:
            return file
    raise AssertionError


def _package(code: Editor) -> str:
    """How this file reaches a module beside it: as its own imports do, or as a script does."""
    values, path = code.values, code.source.path
    for alias in values.imports[code.source]:
        statement = values.parent[alias]
        if isinstance(statement, cst.ImportFrom):
            module, name = values.module_of(statement), dotted(statement.module)
            if statement.relative:
                return "."
            if module.kind == "module" and Path(module.name).parent == path.parent:
                return name.removesuffix(name.rpartition(".")[2])
    is_a_script = code.source.is_notebook or "__name__" in values.names_in(code.source)
    is_in_a_package = path.with_name("__init__.py").is_file() and not is_a_script
    return "." if is_in_a_package or code.source in values.in_packages else ""
