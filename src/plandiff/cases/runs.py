"""Making a case's runs: each inherits what it does not say, and is checked as a whole."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from plandiff.cases import schema
from plandiff.cases.case import Case, Code, GoalPlan, Pause, Run
from plandiff.cases.layers import Layer, load_layer
from plandiff.cases.nodes import Place, Table, to_data
from plandiff.cases.project import SIDES, Side
from plandiff.cases.validation import validate
from plandiff.plans import edits
from plandiff.plans.plan import Plan, PlanError
from plandiff.plans.planners import parse_any
from plandiff.redaction import marks
from plandiff.redaction.redactor import Redactor
from plandiff.worker.wire import STEPWISE

_CODE_KEYS = frozenset({"plugins", "kernel", "flow", "observe", "program", "web"})
_PLAN_KEYS = frozenset({"plan", "edits"})
_SUMMARY_LENGTH = 40
_KEY = re.compile(r"(.*?( \([0-9a-f]{10}\))?)( \[[a-z-]+\])?", re.DOTALL)


def load_runs(inherited: Layer, case: Place) -> tuple[Run, ...]:
    maker = _RunMaker(inherited)
    runs: dict[str, Run] = {}
    for place in _run_places(case):
        keys = validate(schema.Run, place)
        name = keys.name.strip() if keys.name else name_from_content(place.node)
        if name in runs and keys.name:
            problem = f"the run on line {runs[name].line} has this name too"
            place.at("name").report(problem, "Give each run its own name.")
        elif name in runs:
            problem = f"this run is the same as the one on line {runs[name].line}"
            place.report(problem, "Take one out, or give each a name.")
        run = maker.make(name, load_layer(keys, place), place)
        runs.setdefault(name, _without_secrets(run, None if keys.name else place.node))
    return tuple(_told_apart(runs))


def current_keys(case: Case, keys: Iterable[str]) -> dict[str, str]:
    """Today's key for each one that an earlier release made, perhaps with a secret in it."""
    names = {run.name for run in case.runs}
    by_digest = {_split(name)[1]: name for name in names}
    marked = [run for run in case.runs if marks.START in run.name]

    def current(key: str) -> str:
        name, digest, target = _split(key)
        if key in names or name in names:
            return key
        if digest:
            return by_digest.get(digest, name) + target
        for run in marked:
            if re.sub(r" #\d+$", "", run.name) == _redactor(run).redact(name):
                return run.name + target
        return key

    return {key: current(key) for key in keys}


def _split(key: str) -> tuple[str, ...]:
    """The name, the digest that it ends in, and the target after it."""
    found = _KEY.fullmatch(key)
    assert found is not None
    return found.groups("")


def _redactor(run: Run) -> Redactor:
    # It knows nothing of the environment, so that a run has the same name on every machine.
    given = run.arguments, run.env, run.visits, named_arguments(run.args)
    return Redactor().learn(*given, run.stubs, run.old, run.modern)


def _without_secrets(run: Run, generated_from: object) -> Run:
    redactor = _redactor(run)
    if generated_from is None:
        name = redactor.redact(run.name)
    else:
        name = name_from_content(generated_from, redactor)
    return run if name == run.name else replace(run, name=name)


def _told_apart(by_written_name: dict[str, Run]) -> Iterator[Run]:
    """Two names may have differed in their secrets alone."""
    taken = Counter(name for name, run in by_written_name.items() if name == run.name)
    for written, run in by_written_name.items():
        if written != run.name:
            taken[run.name] += 1
            if taken[run.name] > 1:
                run = replace(run, name=f"{run.name} #{taken[run.name]}")
        yield run


def _run_places(case: Place) -> list[Place]:
    if "runs" not in case.node:
        return [replace(case, node=Table())]
    runs = case.at("runs")
    if not runs.node:
        runs.report("there are no runs, so nothing is checked", "Add one, or leave runs out.")
    elif not isinstance(runs.node, list):
        runs.report("this must be a list", "Start each run with '- '.")
    else:
        return [runs.at(index) for index in range(len(runs.node))]
    return []


