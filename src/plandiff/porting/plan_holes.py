"""Find out whether some plans are all one plan, with text from each goal filled in."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from plandiff.plans.flows.python_text import NameAllocator
from plandiff.plans.flows.specializing import HOLE
from plandiff.plans.plan import Plan
from plandiff.porting.app import CapturedPlan


class PlanWithHoles(NamedTuple):
    """A PlanWithHoles is a plan whose arguments have a named hole wherever the plans differed."""

    plan: Plan
    # A hole is named `goal`, after a field of the goal's f-string, or after its own argument.
    holes: list[str]


def common_plan(captured: Sequence[CapturedPlan], goal_pattern: str) -> PlanWithHoles | None:
    """Return the one plan that some captured plans share, or None if they differ in more.

    `goal_pattern` is a regular expression for the goals, with a named group for each part that the
    app fills in.
    """
    plans = [each.plan for each in captured]
    shapes = {
        repr([(s.function, [*s.attributes], s.saves, [*s.values]) for s in p.steps]) for p in plans
    }
    if len(shapes) != 1:
        return None
    fillings = [_fillings_of(each.goal, goal_pattern) for each in captured]
    names, holes, steps = NameAllocator(fillings[0]), [], []
    for versions in zip(*(plan.steps for plan in plans), strict=True):
        merged = {}
        for name in (*versions[0].attributes, *versions[0].values):
            texts = [(step.attributes | step.values)[name] for step in versions]
            if all(text == texts[0] for text in texts):
                continue
            if not all(isinstance(text, str) for text in texts):
                return None
            templates = {*map(_with_holes, texts, fillings)}
            if len(templates) == 1:
                merged[name] = templates.pop()
            elif all(text in each.goal for text, each in zip(texts, captured, strict=True)):
                merged[name] = HOLE + names.new(name, f"{name}_text") + HOLE
            else:
                return None
            holes += merged[name].split(HOLE)[1::2]
        first = versions[0]
        attributes = {name: merged.get(name, text) for name, text in first.attributes.items()}
        values = {name: merged.get(name, value) for name, value in first.values.items()}
        steps.append(replace(first, attributes=attributes, values=values))
    return PlanWithHoles(replace(plans[0], steps=tuple(steps)), [*dict.fromkeys(holes)])


def _fillings_of(goal: str, goal_pattern: str) -> dict[str, str]:
    """Return a goal itself, and each part that the app filled into it, by name."""
    match = re.fullmatch(goal_pattern, goal, re.DOTALL)
    return {"goal": goal} | (match.groupdict() if match else {})


def _with_holes(text: str, fillings: Mapping[str, str]) -> str:
    """Return a text with a hole in place of each filling, the longest being tried first."""
    names = {filling: name for name, filling in fillings.items() if filling}
    pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.sub(pattern, lambda match: HOLE + names[match[0]] + HOLE, text) if names else text
