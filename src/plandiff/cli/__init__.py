"""This package is the command line, with one module for each command.

Commands import what they need when they run, so that --help is quick. A command's docstring is its
--help, up to any form feed (`\\f`). What follows the form feed is for readers of the code.
"""

import gc
import signal
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from plandiff import __version__
from plandiff.cli import (
    accept,
    bisect,
    capture,
    check,
    envs,
    explain,
    init,
    migrate,
    port,
    probe,
    report,
    run,
    schema,
)
from plandiff.cli.console import discard_output, guard_standard_streams, print_error
from plandiff.cli.options import expand_option_groups
from plandiff.errors import PlandiffError

# This is the exit code that a shell shows for a command that SIGPIPE ended.
_CLOSED_PIPE_EXIT_CODE = 141

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command(context_settings=capture.CONTEXT_SETTINGS)(capture.capture)
for command in (
    port.port,
    run.run,
    explain.explain,
    accept.accept,
    migrate.migrate,
    check.check,
    probe.probe,
    bisect.bisect,
    init.init,
    report.report,
    schema.schema,
):
    app.command()(expand_option_groups(command))
app.add_typer(envs.app, name="envs")


def _print_version(is_requested: bool) -> None:
    """Print plandiff's version and exit, if --version was given."""
    if is_requested:
        typer.echo(f"plandiff {__version__}")
        raise typer.Exit


@app.callback()
def plandiff(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Run a Semantic Kernel plan on the old SDK and the new one, and see what differs.

    Exit codes: 0 passed, 1 diverged or unmet, 2 a mistake in the input, 3 nothing compared.

    \f
    This runs before every command, and removes the temporary folders that killed commands left.
    """
    from plandiff import temporary

    temporary.sweep()


def main() -> None:
    """Run the command that the process was started with, and exit with its code."""
    # These signals are turned into SystemExit, so that the workers are stopped and half-written
    # files are removed on the way out.
    for name in ("SIGTERM", "SIGHUP"):
        # Windows has no SIGHUP, and under nohup it must stay ignored.
        stop_signal = getattr(signal, name, None)
        if stop_signal and signal.getsignal(stop_signal) != signal.SIG_IGN:
            signal.signal(stop_signal, lambda number, _: sys.exit(128 + number))
    # Results are kept to the end, so frequent garbage collections would find little.
    gc.set_threshold(50_000)
    code = run_command(sys.argv[1:])
    # Nothing is left to clean up, and the collections at exit would take a tenth of a second.
    gc.freeze()
    sys.exit(code)


def run_command(arguments: Sequence[str]) -> str | int | None:
    """Run one command line, print any error that ends it, and return its exit code."""
    guard_standard_streams()
    try:
        code = _run_typer_app(arguments)
        # If this flush were left to the interpreter's exit, its failure would print a traceback.
        sys.stdout.flush()
    except BrokenPipeError:
        discard_output()
        return _CLOSED_PIPE_EXIT_CODE
    except PlandiffError as error:
        print_error(str(error))
        return error.exit_code
    except KeyboardInterrupt:
        return 130
    except Exception:
        # Python's own exit code would be 1, which here means that the sides were compared.
        sys.excepthook(*sys.exc_info())
        print_error("this is a bug in plandiff; please report it with the traceback above")
        return PlandiffError.exit_code
    return code


def _run_typer_app(arguments: Sequence[str]) -> str | int | None:
    """Let typer parse and run the command line, and return the code that typer exits with.

    Raise BrokenPipeError if a closed pipe ended the command. Other errors pass to the caller.
    """
    try:
        app(arguments, prog_name="plandiff")
    except SystemExit as exit_request:
        # typer and rich both turn a closed pipe into exit code 1, which here is a verdict.
        if isinstance(exit_request.__context__, BrokenPipeError):
            raise exit_request.__context__ from None
        return exit_request.code
    return 0
