"""`plandiff report`: merging saved reports, and rendering them in any format."""

from pathlib import Path
from typing import Annotated

import typer

from plandiff.cli import options


def report(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Reports that --json wrote.")
    ],
    json: options.JsonFile = None,
    junit: options.JunitFile = None,
    markdown: options.MarkdownFile = None,
    html: options.HtmlFile = None,
    annotations: options.Annotations = None,
) -> None:
    """Merge saved reports, and write them in any format."""
    from plandiff.cli.console import stdout
    from plandiff.cli.outputs import Outputs
    from plandiff.report import json_report, merging, terminal

    outputs = Outputs(json=json, junit=junit, markdown=markdown, html=html, annotate=annotations)
    outputs.spare(files)
    merged = merging.merge([(file, json_report.read(file)) for file in files])
    for run in merged.runs:
        terminal.print_run(stdout(), run)
    terminal.print_summary(stdout(), merged)
    outputs.write(merged)
    raise typer.Exit(merged.exit_code())
