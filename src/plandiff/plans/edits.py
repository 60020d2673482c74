"""Changing a plan's steps. Each edit gives new plan text, which both sides then read afresh."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from xml.sax.saxutils import quoteattr

from plandiff.plans.plan import Plan, PlanError, Step
from plandiff.plans.planners import parse_plan
from plandiff.plans.planners.sequential import STEP_PREFIX


def set_attributes(plan: Plan, number: int, values: Mapping[str, str | None]) -> Plan:
    """Set attributes of one step. None takes an attribute away."""
    steps = _steps(plan)
    step = steps[_index(steps, number)]
    if absent := [k for k, v in values.items() if v is None and k not in step.attributes]:
        raise PlanError(f"step {number} has no attribute {absent[0]!r} to take away")
    attributes = {k: v for k, v in {**step.attributes, **values}.items() if v is not None}
    steps[number - 1] = replace(step, attributes=attributes)
    return plan_of(steps)


def reorder(plan: Plan, order: Sequence[int]) -> Plan:
    steps = _steps(plan)
    if sorted(order) != list(range(1, len(steps) + 1)):
        raise PlanError(f"the order must name each of the steps 1 to {len(steps)} once")
    return plan_of(steps[number - 1] for number in order)


def insert(plan: Plan, xml: str, after: int) -> Plan:
    """Add the steps in `xml` after step `after`, or at the start if that is 0."""
    steps = _steps(plan)
    if after:
        _index(steps, after)
    added = parse_plan(f"<plan>{xml}</plan>")
    if added.rejection:
        raise PlanError(f"the text to insert is not XML: {added.rejection.reason}")
    if added.dropped or not added.steps:
        raise PlanError("the text to insert must be steps, such as <function.Text-upper/>")
    return plan_of([*steps[:after], *added.steps, *steps[after:]])


def remove(plan: Plan, number: int) -> Plan:
    steps = _steps(plan)
    del steps[_index(steps, number)]
    return plan_of(steps)


def plan_of(steps: Iterable[Step]) -> Plan:
    """Write steps out as a plan."""
    wanted = list(steps)
    lines = []
    for step in wanted:
        lines += [f"  <!-- {comment} -->" for comment in step.comments]
        attributes = "".join(f" {k}={quoteattr(v)}" for k, v in step.attributes.items())
        lines.append(f"  <{STEP_PREFIX}{step.written}{attributes}/>")
    plan = parse_plan("\n".join(["<plan>", *lines, "</plan>\n"]))
    if _calls(plan.steps) != _calls(wanted):
        raise PlanError("an attribute's name or value cannot be written in XML")
    return plan


def _calls(steps: Iterable[Step]) -> list[tuple[str, dict[str, str]]]:
    return [(step.written, step.attributes) for step in steps]


def _steps(plan: Plan) -> list[Step]:
    if plan.planner != "sequential":
        raise PlanError("only a sequential plan can be edited; give the run a plan of its own")
    if plan.rejection:
        raise PlanError(f"a plan that does not parse cannot be edited ({plan.rejection.reason})")
    return list(plan.steps)


def _index(steps: Sequence[Step], number: int) -> int:
    if not 1 <= number <= len(steps):
        raise PlanError(f"there is no step {number}: at this point the plan has {len(steps)}")
    return number - 1
