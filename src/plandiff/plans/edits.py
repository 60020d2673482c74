"""This module edits the steps of a sequential plan.

Each edit writes the changed steps out as XML and returns the `Plan` parsed from that XML, so the
old side and the modern side both read the same new text. Every edit raises PlanError for a plan
that is not sequential or does not parse, and for a step number that the plan lacks.
Steps are numbered from 1.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from xml.sax.saxutils import quoteattr

from plandiff.plans.plan import Plan, PlanError, Step
from plandiff.plans.planners import parse_plan
from plandiff.plans.planners.sequential import STEP_PREFIX


def set_attributes(plan: Plan, number: int, values: Mapping[str, str | None]) -> Plan:
    """Return a new plan in which step `number` has these attribute values, besides its others.

    A value of None removes the attribute, and raises PlanError if the step does not have it.
    """
    steps = _editable_steps(plan)
    _check_step_number(steps, number)
    step = steps[number - 1]
    for name, value in values.items():
        if value is None and name not in step.attributes:
            raise PlanError(f"step {number} has no attribute {name!r} to take away")
    merged = {**step.attributes, **values}
    attributes = {name: value for name, value in merged.items() if value is not None}
    steps[number - 1] = replace(step, attributes=attributes)
    return plan_from_steps(steps)


def reorder(plan: Plan, order: Sequence[int]) -> Plan:
    """Return a new plan with the steps in `order`, which must list each step's number once."""
    steps = _editable_steps(plan)
    if sorted(order) != list(range(1, len(steps) + 1)):
        raise PlanError(f"the order must name each of the steps 1 to {len(steps)} once")
    return plan_from_steps(steps[number - 1] for number in order)


def insert(plan: Plan, xml: str, after: int) -> Plan:
    """Return a new plan with the steps in `xml` added after step `after`, or first if that is 0.

    Raise PlanError unless `xml` holds one or more steps and no other tags.
    """
    steps = _editable_steps(plan)
    if after:
        _check_step_number(steps, after)
    added = parse_plan(f"<plan>{xml}</plan>")
    if added.rejection:
        raise PlanError(f"the text to insert is not XML: {added.rejection.reason}")
    if added.dropped or not added.steps:
        raise PlanError("the text to insert must be steps, such as <function.Text-upper/>")
    return plan_from_steps([*steps[:after], *added.steps, *steps[after:]])


def remove(plan: Plan, number: int) -> Plan:
    """Return a new plan without step `number`."""
    steps = _editable_steps(plan)
    _check_step_number(steps, number)
    del steps[number - 1]
    return plan_from_steps(steps)


def plan_from_steps(steps: Iterable[Step]) -> Plan:
    """Write steps out as a sequential plan's XML, and return the plan parsed from that XML.

    Raise PlanError if the XML does not read back as the same calls.
    """
    step_list = list(steps)
    lines = []
    for step in step_list:
        lines += [f"  <!-- {comment} -->" for comment in step.comments]
        attributes = "".join(f" {name}={quoteattr(text)}" for name, text in step.attributes.items())
        lines.append(f"  <{STEP_PREFIX}{step.written_name}{attributes}/>")
    plan = parse_plan("\n".join(["<plan>", *lines, "</plan>\n"]))
    if _functions_and_attributes(plan.steps) != _functions_and_attributes(step_list):
        raise PlanError(
            "an attribute's name or value cannot be written in XML; "
            "use names without spaces or markup, and values without control characters"
        )
    return plan


def _functions_and_attributes(steps: Iterable[Step]) -> list[tuple[str, dict[str, str]]]:
    """Return each step's function name, as the plan spells it, with the step's attributes."""
    return [(step.written_name, step.attributes) for step in steps]


def _editable_steps(plan: Plan) -> list[Step]:
    """Return the plan's steps in a new list, or raise PlanError if the plan cannot be edited."""
    if plan.planner != "sequential":
        raise PlanError("only a sequential plan can be edited; give the run a plan of its own")
    if plan.rejection:
        raise PlanError(f"a plan that does not parse cannot be edited ({plan.rejection.reason})")
    return list(plan.steps)


def _check_step_number(steps: Sequence[Step], number: int) -> None:
    """Raise PlanError if there is no step with this number."""
    if not 1 <= number <= len(steps):
        raise PlanError(f"there is no step {number}: at this point the plan has {len(steps)}")
