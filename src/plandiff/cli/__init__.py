"""The command line. Commands import what they need when they run, so that --help is quick."""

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
from plandiff.cli.console import complain, discard_output, open_streams
from plandiff.cli.options import spread
from plandiff.errors import PlandiffError

# What a shell shows for a command that SIGPIPE ended.
_CLOSED_PIPE = 141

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
    app.command()(spread(command))
app.add_typer(envs.app, name="envs")


def _print_version(asked: bool) -> None:
    if asked:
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
    """
    from plandiff import temporary

    temporary.sweep()


def main() -> None:
    """Run the command that the process was started with, and exit with its code."""
    # As an exception, so that the workers are stopped and drafts removed on the way out.
    for name in ("SIGTERM", "SIGHUP"):
        # nohup ignores the second, and Windows lacks it.
        if (ending := getattr(signal, name, None)) and signal.getsignal(ending) != signal.SIG_IGN:
            signal.signal(ending, lambda number, _: sys.exit(128 + number))
    # Results are kept to the end, so frequent collections would find little.
    gc.set_threshold(50_000)
    code = run_command(sys.argv[1:])
    # Nothing is left to clean up, and the collections at exit would take a tenth of a second.
    gc.freeze()
    sys.exit(code)


def run_command(arguments: Sequence[str]) -> str | int | None:
    """Run one command line, print any error that ends it, and return its exit code."""
    open_streams()
    try:
        code = _dispatch(arguments)
        # Left to the interpreter's exit, a failure here would print a traceback.
        sys.stdout.flush()
    except BrokenPipeError:
        discard_output()
        return _CLOSED_PIPE
    except PlandiffError as error:
        complain(str(error))
        return error.exit_code
    except KeyboardInterrupt:
        return 130
    except Exception:
        # Python's own exit code would be 1, which here means that the sides were compared.
        sys.excepthook(*sys.exc_info())
        complain("this is a bug in plandiff; please report it with the traceback above")
        return PlandiffError.exit_code
    return code


def _dispatch(arguments: Sequence[str]) -> str | int | None:
    try:
        app(arguments, prog_name="plandiff")
    except SystemExit as leaving:
        # typer and rich both turn a closed pipe into exit code 1, which here is a verdict.
        if isinstance(leaving.__context__, BrokenPipeError):
            raise leaving.__context__ from None
        return leaving.code
    return 0
