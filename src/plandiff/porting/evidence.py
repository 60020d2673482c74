"""Collect the plans that a project's cases hold, and learn which functions those plans ran with."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from plandiff.cases.case import Case
from plandiff.cases.document import read_documents
from plandiff.cases.loading import find_candidates, holds_case, load_case
from plandiff.cases.paths import display_path
from plandiff.checks.locations import is_sdk_function
from plandiff.errors import UsageError
from plandiff.gate.main import Gate
from plandiff.gate.options import Options
from plandiff.porting.app import CapturedPlan
from plandiff.runtime.pool import EnvironmentOptions, Pool
from plandiff.worker.wire import GROUPED_ARGUMENTS, Contract

_PLAN_KEY = re.compile(rb"\bplan(s|_file)?\W?:")


def find_cases(root: Path) -> list[Path]:
    """Return the case files below `root`. In its `cases` folder, a broken file counts too."""
    files = (candidate.path for candidate in find_candidates([root]))
    return [
        file
        for file in files
        if (file.is_relative_to(root / "cases") and _is_broken(file)) or holds_case(file)
    ]


def _is_broken(file: Path) -> bool:
    """Check whether a YAML file cannot be read."""
    try:
        read_documents(file)
    except UsageError:
        return True
    return False


def _cases_with_plans(root: Path, notes: list[str]) -> Iterator[Case]:
    """Yield each case below `root` that mentions a plan, and note each that does not load.

    The files are loaded one by one, since a project has other YAML too, which need not parse.
    """
    for candidate in find_candidates([root]):
        file = candidate.path
        if file.is_file() and _PLAN_KEY.search(file.read_bytes()):
            try:
                yield load_case(display_path(file))
            except UsageError:
                notes.append(
                    f"{display_path(file)} does not load as a case, so its plans do not count"
                )


def find_captured_plans(root: Path, notes: list[str]) -> Iterator[CapturedPlan]:
    """Yield each plan of the project's cases. A file that does not load is named in `notes`."""
    for case in _cases_with_plans(root, notes):
        for run in case.runs:
            for entry in run.plans:
                unescaped_goal = re.sub(r"\\(.)", r"\1", entry.match)
                yield CapturedPlan(entry.match, unescaped_goal, entry.plan, case, run)
            if run.plan and not run.edited:
                yield CapturedPlan(rf"\A{re.escape(run.goal)}\Z", run.goal, run.plan, case, run)


def collect_old_contracts(
    plans: Iterable[CapturedPlan], choices: EnvironmentOptions, say: Callable[[str], None]
) -> dict[tuple[Path, str], list[Contract]]:
    """Run the old side of each captured plan, and return the functions found there by `run_key`."""
    runs = {plan.run_key: (plan.case, plan.run) for plan in plans}
    if not runs:
        return {}
    with Pool(choices, say) as pool, closing(Gate(pool, Options())) as gate:
        return {key: gate.tasks.old_contracts(case, run) for key, (case, run) in runs.items()}


def predict_ported_contract(old: Contract) -> Contract:
    """Return the contract that an old function will have once ported, as far as a flow needs it."""
    parameters = [
        p for p in old.parameters if not (old.is_operation and p.name in GROUPED_ARGUMENTS)
    ]
    if old.text_name and is_sdk_function(old):
        # Some of the SDK's built-in functions have kept their name for the text parameter, so the
        # flow passes the text under both that name and `input`.
        parameters = [
            replace(p, name=old.text_name) if p.name == "input" else p for p in parameters
        ]
    return replace(old, parameters=parameters, takes_context=False, text_name="")
