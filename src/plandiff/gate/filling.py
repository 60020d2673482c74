"""Putting the values that the environment supplies in place of a run's marks."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from plandiff.cases.case import Run
from plandiff.plans.plan import Plan
from plandiff.plans.planners import escaped, parse_plan
from plandiff.redaction import marks
from plandiff.redaction.walking import rewrite


def filled(run: Run, values: Mapping[str, str]) -> Run:
    def fill(item: Any, _: str) -> Any:
        if not isinstance(item, str) or marks.START not in item:
            return item
        text = marks.fill(item, values)
        # As a `match` spells it.
        for mark, value in values.items():
            text = text.replace(re.escape(mark), re.escape(value))
        return text

    new: Run = rewrite(run, fill) if values else run
    if new is run:
        return run
    pause = run.pause and new.pause and replace(new.pause, plan=_plan(run.pause.plan, values))
    plans = tuple(
        replace(entry, plan=_plan(marked.plan, values) or entry.plan)
        for marked, entry in zip(run.plans, new.plans, strict=True)
    )
    return replace(new, name=run.name, plan=_plan(run.plan, values), pause=pause, plans=plans)


def _plan(plan: Plan | None, values: Mapping[str, str]) -> Plan | None:
    if plan is None or marks.START not in plan.text:
        return plan
    spelt = {mark: escaped(value, plan.planner) for mark, value in values.items()}
    return parse_plan(marks.fill(plan.text, spelt), plan.planner)
