"""Choose the plans that `plandiff migrate` writes as flows, and the files that they go to."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from plandiff.cases.case import Case, Run
from plandiff.cases.loading import load_case, load_suite
from plandiff.errors import UsageError
from plandiff.gate.selection import pick_runs, with_target
from plandiff.plans.flows.python_text import NameAllocator
from plandiff.porting.flow_files import unedited_run


class Migration(NamedTuple):
    """A Migration is one flow to write."""

    case: Case
    # This is the run whose plan the flow follows.
    migrated_run: Run
    # This is the file to write, or None if the flow is to be printed.
    file: Path | None


def choose_migrations(
    path: Path,
    output: Path | None,
    run_name: str | None,
    target: str | None,
    say: Callable[[str], None],
) -> list[Migration]:
    """Return the migration for a case file, or a migration for each case in a folder.

    A folder's case that has no plan to migrate is left out, and reported through `say`. Raise
    UsageError if the options do not suit the path, or if there is nothing to migrate.
    """
    if not path.is_dir():
        if output and output.suffix != ".py":
            raise UsageError(f"a flow is a Python module, so {output} must end in .py")
        case = with_target(load_case(path), target)
        if run_name:
            _, run = pick_runs(case, run_name)[0]
        else:
            run = unedited_run(case)
        return [Migration(case, run, output)]

    if run_name or output is None or output.suffix == ".py" or output.is_file():
        raise UsageError("each case of a folder gets a flow: give --output a folder, and no --run")
    migrations = []
    # A flow named json.py would hide the standard module that flows import.
    module_names = NameAllocator(sys.stdlib_module_names)
    for loaded in load_suite([path]).cases:
        case = with_target(loaded, target)
        try:
            run = unedited_run(case)
        except UsageError as error:
            say(f"left out: {error}")
        else:
            file = output / f"{module_names.new(case.path.stem)}.py"
            migrations.append(Migration(case, run, file))
    if not migrations:
        raise UsageError(f"no case in {path} has a plan to migrate")
    return migrations
