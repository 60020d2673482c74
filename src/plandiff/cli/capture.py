"""This module defines `plandiff capture`, which writes cases from a real run of a program."""

from pathlib import Path
from typing import Annotated

import typer

from plandiff.cli import options

# Whatever follows the program's name is passed to the program, even if it looks like an option of
# plandiff's.
CONTEXT_SETTINGS = {"allow_interspersed_args": False, "ignore_unknown_options": True}


def capture(
    command: Annotated[
        list[str],
        typer.Argument(metavar="-- PROGRAM...", help="app.py ARGS, -m module ARGS, or a notebook."),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to add cases to.")
    ] = Path("cases"),
    program: Annotated[
        bool, typer.Option("--program", help="Write a case of the whole program, not of its plans.")
    ] = False,
    redact: Annotated[
        list[str] | None,
        typer.Option(metavar="REGEX", help="Also leave out what this matches. Repeatable."),
    ] = None,
    stub: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PLUGIN-FUNCTION",
            help="Record this function's results, and give runs those in its place. Repeatable.",
        ),
    ] = None,
    check: Annotated[
        bool, typer.Option(help="Replay each new run on the old side, and warn if it differs.")
    ] = True,
    python: options.Python = None,
    old_sdk: options.OldSdk = None,
) -> None:
    """Run your program for real, and write it or its plans as cases.

    Unlike every other command, this one isolates nothing: the program runs in the old environment
    with your keys, your model and your files. The exit code is the program's.
    """
    from plandiff.authoring.capture import main
    from plandiff.cli.console import progress
    from plandiff.redaction.redactor import compile_patterns
    from plandiff.runtime.observing import exit_like

    patterns = compile_patterns(redact or [])
    request = main.CaptureRequest(command, output, program, patterns, python, old_sdk, stub or ())
    result = main.capture(request, progress)
    if check and result.new_runs:
        from plandiff.gate import capture_check
        from plandiff.runtime.pool import EnvironmentOptions

        choices = EnvironmentOptions(python, {"old": old_sdk})
        capture_check.check(result.new_runs, result.started, choices, progress)
    exit_like(result.exit_code)
