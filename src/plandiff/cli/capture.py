"""`plandiff capture`: cases from the plans that a program runs."""

from pathlib import Path
from typing import Annotated

import typer

from plandiff.cli import options

# Whatever follows the program's name is the program's, even if it looks like an option of ours.
CONTEXT_SETTINGS = {"allow_interspersed_args": False, "ignore_unknown_options": True}


def capture(
    program: Annotated[
        list[str],
        typer.Argument(metavar="-- PROGRAM...", help="app.py ARGS, or -m module ARGS."),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to add cases to.")
    ],
    redact: Annotated[
        list[str] | None,
        typer.Option(metavar="REGEX", help="Also leave out what this matches. Repeatable."),
    ] = None,
    python: options.Python = None,
    old_sdk: options.OldSdk = None,
) -> None:
    """Run your program for real, and write its plans as cases.

    Unlike every other command, this one isolates nothing: the program runs in the old environment
    with your keys, your model and your files. The exit code is the program's.
    """
    from plandiff.authoring.capture import folder
    from plandiff.authoring.capture.observations import read_log
    from plandiff.cli.console import progress
    from plandiff.environments.interpreters import prepare, recipe_for
    from plandiff.redaction.redactor import compile_patterns
    from plandiff.runtime.observing import check_command, check_interpreter, exit_like, run_observed

    patterns = compile_patterns(redact or [])
    check_command(program)
    project = folder.project_of(output)
    recipe = recipe_for(project, "old", python=python, sdk=old_sdk)
    (interpreter,) = prepare([recipe], progress)
    if recipe.settings.interpreter:
        check_interpreter(interpreter)
    code, log = run_observed(interpreter, program)
    for line in folder.save(read_log(log), output, project, patterns, failed=code != 0):
        progress(line)
    exit_like(code)
