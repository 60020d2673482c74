"""This module defines `plandiff port`, which rewrites an app for the modern SDK."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from plandiff.cli import options
from plandiff.cli.console import progress, stdout
from plandiff.cli.outputs import Outputs
from plandiff.worker.ownership import SUCCESSORS


def port(
    *,
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PATH...]", help="Files or folders. [default: the whole project]"),
    ] = None,
    to: Annotated[
        str | None,
        typer.Option(
            metavar="DESTINATION",
            help=f"A later release of the SDK, latest, or {', or '.join(SUCCESSORS)}.",
        ),
    ] = None,
    write: Annotated[
        bool,
        typer.Option("--write", help="Apply it, make HEAD the old side's code, and run the cases."),
    ] = False,
    no_run: Annotated[
        bool, typer.Option("--no-run", help="With --write, do not run the cases afterwards.")
    ] = False,
    planner: Annotated[
        Literal["flow", "function-calling"] | None,
        typer.Option(help="What takes each planner's place, whatever the evidence."),
    ] = None,
    json: options.JsonFile = None,
    python: options.Python = None,
    old_sdk: options.OldSdk = None,
) -> None:
    """Rewrite an app for the modern SDK or its successor, and list what is left.

    Exit codes: 0 nothing is left to do by hand, 1 something is, 2 a mistake in the input.

    \f
    Without --write, the changes are only shown, and the app's files stay as they are.
    """
    from plandiff.files import write_atomically
    from plandiff.porting import baseline, changes, locks, showing, trial
    from plandiff.porting.port import PortOptions, prepare_port, project_for

    outputs = Outputs(json=json)
    request = PortOptions(paths or [], planner, python, old_sdk, to)
    project = project_for(request)
    prepared = prepare_port(request, project, progress)
    outputs.refuse_to_overwrite(change.file for change in prepared.changes)
    baseline.add_old_side_settings(prepared, project, insists=write)
    if write:
        changes.write(prepared.changes)
        locks.renew(prepared, progress)
    if write and not no_run:
        assert project.file is not None
        trial.run_cases(prepared, project.file.parent, request.environments, progress)
    summary = showing.as_data(prepared, is_written=write)
    showing.print_port(stdout(), summary)
    if json:
        write_atomically(json, showing.as_json(summary))
    raise typer.Exit(1 if prepared.leftovers else 0)
