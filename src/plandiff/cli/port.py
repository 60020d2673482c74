"""`plandiff port`: the app, rewritten for the modern SDK."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from plandiff.cli import options
from plandiff.cli.console import progress, stdout
from plandiff.cli.outputs import Outputs


def port(
    *,
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PATH...]", help="Files or folders. [default: the whole project]"),
    ] = None,
    write: Annotated[
        bool, typer.Option("--write", help="Apply it, and make HEAD the old side's code.")
    ] = False,
    planner: Annotated[
        Literal["flow", "function-calling"] | None,
        typer.Option(help="What takes each planner's place, whatever the evidence."),
    ] = None,
    json: options.JsonFile = None,
    python: options.Python = None,
    old_sdk: options.OldSdk = None,
) -> None:
    """Rewrite an app for the modern SDK, and list what is left.

    Exit codes: 0 nothing is left to do by hand, 1 something is, 2 a mistake in the input.
    """
    from plandiff.files import write_atomically
    from plandiff.porting import baseline, changes, showing
    from plandiff.porting.port import Wanted, prepare_port, project_for

    outputs, wanted = Outputs(json=json), Wanted(paths or [], planner, python, old_sdk)
    project = project_for(wanted)
    made = prepare_port(wanted, project, progress)
    outputs.spare(change.file for change in made.changes)
    baseline.add_to(made, project, insists=write)
    if write:
        changes.write(made.changes)
    data = showing.as_data(made, is_written=write)
    showing.print_port(stdout(), data)
    if json:
        write_atomically(json, showing.as_json(data))
    raise typer.Exit(int(bool(made.left)))
