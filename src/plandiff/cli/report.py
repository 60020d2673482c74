"""This module defines `plandiff report`, which merges saved reports and writes any format."""

from pathlib import Path
from typing import Annotated

import typer

from plandiff.cli import options
from plandiff.cli.console import stdout
from plandiff.cli.outputs import Outputs


def report(
    *,
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Reports that --json wrote.")
    ],
    min_coverage: options.MinCoverage = None,
    outputs: Outputs,
) -> None:
    """Merge saved reports, and write them in any format.

    \f
    This also prints the merged runs and their summary, and exits with the merged report's code.
    """
    from plandiff.report import merging, terminal
    from plandiff.report.formats import json_report

    outputs.refuse_to_overwrite(files)
    merged = merging.merge([(file, json_report.read(file)) for file in files], min_coverage)
    for run in merged.runs:
        terminal.print_run(stdout(), run)
    terminal.print_summary(stdout(), merged)
    outputs.write(merged)
    raise typer.Exit(merged.exit_code())
