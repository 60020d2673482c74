"""`plandiff accept`: recording differences as intended."""

from contextlib import closing
from typing import Annotated

import typer

from plandiff.cli import options
from plandiff.errors import UsageError


def accept(
    case: options.CaseFile,
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Why the differences are intended.")
    ] = None,
    run: options.RunName = None,
    prune: Annotated[
        bool, typer.Option("--prune", help="Drop what no longer matches a difference.")
    ] = False,
    target: options.Target = None,
    preserve: options.Preserve = False,
    preserve_only: options.PreserveOnly = None,
    python: options.Python = None,
    old_sdk: options.OldSdk = None,
    modern_sdk: options.ModernSdk = None,
) -> None:
    """Record a case's present differences as intended."""
    from plandiff.cli.shared import aim, cores, pick_runs, quirks_to_keep, warm_pool

    quirks = quirks_to_keep(preserve, preserve_only)
    if not (prune if reason is None else reason.strip()):
        raise UsageError('say why the differences are intended, with --reason "..."')
    with warm_pool([case], python, old_sdk, modern_sdk) as pool:
        from plandiff.cases import acceptances
        from plandiff.cases.loading import load_case
        from plandiff.cli.console import stdout
        from plandiff.compare import accepting
        from plandiff.gate import Gate, Options
        from plandiff.report.wording import visible

        loaded = aim(load_case(case), target)
        # Twice, since a difference that does not stay the same is not worth recording.
        with closing(Gate(pool, Options(repeat=2, jobs=cores(), preserve=quirks))) as gate:
            results = list(gate.check(pick_runs(loaded, run)))
    with acceptances.editing(case) as book:
        outcomes = accepting.update(
            book.renamed_for(loaded), results, reason=reason, prune=prune, whole_case=run is None
        )
    for outcome in outcomes:
        stdout().print(visible(outcome.message), soft_wrap=True)
    if any(outcome.changed for outcome in outcomes):
        stdout().print(visible(f"Review and commit {acceptances.path_for(case)}"), soft_wrap=True)
    raise typer.Exit(max((outcome.exit_code for outcome in outcomes), default=0))
