"""This module defines `plandiff init`, which writes cases from plan files, or a starter case."""

import shlex
from pathlib import Path
from typing import Annotated

import typer


def init(
    plans: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PLAN.xml... | DIR]", help="Plan files, or folders of them."),
    ] = None,
    plugin: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=REF", help="A plugin: file.py:Class, module:Class or a folder."),
    ] = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="Write the cases here.")
    ] = Path("cases"),
) -> None:
    """Turn plan files into cases, or write a starter case. Nothing is overwritten.

    \f
    The exit code is 2 if a plan file got no case, or if its new case has a TODO left in it.
    """
    from plandiff.authoring.init.plan_files import write_cases
    from plandiff.authoring.init.starter import write_starter
    from plandiff.cli.console import progress
    from plandiff.errors import UsageError

    if plugin and not plans:
        raise UsageError("--plugin is for the plugins of a plan: name the plan files too")
    outcomes = write_cases(plans, plugin or [], output) if plans else write_starter(output)
    for outcome in outcomes:
        progress("\n    ".join([outcome.headline, *outcome.todos, *outcome.notes]))
    if unfinished_count := sum(bool(outcome.todos) for outcome in outcomes):
        progress(f"\nUnfinished: {unfinished_count} of {len(outcomes)}.")
        raise typer.Exit(UsageError.exit_code)
    progress(f"\nNext: plandiff run {shlex.quote(str(output))}")
