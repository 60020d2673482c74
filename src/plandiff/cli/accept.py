"""This module defines `plandiff accept`, which records a case's differences as intended."""

from typing import Annotated

import typer

from plandiff.cli import options
from plandiff.cli.console import stdout
from plandiff.cli.startup import open_gate
from plandiff.errors import UsageError


def accept(
    *,
    case: options.CaseFile,
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Why the differences are intended.")
    ] = None,
    run: options.RunName = None,
    causes: Annotated[
        list[str] | None,
        typer.Option(
            "--cause", metavar="NAME", help="Only the differences with this cause. May be repeated."
        ),
    ] = None,
    prune: Annotated[
        bool, typer.Option("--prune", help="Drop what no longer matches a difference.")
    ] = False,
    flows: options.FlowOptions,
    environments: options.SideOptions,
) -> None:
    """Record a case's present differences as intended.

    \f
    This runs the case, and then updates the file of acceptances that lies beside the case.
    """
    has_reason = bool(reason and reason.strip())
    is_only_pruning = prune and reason is None
    if not (has_reason or is_only_pruning):
        raise UsageError('say why the differences are intended, with --reason "..."')
    # Each side runs twice, since a difference that does not stay the same is not worth recording.
    with open_gate([case], environments, repeat=2, preserve=flows.quirks()) as gate:
        from plandiff.cases import acceptances
        from plandiff.cases.loading import load_case
        from plandiff.compare.acceptance import update_acceptances
        from plandiff.compare.causes import require_known_causes
        from plandiff.gate.selection import pick_runs, with_target
        from plandiff.report.terminal import print_differences
        from plandiff.report.wording import make_visible

        require_known_causes(causes or ())
        loaded_case = with_target(load_case(case), flows.target)
        results = list(gate.check(pick_runs(loaded_case, run)))
    with acceptances.editing(case) as accepted:
        outcomes = update_acceptances(
            accepted.upgrade_keys(loaded_case),
            results,
            reason=reason,
            prune=prune,
            whole_case=run is None,
            causes=causes or (),
        )
        # This comes before the file is saved, so nothing is accepted that was not shown.
        for outcome in outcomes:
            stdout().print(make_visible(outcome.message), soft_wrap=True)
            print_differences(stdout(), outcome.differences)
    if any(outcome.changed for outcome in outcomes):
        stdout().print(
            make_visible(f"Review and commit {acceptances.path_for(case)}"), soft_wrap=True
        )
    raise typer.Exit(max((outcome.exit_code for outcome in outcomes), default=0))