def name_from_content(node: object, redactor: Redactor | None = None) -> str:
    """A name that outlasts moving the run, reordering its keys and restyling its YAML."""
    content = to_data(node)
    if not content or not isinstance(content, dict):
        return "default"
    digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:10]
    arguments = content["arguments"] if isinstance(content.get("arguments"), dict) else {}
    # Before it is cut short, which could leave a part of a secret that nothing would recognise.
    arguments = redactor.redact(arguments) if redactor else arguments
    words = [f"{k}={v}" for k, v in sorted(arguments.items()) if not isinstance(v, dict | list)]
    words += sorted(content.keys() - {"arguments", "expect", "name"})
    printable = "".join(c if c.isprintable() else " " for c in " ".join(words)[:_SUMMARY_LENGTH])
    return f"{' '.join(printable.split()) or 'run'} ({digest})"


def check_clearing(farther: Layer, nearer: Layer) -> None:
    """An empty `expect` with none to clear is a check that was meant and is not made."""
    empty = "expect" in nearer.values and nearer.places["expect"].node is None
    if empty and farther.values.get("expect") is None and "expect" not in farther.broken:
        nearer.places["expect"].report(
            "this is empty, so it would check nothing", "Indent its keys under it, or leave it out."
        )


class _RunMaker:
    """Works out the inherited code and plan once, for all the runs that leave them alone."""

    def __init__(self, inherited: Layer) -> None:
        self._inherited = inherited
        self._code = _code(inherited)
        self._plans: list[Plan | None] = []

    def make(self, name: str, own: Layer, place: Place) -> Run:
        layer = sorted_out(self._inherited.under(own), place)
        is_inherited = _CODE_KEYS.isdisjoint(own.values) and not has_entry_point(layer)
        code = self._code if is_inherited else _code(layer)
        check_clearing(self._inherited, own)
        if not layer.broken & {"plan", "planner", "flow", "program", "web"}:
            _check_planner(layer)
            _check_plan_and_flow(layer, own, place)
        rest: dict[str, Any] = {
            key: value
            for key, value in layer.values.items()
            if value is not None and key not in _CODE_KEYS and key not in _PLAN_KEYS
        }
        plan, edited = self._plan(layer, own), bool(layer.values.get("edits"))
        if "pause" in rest:
            rest["pause"] = _pause(layer, plan)
        return Run(name, place.line, code["old"], code["modern"], plan, edited, **rest)

    def _plan(self, layer: Layer, own: Layer) -> Plan | None:
        if not {"planner", "program", "web", *_PLAN_KEYS}.isdisjoint(own.values):
            return _edited_plan(layer)
        if not self._plans:
            self._plans.append(_edited_plan(layer))
        return self._plans[0]


def _code(layer: Layer) -> dict[Side, Code]:
    by_side = {key: value for key in _CODE_KEYS if (value := layer.values.get(key))}
    return {
        side: Code(**{key: value[side] for key, value in by_side.items() if side in value})
        for side in SIDES
    }


def _check_planner(layer: Layer) -> None:
    planner = layer.values.get("planner") or "sequential"
    if planner == "sequential":
        return
    foreign = ["pause", "allow_missing_functions", *["plan", "edits"] * (planner in STEPWISE)]
    for key in filter(layer.values.get, foreign):
        layer.places[key].report(f"the {planner} planner has no use for this", "Leave it out.")
    has_flows = len(layer.values.get("flow") or {}) == len(SIDES)
    if planner in STEPWISE and not (
        has_flows or layer.values.get("goal") or "goal" in layer.broken
    ):
        layer.places["planner"].report(
            "a stepwise planner needs a goal", "Give goal, and script its turns in model.replies."
        )


def _check_plan_and_flow(layer: Layer, own: Layer, place: Place) -> None:
    flows = layer.values.get("flow") or {}
    both_flows = len(flows) == len(SIDES)
    if layer.values.get("edits") and both_flows:
        layer.places["edits"].report(
            "both sides run a flow, so edits to the plan would change nothing",
            "Leave edits out, or give this run flow: null.",
        )
    elif layer.values.get("edits") and flows and "flow" not in own.values:
        layer.places["edits"].report(
            "edits change the plan, but not the flow that this run inherits",
            "Give the run a flow of its own, or flow: null to run the edited plan as written.",
        )
    if layer.values.get("plan"):
        return
    if not (both_flows or has_entry_point(layer) or layer.values.get("planner") in STEPWISE):
        suggestion = "Give plan or plan_file, a flow for both sides, or a program."
        place.report("there is no plan", suggestion)
    for index, fault in enumerate(layer.values.get("faults") or ()):
        if fault.step is not None:
            layer.places["faults"].at(index, "step").report(
                "there is no plan to count steps in", "Write function: Plugin-function."
            )


