"""Make a case's runs from the keys that each run gives and the keys that it inherits.

This module checks each run as a whole, drops the keys that do not apply to it, and applies its
edits to the plan. It also names the runs: it generates a name for an unnamed run, keeps secrets out
of names, and matches the names that earlier releases stored to the current ones.
"""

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
from plandiff.plans.planners import parse_with_any_planner
from plandiff.redaction import marks
from plandiff.redaction.redactor import Redactor
from plandiff.worker.wire import STEPWISE

_CODE_KEYS = frozenset({"plugins", "kernel", "flow", "observe", "program", "web"})
_PLAN_KEYS = frozenset({"plan", "edits"})
# A generated name has at most this many characters before its digest.
_SUMMARY_LENGTH = 40
# The groups are a run's name, the digest that a generated name ends in, and the target's suffix.
_RUN_KEY = re.compile(r"(.*?( \([0-9a-f]{10}\))?)( \[[a-z-]+\])?", re.DOTALL)
# A run of a program or a web app has no use for these keys.
_NON_PROGRAM_KEYS = (
    *("plugins", "kernel", "flow", "arguments", "goal", "edits", "allow_missing_functions"),
    *("memory", "target", "pause", "tools"),
)
# Each of these keys applies only to a run that has one of the entry points beside it.
_REQUIRED_ENTRY_POINTS = {
    "args": ("program",),
    "stdin": ("program",),
    "visits": ("program", "web"),
    "dotenv": ("program", "web"),
    "cwd": ("program", "web"),
    "plans": ("program", "web"),
}


def load_runs(inherited: Layer, case_place: Place) -> tuple[Run, ...]:
    """Return the runs of the case at `case_place`, and report their mistakes there.

    `inherited` holds the keys of the settings and the case. A run that repeats an earlier run's
    name is reported and left out.
    """
    maker = _RunMaker(inherited)
    runs: dict[str, Run] = {}
    for place in _run_places(case_place):
        keys = validate(schema.Run, place)
        name = keys.name.strip() if keys.name else name_from_content(place.node)
        if name in runs and keys.name:
            problem = f"the run on line {runs[name].line} has this name too"
            place.at("name").report(problem, "Give each run its own name.")
        elif name in runs:
            problem = f"this run is the same as the one on line {runs[name].line}"
            place.report(problem, "Take one out, or give each a name.")
        run = maker.make(name, load_layer(keys, place), place)
        generated_from = None if keys.name else place.node
        runs.setdefault(name, _redact_name(run, generated_from))
    return tuple(_number_duplicates(runs))


def current_keys(case: Case, keys: Iterable[str]) -> dict[str, str]:
    """Map each stored run key to the key that the same run has in `case` now.

    A key from an earlier release may hold a secret, which a current key has a mark for. A key that
    matches no run is mapped to itself.
    """
    names = {run.name for run in case.runs}
    names_by_digest = {_split_run_key(name)[1]: name for name in names}
    redacted_runs = [run for run in case.runs if marks.START in run.name]

    def current_key(key: str) -> str:
        """Find the run by its name, by its digest, or by redacting the stored name."""
        name, digest, target = _split_run_key(key)
        if key in names or name in names:
            return key
        if digest:
            return names_by_digest.get(digest, name) + target
        for run in redacted_runs:
            unnumbered_name = re.sub(r" #\d+$", "", run.name)
            if unnumbered_name == _redactor_for(run).redact(name):
                return run.name + target
        return key

    return {key: current_key(key) for key in keys}


def _split_run_key(key: str) -> tuple[str, ...]:
    """Return a key's name, the digest that the name ends in, and its target, each "" if absent."""
    match = _RUN_KEY.fullmatch(key)
    assert match is not None
    return match.groups("")


def _redactor_for(run: Run) -> Redactor:
    """Return a redactor that knows the secrets in a run's own inputs.

    It knows nothing of the environment, so that a run has the same name on every machine.
    """
    inputs = run.arguments, run.env, run.visits, named_arguments(run.args)
    return Redactor().learn(*inputs, run.stubs, run.old, run.modern)


