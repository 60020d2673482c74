"""This package is the command line, with one module for each command.

Commands import what they need when they run, so that --help is quick. A command's docstring is its
--help, up to any form feed (`\\f`). What follows the form feed is for readers of the code.
"""

import gc
import signal
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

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

# These are the headings under which --help lists the commands.
_WHOLE_APP = "Move an app to the modern SDK"
_RESULTS = "Read a result"
_SEARCH = "Search further"
_SINGLE_PLANS = "Work with single plans"
_SETUP = "Set up"


class _CommandsUnderHeadings(TyperGroup):
    """This command group lists its commands in --help under the heading that each was given.

    A command's heading is its `rich_help_panel`. typer itself uses that only in help that rich
    draws, and importing rich would make --help slow.
    """

    # The parameters' classes come from click in some releases of typer, and are private in others.
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Write each heading and its commands, in the order in which the commands were added."""
        name_width = max(map(len, self.commands))
        # click allows the same six columns for the indentation and the gaps.
        summary_width = formatter.width - 6 - name_width
        rows_by_heading: dict[str, list[tuple[str, str]]] = {}
        for name, command in self.commands.items():
            heading = getattr(command, "rich_help_panel", None) or "Commands"
            # The names are padded so that the summaries line up across all the headings.
            row = name.ljust(name_width), command.get_short_help_str(summary_width)
            rows_by_heading.setdefault(heading, []).append(row)
        for heading, rows in rows_by_heading.items():
            with formatter.section(heading):
                formatter.write_dl(rows)


app = typer.Typer(
    cls=_CommandsUnderHeadings,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command(rich_help_panel=_WHOLE_APP, context_settings=capture.CONTEXT_SETTINGS)(capture.capture)
for heading, command in (
    (_WHOLE_APP, port.port),
    (_WHOLE_APP, run.run),
    (_RESULTS, explain.explain),
    (_RESULTS, accept.accept),
    (_RESULTS, report.report),
    (_SEARCH, probe.probe),
    (_SEARCH, bisect.bisect),
    (_SINGLE_PLANS, init.init),
    (_SINGLE_PLANS, check.check),
    (_SINGLE_PLANS, migrate.migrate),
    (_SETUP, schema.schema),
):
    app.command(rich_help_panel=heading)(expand_option_groups(command))
app.add_typer(envs.app, name="envs", rich_help_panel=_SETUP)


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
    """Move a Semantic Kernel app to the modern SDK: capture what it does, port its code, and run
    both versions to see what differs.

    \b
      plandiff capture --program -- app.py
      plandiff port --write
      plandiff run cases

    Exit codes: 0 passed, 1 diverged or unmet, 2 a mistake in the input, 3 nothing compared.

    \f
    This runs before every command, and removes the temporary folders that killed commands left.
    """
    from plandiff import temporary

    temporary.remove_abandoned()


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
