"""This module fills secrets into a run before it starts, and takes them out of what is shown.

A case holds a mark, such as `[redacted:API_KEY]`, in place of each secret. The mark's value comes
from a PLANDIFF_SECRET_ variable, or else from one of the run's placeholders.
"""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from plandiff.cases.case import Case, Run
from plandiff.cases.runs import named_arguments
from plandiff.gate.selection import Selection
from plandiff.plans.plan import Plan
from plandiff.plans.planners import escape_for_planner, parse_plan
from plandiff.redaction import marks, paths
from plandiff.redaction.redactor import Redactor
from plandiff.redaction.walking import rewrite
from plandiff.replay.recordings import RunIdentity
from plandiff.trace import Trace
from plandiff.worker.wire import Contract

T = TypeVar("T")


class Secrets:
    """Secrets holds the secrets that one command knows of, starting with the environment's."""

    def __init__(self) -> None:
        # The contracts of the loaded code are kept, since a parameter's default may be a secret.
        self.contracts: list[list[Contract]] = []
        self._supplied = marks.supplied_secrets()
        self._known = Redactor().learn_environment()

    def learn(self, runs: Sequence[Run]) -> None:
        """Remember the secrets in these runs, so that they are concealed from now on."""
        self._known.learn(runs)

    def fill(self, run: Run) -> Run:
        """Return the run with a value in place of each mark that has one, except in `expect`."""
        if not (values := self._values_for(run)):
            return run
        # `expect` is left to `fill_expect`, since a mark there may stand for an escaped secret.
        placeholders = {name: values[marks.mark_for(name)] for name in run.placeholders}
        return replace(
            _with_marks_filled(run, values), expect=run.expect, placeholders=placeholders
        )

    def fill_expect(self, run: Run, old: Trace, redactor: Redactor) -> Run:
        """Return the run with the marks in its `expect` filled in.

        If the old side's result differs from the expected one only by having secrets where that has
        marks, the old side's result becomes the expected one.
        """
        expected = run.expect.result or ""
        if marks.START in expected and redactor.matches_marked(expected, old.result or ""):
            run = replace(run, expect=replace(run.expect, result=old.result))
        values = self._values_for(run)
        return replace(run, expect=_with_marks_filled(run, values).expect) if values else run

    def identity_for(self, run: Run) -> RunIdentity:
        """Return the run's name together with a new redactor that knows the run's secrets."""
        redactor = self._known.copy().supply(marks.key_by_mark(run.placeholders))
        return RunIdentity(run.name, redactor.learn(run, named_arguments(run.args)))

    def _values_for(self, run: Run) -> dict[str, str]:
        """Return the value of each mark: the environment's, or else the run's placeholder."""
        return marks.key_by_mark(run.placeholders) | self._supplied

    def conceal(self, selection: Selection, value: T) -> T:
        """Return `value` with these runs' secrets taken out, and with their paths made relative.

        This is for anything printed that is not a run's result: findings, warnings or a flow's
        text.
        """
        redactor = self._known.copy().learn([run for _, run in selection], self.contracts)
        roots = dict.fromkeys(root for case, _ in selection for root in path_roots(case))
        return redactor.redact_for_report(value, tuple(sorted(roots, reverse=True)))


def path_roots(case: Case) -> paths.Roots:
    """Return the folders whose absolute paths are made relative in a report on this case."""
    return paths.roots_to_replace(case.project.file, os.path.dirname(case.path), os.getcwd())


def _with_marks_filled(run: Run, values: Mapping[str, str]) -> Run:
    """Return the run with `values` in place of its marks, except in its name.

    A plan that holds a mark is parsed again. The same run is returned if nothing changes.
    """

    def fill(item: Any, _: str) -> Any:
        """Return a string with its marks filled, and any other item as it is."""
        if not isinstance(item, str) or marks.START not in item:
            return item
        text = marks.fill(item, values)
        # A `match` is a regular expression, so it holds the mark in escaped form.
        for mark, value in values.items():
            text = text.replace(re.escape(mark), re.escape(value))
        return text

    new: Run = rewrite(run, fill) if values else run
    if new is run:
        return run
    pause = None
    if run.pause and new.pause:
        pause = replace(new.pause, plan=_filled_plan(run.pause.plan, values))
    plans = tuple(
        replace(entry, plan=_filled_plan(marked.plan, values) or entry.plan)
        for marked, entry in zip(run.plans, new.plans, strict=True)
    )
    return replace(
        new, name=run.name, plan=_filled_plan(run.plan, values), pause=pause, plans=plans
    )


def _filled_plan(plan: Plan | None, values: Mapping[str, str]) -> Plan | None:
    """Return the plan parsed again with its marks filled, each value escaped for XML or JSON."""
    if plan is None or marks.START not in plan.text:
        return plan
    escaped_values = {
        mark: escape_for_planner(value, plan.planner) for mark, value in values.items()
    }
    return parse_plan(marks.fill(plan.text, escaped_values), plan.planner)
