"""The command line. Commands import what they need when they run, so that --help is quick."""

import signal
import sys
from typing import Annotated

import typer

from plandiff import __version__
from plandiff.cli import accept, check, envs, explain, migrate, run
from plandiff.cli.console import complain
from plandiff.errors import PlandiffError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (run.run, explain.explain, accept.accept, migrate.migrate, check.check):
    app.command()(command)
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


def main() -> None:
    # As an exception, so that the workers are stopped and drafts removed on the way out.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="plandiff")
    except PlandiffError as error:
        complain(str(error))
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception:
        # Python's own exit code would be 1, which here means that the sides were compared.
        sys.excepthook(*sys.exc_info())
        complain("this is a bug in plandiff; please report it with the traceback above")
        sys.exit(PlandiffError.exit_code)
