"""The plans that a project's cases hold."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from plandiff.cases.case import Case
from plandiff.cases.loading import find_candidates, load_case
from plandiff.cases.paths import shown
from plandiff.checks.locations import is_the_sdks
from plandiff.errors import UsageError
from plandiff.gate.main import Gate
from plandiff.gate.options import Options
from plandiff.porting.app import Captured
from plandiff.runtime.pool import Choices, Pool
from plandiff.worker.wire import GROUPED_ARGUMENTS, Contract

_MAY_BE_A_CASE = re.compile(rb"\bplan(s|_file)?\W?:")


def _cases_in(root: Path, notes: list[str]) -> Iterator[Case]:
    """One by one, since a project has other YAML too, which need not even parse."""
    for file in (candidate.path for candidate in find_candidates([root])):
        if file.is_file() and _MAY_BE_A_CASE.search(file.read_bytes()):
            try:
                yield load_case(shown(file))
            except UsageError:
                notes.append(f"{shown(file)} does not load as a case, so its plans do not count")


def captured_in(root: Path, notes: list[str]) -> Iterator[Captured]:
    """Yield each plan of the project's cases. A file that does not load is named in `notes`."""
    for case in _cases_in(root, notes):
        for run in case.runs:
            for entry in run.plans:
                goal = re.sub(r"\\(.)", r"\1", entry.match)
                yield Captured(entry.match, goal, entry.plan, case, run)
            if run.plan and not run.edited:
                yield Captured(rf"\A{re.escape(run.goal)}\Z", run.goal, run.plan, case, run)


def contracts_of(
    plans: Iterable[Captured], choices: Choices, say: Callable[[str], None]
) -> dict[tuple[Path, str], list[Contract]]:
    """Run the old side of each captured plan, and return the functions that it found there."""
    runs = {plan.key: (plan.case, plan.run) for plan in plans}
    if not runs:
        return {}
    with Pool(choices, say) as pool, closing(Gate(pool, Options())) as gate:
        return {key: gate.tasks.old_contracts(case, run) for key, (case, run) in runs.items()}


def as_ported(old: Contract) -> Contract:
    """What the function will be once it is rewritten, as far as a flow depends on that."""
    parameters = [
        p for p in old.parameters if not (old.is_operation and p.name in GROUPED_ARGUMENTS)
    ]
    if old.text_name and is_the_sdks(old):
        # Some of the SDK's own have kept their name for the text, so it is passed under both.
        parameters = [
            replace(p, name=old.text_name) if p.name == "input" else p for p in parameters
        ]
    return replace(old, parameters=parameters, takes_context=False, text_name="")
