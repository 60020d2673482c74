"""Which plans `migrate` is to write, and where."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from plandiff.cases.case import Case, Run
from plandiff.cases.loading import load_case, load_suite
from plandiff.errors import UsageError
from plandiff.gate.selection import aim, pick_runs
from plandiff.plans.flows.python_text import Names
from plandiff.porting.flow_files import unedited


class Migration(NamedTuple):
    case: Case
    subject: Run
    file: Path | None


def choose(
    path: Path, output: Path | None, run: str | None, target: str | None, say: Callable[[str], None]
) -> list[Migration]:
    if not path.is_dir():
        if output and output.suffix != ".py":
            raise UsageError(f"a flow is a Python module, so {output} must end in .py")
        case = aim(load_case(path), target)
        return [Migration(case, pick_runs(case, run)[0][1] if run else unedited(case), output)]
    if run or output is None or output.suffix == ".py" or output.is_file():
        raise UsageError("each case of a folder gets a flow: give --output a folder, and no --run")
    # A flow named json.py would hide the module that flows import.
    chosen, names = [], Names(sys.stdlib_module_names)
    for case in (aim(case, target) for case in load_suite([path]).cases):
        try:
            chosen.append(
                Migration(case, unedited(case), output / f"{names.new(case.path.stem)}.py")
            )
        except UsageError as error:
            say(f"left out: {error}")
    if not chosen:
        raise UsageError(f"no case in {path} has a plan to migrate")
    return chosen
