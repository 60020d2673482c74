"""This module defines `plandiff bisect`, which finds the SDK release at which a case fails."""

from contextlib import closing
from typing import Annotated

import typer

from plandiff.cli import options
from plandiff.cli.console import progress, stdout
from plandiff.cli.outputs import Outputs
from plandiff.files import write_atomically


def bisect(
    *,
    case: options.CaseFile,
    good: Annotated[
        str, typer.Option(metavar="VERSION", help="A modern release at which the case passes.")
    ],
    bad: Annotated[
        str, typer.Option(metavar="VERSION", help="A later one at which it fails, or `latest`.")
    ],
    run: options.RunName = None,
    flows: options.FlowOptions,
    strict: options.Strict = False,
    unseen: options.Unseen = None,
    repeat: options.Repeat = 1,
    json: options.JsonFile = None,
    python: options.Python = None,
    old_sdk: options.OldSdk = None,
    old_ref: options.OldRef = None,
) -> None:
    """Find the first release at which a case stops agreeing."""
    from plandiff.cases.case import Suite
    from plandiff.cases.loading import load_case
    from plandiff.gate import bisection
    from plandiff.gate.bisection import Trials
    from plandiff.gate.options import Options, core_count
    from plandiff.gate.selection import pick_runs, with_target
    from plandiff.gate.suite import input_files
    from plandiff.report import boundary
    from plandiff.runtime.pool import EnvironmentOptions

    gate_options = Options(strict, repeat, core_count(), flows.quirks())
    loaded_case = with_target(load_case(case), flows.target).with_unseen(unseen)
    Outputs(json=json).refuse_to_overwrite(input_files(Suite((loaded_case,))))
    selection = pick_runs(loaded_case, run)
    choices = EnvironmentOptions(python, {"old": old_sdk}, old_ref)
    with closing(Trials(choices, gate_options, progress)) as trials:
        releases = trials.releases(loaded_case.project, good, bad)
        result = bisection.bisect(trials, selection, releases)
    boundary.print_boundary(stdout(), result)
    if json:
        write_atomically(json, boundary.as_json(result))
    raise typer.Exit(result.exit_code())