def _redact_name(run: Run, generated_from: object) -> Run:
    """Return `run` with the secrets taken out of its name.

    `generated_from` is the node that the name was generated from, or None if the user wrote it.
    """
    redactor = _redactor_for(run)
    if generated_from is None:
        name = redactor.redact(run.name)
    else:
        name = name_from_content(generated_from, redactor)
    return run if name == run.name else replace(run, name=name)


def _number_duplicates(runs_by_written_name: dict[str, Run]) -> Iterator[Run]:
    """Yield the runs, with " #2", " #3" and so on after a redacted name that is already in use.

    Two names become equal by redaction if they differed only in their secrets.
    """
    uses = Counter(name for name, run in runs_by_written_name.items() if name == run.name)
    for written_name, run in runs_by_written_name.items():
        if written_name != run.name:
            uses[run.name] += 1
            if uses[run.name] > 1:
                run = replace(run, name=f"{run.name} #{uses[run.name]}")
        yield run


def _run_places(case_place: Place) -> list[Place]:
    """Return the place of each run. A case without `runs` has one run with no keys.

    If `runs` is empty or is not a list, report that and return no places.
    """
    if "runs" not in case_place.node:
        return [replace(case_place, node=Table())]
    runs = case_place.at("runs")
    if not runs.node:
        runs.report("there are no runs, so nothing is checked", "Add one, or leave runs out.")
    elif not isinstance(runs.node, list):
        runs.report("this must be a list", "Start each run with '- '.")
    else:
        return [runs.at(index) for index in range(len(runs.node))]
    return []


def name_from_content(node: object, redactor: Redactor | None = None) -> str:
    """Generate the name of an unnamed run: a summary of its keys, and a digest of its content.

    The name outlasts moving the run, reordering its keys and restyling its YAML. A run with no keys
    is named "default". If a `redactor` is given, it takes the secrets out of the summary.
    """
    content = to_data(node)
    if not content or not isinstance(content, dict):
        return "default"
    digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:10]
    arguments = content["arguments"] if isinstance(content.get("arguments"), dict) else {}
    if redactor:
        # Redaction comes first, as a secret that was cut short might no longer be recognised.
        arguments = redactor.redact(arguments)
    words = [
        f"{name}={value}"
        for name, value in sorted(arguments.items())
        if not isinstance(value, dict | list)
    ]
    words += sorted(content.keys() - {"arguments", "expect", "name"})
    shortened = " ".join(words)[:_SUMMARY_LENGTH]
    printable = "".join(char if char.isprintable() else " " for char in shortened)
    summary = " ".join(printable.split()) or "run"
    return f"{summary} ({digest})"


def check_empty_expect(farther: Layer, nearer: Layer) -> None:
    """Report an empty `expect` in `nearer`, unless it clears an `expect` in `farther`.

    Such a key was meant as a check, and would silently check nothing.
    """
    is_empty = "expect" in nearer.values and nearer.places["expect"].node is None
    if is_empty and farther.values.get("expect") is None and "expect" not in farther.broken:
        nearer.places["expect"].report(
            "this is empty, so it would check nothing", "Indent its keys under it, or leave it out."
        )


class _RunMaker:
    """A _RunMaker makes the runs of one case.

    It works out the inherited code and plan once, for all the runs that do not override them.
    """

    def __init__(self, inherited: Layer) -> None:
        self._inherited = inherited
        self._inherited_code = _code_by_side(inherited)
        self._inherited_plan: Plan | None = None
        self._is_inherited_plan_known = False

    def make(self, name: str, run_layer: Layer, place: Place) -> Run:
        """Return the run that has `run_layer` over the inherited keys, and report its mistakes."""
        layer = _drop_unused_keys(self._inherited.overridden_by(run_layer), place)
        inherits_code = _CODE_KEYS.isdisjoint(run_layer.values) and not _has_entry_point(layer)
        code = self._inherited_code if inherits_code else _code_by_side(layer)
        check_empty_expect(self._inherited, run_layer)
        if layer.broken.isdisjoint({"plan", "planner", "flow", "program", "web"}):
            _check_planner(layer)
            _check_edits_take_effect(layer, run_layer)
            _check_missing_plan(layer, place)
        other_keys: dict[str, Any] = {
            key: value
            for key, value in layer.values.items()
            if value is not None and key not in _CODE_KEYS and key not in _PLAN_KEYS
        }
        plan = self._plan_for(layer, run_layer)
        edited = bool(layer.values.get("edits"))
        if "pause" in other_keys:
            other_keys["pause"] = _make_pause(layer, plan)
        return Run(name, place.line, code["old"], code["modern"], plan, edited, **other_keys)

    def _plan_for(self, layer: Layer, run_layer: Layer) -> Plan | None:
        """Return a run's edited plan, which is shared if the run's own keys do not affect it."""
        if any(key in run_layer.values for key in ("planner", "program", "web", *_PLAN_KEYS)):
            return _edited_plan(layer)
        if not self._is_inherited_plan_known:
            self._inherited_plan = _edited_plan(layer)
            self._is_inherited_plan_known = True
        return self._inherited_plan