def _edited_plan(layer: Layer) -> Plan | None:
    if (source := layer.values.get("plan")) is None:
        return None
    if changes := layer.values.get("edits"):
        return _apply_all(source.plan, changes, layer.places["edits"])
    plan: Plan = source.plan
    return plan


def _pause(layer: Layer, plan: Plan | None) -> Pause:
    written: schema.Pause = layer.values["pause"]
    place, flows = layer.places["pause"], layer.values.get("flow")
    answer = written.answer if isinstance(written.answer, str) else written.answer.model_dump()
    if plan and not plan.rejection and written.after >= len(plan.steps):
        problem = f"no step follows step {written.after}, so there would be nothing to resume"
        place.at("after").report(problem, "Pause after an earlier step.")
    if written.edits and flows:
        place.at("edits").report("edits change the plan, but not a flow", "Give it flow: null.")
    elif written.edits and plan:
        return Pause(written.after, answer, _apply_all(plan, written.edits, place.at("edits")))
    return Pause(written.after, answer)


def _apply_all(plan: Plan, changes: list[schema.Edit], place: Place) -> Plan:
    for index, edit in enumerate(changes):
        try:
            plan = _apply(plan, edit)
        except PlanError as error:
            suggestion = "Edits apply in order, and steps count from 1."
            place.at(index).report(str(error), suggestion)
            break
    return plan


def _apply(plan: Plan, edit: schema.Edit) -> Plan:
    if edit.step and edit.set_:
        return edits.set_attributes(plan, edit.step, edit.set_)
    if edit.order:
        return edits.reorder(plan, edit.order)
    if edit.remove:
        return edits.remove(plan, edit.remove)
    return edits.insert(plan, edit.insert or "", edit.after or 0)


_FOR_PLANS = (
    *("plugins", "kernel", "flow", "arguments", "goal", "edits", "allow_missing_functions"),
    *("memory", "target", "pause", "tools"),
)
_NEEDS = {
    "args": "program",
    "stdin": "program",
    "visits": "program or web",
    "dotenv": "program or web",
    "cwd": "program or web",
    "plans": "program or web",
}


def has_entry_point(layer: Layer) -> bool:
    return bool(layer.values.get("program") or layer.values.get("web"))


def named_arguments(args: Sequence[str]) -> list[dict[str, str]]:
    """Each option with its value, so that `--password x` is known for a secret."""
    pairs = [*pairwise(args), *(arg.partition("=")[::2] for arg in args)]
    return [
        {name.lstrip("-"): value} for name, value in pairs if name[:1] == "-" and "=" not in name
    ]


def sorted_out(layer: Layer, run: Place) -> Layer:
    """Without the keys that this run has no use for. A program's `plan` joins its `plans`."""
    values = layer.values
    idle = {
        key: f"this is for a run with {needs}"
        for key, needs in _NEEDS.items()
        if not any(map(values.get, needs.split(" or ")))
    }
    if has_entry_point(layer):
        idle |= dict.fromkeys(_FOR_PLANS, "a program sees to this itself")
        _check_entry(layer, run)
        last = [GoalPlan("", parse_any(values["plan"].plan.text))] if values.get("plan") else []
        values = values | {"plans": (*(values.get("plans") or ()), *last)}
    for key in filter(layer.values.get, idle):
        # The settings may serve cases of both kinds.
        if layer.places[key].file == run.file and not layer.broken:
            layer.places[key].report(idle[key], "Leave it out, or clear it with null.")
    dropped = {*idle, *["plan", "planner"] * has_entry_point(layer)}
    return replace(layer, values={k: v for k, v in values.items() if k not in dropped})


def _check_entry(layer: Layer, run: Place) -> None:
    if layer.values.get("program") and layer.values.get("web"):
        layer.places["web"].report("there is a program here already", "Keep program or web.")
    elif layer.values.get("web") and not layer.values.get("visits") and not layer.broken:
        run.report("the web app gets no request", "Give visits, as in [{get: /}].")
