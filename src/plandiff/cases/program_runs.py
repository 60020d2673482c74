"""Which keys go with a whole program, and which with a plan or a flow."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from plandiff.cases.case import GoalPlan
from plandiff.cases.layers import Layer
from plandiff.cases.nodes import Place
from plandiff.plans.planners import parse_any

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


def is_program(layer: Layer) -> bool:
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
    if is_program(layer):
        idle |= dict.fromkeys(_FOR_PLANS, "a program sees to this itself")
        _check_entry(layer, run)
        last = [GoalPlan("", parse_any(values["plan"].plan.text))] if values.get("plan") else []
        values = values | {"plans": (*(values.get("plans") or ()), *last)}
    for key in filter(layer.values.get, idle):
        # The settings may serve cases of both kinds.
        if layer.places[key].file == run.file and not layer.broken:
            layer.places[key].report(idle[key], "Leave it out, or clear it with null.")
    dropped = {*idle, *["plan", "planner"] * is_program(layer)}
    return replace(layer, values={k: v for k, v in values.items() if k not in dropped})


def _check_entry(layer: Layer, run: Place) -> None:
    if layer.values.get("program") and layer.values.get("web"):
        layer.places["web"].report("there is a program here already", "Keep program or web.")
    elif layer.values.get("web") and not layer.values.get("visits") and not layer.broken:
        run.report("the web app gets no request", "Give visits, as in [{get: /}].")