def _code_by_side(layer: Layer) -> dict[Side, Code]:
    """Return each side's Code, gathered from the layer's keys that refer to the user's code."""
    by_side = {key: value for key in _CODE_KEYS if (value := layer.values.get(key))}
    return {
        side: Code(**{key: value[side] for key, value in by_side.items() if side in value})
        for side in SIDES
    }


def _check_planner(layer: Layer) -> None:
    """Report keys that the run's planner has no use for, and a stepwise planner without a goal."""
    planner = layer.values.get("planner") or "sequential"
    if planner == "sequential":
        return
    unused_keys = ["pause", "allow_missing_functions"]
    if planner in STEPWISE:
        unused_keys += ["plan", "edits"]
    for key in unused_keys:
        if layer.values.get(key):
            layer.places[key].report(f"the {planner} planner has no use for this", "Leave it out.")
    has_goal = layer.values.get("goal") or "goal" in layer.broken
    if planner in STEPWISE and not (_has_both_flows(layer) or has_goal):
        layer.places["planner"].report(
            "a stepwise planner needs a goal", "Give goal, and script its turns in model.replies."
        )


def _check_edits_take_effect(layer: Layer, run_layer: Layer) -> None:
    """Report a run's `edits` if both sides run a flow, or if the run inherits its flow.

    Edits change only the plan, so such a flow would ignore them. A flow that the run itself gives
    for one side is allowed.
    """
    if not layer.values.get("edits"):
        return
    if _has_both_flows(layer):
        layer.places["edits"].report(
            "both sides run a flow, so edits to the plan would change nothing",
            "Leave edits out, or give this run flow: null.",
        )
    elif layer.values.get("flow") and "flow" not in run_layer.values:
        layer.places["edits"].report(
            "edits change the plan, but not the flow that this run inherits",
            "Give the run a flow of its own, or flow: null to run the edited plan as written.",
        )


def _check_missing_plan(layer: Layer, place: Place) -> None:
    """If the run has no plan, report that it needs one, and any fault that counts steps.

    A run needs no plan if it has a flow on both sides, an entry point or a stepwise planner.
    """
    if layer.values.get("plan"):
        return
    is_stepwise = layer.values.get("planner") in STEPWISE
    if not (_has_both_flows(layer) or _has_entry_point(layer) or is_stepwise):
        suggestion = "Give plan or plan_file, a flow for both sides, or a program."
        place.report("there is no plan", suggestion)
    for index, fault in enumerate(layer.values.get("faults") or ()):
        if fault.step is not None:
            layer.places["faults"].at(index, "step").report(
                "there is no plan to count steps in", "Write function: Plugin-function."
            )


def _has_both_flows(layer: Layer) -> bool:
    """Check whether `flow` is given for both sides."""
    return len(layer.values.get("flow") or {}) == len(SIDES)


def _edited_plan(layer: Layer) -> Plan | None:
    """Return the layer's plan with the layer's edits applied, or None if it has no plan."""
    if (source := layer.values.get("plan")) is None:
        return None
    if changes := layer.values.get("edits"):
        return _apply_edits(source.plan, changes, layer.places["edits"])
    plan: Plan = source.plan
    return plan


