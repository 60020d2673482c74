"""The secrets of a command's runs: filled in before a run, and taken out of all that is shown."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from plandiff.cases.case import Case, Run
from plandiff.cases.runs import named_arguments
from plandiff.gate.selection import Selection
from plandiff.plans.plan import Plan
from plandiff.plans.planners import escaped, parse_plan
from plandiff.redaction import marks, paths
from plandiff.redaction.redactor import Redactor
from plandiff.redaction.walking import rewrite
from plandiff.replay.recordings import Asker
from plandiff.trace import Trace
from plandiff.worker.wire import Contract

T = TypeVar("T")


class Secrets:
    def __init__(self) -> None:
        # A parameter's default may be one.
        self.contracts: list[list[Contract]] = []
        self._supplied = marks.supplied()
        self._known = Redactor().learn_environment()

    def learn(self, runs: Sequence[Run]) -> None:
        self._known.learn(runs)

    def fill(self, run: Run) -> Run:
        if not (values := self._values_for(run)):
            return run
        # `expect` waits, as its mark may stand for the secret in an escaped form.
        made_up = {name: values[marks.mark_for(name)] for name in run.placeholders}
        return replace(filled(run, values), expect=run.expect, placeholders=made_up)

    def fill_expect(self, run: Run, old: Trace, redactor: Redactor) -> Run:
        expected = run.expect.result or ""
        if marks.START in expected and redactor.fits(expected, old.result or ""):
            run = replace(run, expect=replace(run.expect, result=old.result))
        values = self._values_for(run)
        return replace(run, expect=filled(run, values).expect) if values else run

    def asker(self, run: Run) -> Asker:
        redactor = self._known.copy().supply(marks.by_mark(run.placeholders))
        return Asker(run.name, redactor.learn(run, named_arguments(run.args)))

    def _values_for(self, run: Run) -> dict[str, str]:
        return marks.by_mark(run.placeholders) | self._supplied

    def conceal(self, selection: Selection, value: T) -> T:
        """For what is printed of these runs and is no result: findings, warnings, a flow's text."""
        redactor = self._known.copy().learn([run for _, run in selection], self.contracts)
        roots = dict.fromkeys(root for case, _ in selection for root in roots_of(case))
        return redactor.conceal(value, tuple(sorted(roots, reverse=True)))


def roots_of(case: Case) -> paths.Roots:
    return paths.roots_for(case.project.file, os.path.dirname(case.path), os.getcwd())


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