def _make_pause(layer: Layer, plan: Plan | None) -> Pause:
    """Return the layer's Pause, with the plan to resume with if the pause has edits.

    Report a pause that no step follows, and edits that a flow would ignore.
    """
    written: schema.Pause = layer.values["pause"]
    place, flows = layer.places["pause"], layer.values.get("flow")
    answer = written.answer if isinstance(written.answer, str) else written.answer.model_dump()
    if plan and not plan.rejection and written.after >= len(plan.steps):
        problem = f"no step follows step {written.after}, so there would be nothing to resume"
        place.at("after").report(problem, "Pause after an earlier step.")
    if written.edits and flows:
        place.at("edits").report(
            "edits change the plan, but not a flow", "Give this run flow: null."
        )
    elif written.edits and plan:
        return Pause(written.after, answer, _apply_edits(plan, written.edits, place.at("edits")))
    return Pause(written.after, answer)


def _apply_edits(plan: Plan, changes: list[schema.Edit], place: Place) -> Plan:
    """Return `plan` with the edits applied in order. Report and stop at an edit that fails."""
    for index, edit in enumerate(changes):
        try:
            plan = _apply_edit(plan, edit)
        except PlanError as error:
            suggestion = "Edits apply in order, and steps count from 1."
            place.at(index).report(str(error), suggestion)
            break
    return plan


def _apply_edit(plan: Plan, edit: schema.Edit) -> Plan:
    """Return `plan` with one edit applied. Raise PlanError if the edit does not fit the plan."""
    if edit.step and edit.set_:
        return edits.set_attributes(plan, edit.step, edit.set_)
    if edit.order:
        return edits.reorder(plan, edit.order)
    if edit.remove:
        return edits.remove(plan, edit.remove)
    return edits.insert(plan, edit.insert or "", edit.after or 0)


def _has_entry_point(layer: Layer) -> bool:
    """Check whether the layer names a program or a web app."""
    return bool(layer.values.get("program") or layer.values.get("web"))


def named_arguments(args: Sequence[str]) -> list[dict[str, str]]:
    """Return a list with a one-entry dict for each `--option value` or `--option=value` in `args`.

    The key has no leading dashes, so `--password x` gives `{"password": "x"}`. A redactor can then
    tell by the name that the value is a secret.
    """
    pairs = list(pairwise(args))
    for arg in args:
        name, _, value = arg.partition("=")
        pairs.append((name, value))
    return [
        {name.lstrip("-"): value}
        for name, value in pairs
        if name.startswith("-") and "=" not in name
    ]


def _drop_unused_keys(layer: Layer, run_place: Place) -> Layer:
    """Return `layer` without the keys that this kind of run has no use for, and report those keys.

    For a program or a web app, the entry point is checked too, and `plan` becomes the last of
    `plans`, where it matches any goal.
    """
    values = dict(layer.values)
    problems_by_key = {
        key: f"this is for a run with {' or '.join(entry_points)}"
        for key, entry_points in _REQUIRED_ENTRY_POINTS.items()
        if not any(values.get(entry_point) for entry_point in entry_points)
    }
    if _has_entry_point(layer):
        problem = "a run with program or web has no use for this, since the app runs by itself"
        problems_by_key |= dict.fromkeys(_NON_PROGRAM_KEYS, problem)
        _check_entry_point(layer, run_place)
        plans = list(values.get("plans") or ())
        if source := values.pop("plan", None):
            plans.append(GoalPlan("", parse_with_any_planner(source.plan.text)))
        values["plans"] = tuple(plans)
        values.pop("planner", None)
    for key, problem in problems_by_key.items():
        value = values.pop(key, None)
        # A key from the settings is no mistake, since they may serve both plans and programs.
        if value and layer.places[key].file == run_place.file and not layer.broken:
            layer.places[key].report(problem, "Leave it out, or clear it with null.")
    return replace(layer, values=values)


def _check_entry_point(layer: Layer, run_place: Place) -> None:
    """Report a run that has both `program` and `web`, or that has `web` and no visits."""
    if layer.values.get("program") and layer.values.get("web"):
        layer.places["web"].report("there is a program here already", "Keep program or web.")
    elif layer.values.get("web") and not layer.values.get("visits") and not layer.broken:
        run_place.report("the web app gets no request", "Give visits, as in [{get: /}].")
