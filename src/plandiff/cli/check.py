"""This module defines `plandiff check`, which reviews plans and plugins without running a step."""

import typer

from plandiff.cli import options
from plandiff.cli.console import stdout
from plandiff.cli.outputs import Outputs
from plandiff.cli.startup import open_gate


def check(
    *,
    paths: options.Paths,
    json: options.JsonFile = None,
    environments: options.SideOptions,
) -> None:
    """Find faults in plans and plugins, without running a step."""
    with open_gate(paths, environments) as gate:
        from plandiff.cases.loading import load_suite
        from plandiff.checks.review import review
        from plandiff.files import write_atomically
        from plandiff.gate.selection import select
        from plandiff.gate.suite import input_files
        from plandiff.report.findings import print_review, render_json

        suite = load_suite(paths)
        Outputs(json=json).refuse_to_overwrite(input_files(suite))
        result = gate.secrets.conceal(select(suite), review(suite.cases, gate.tasks.describe))
    print_review(stdout(), result)
    if json:
        write_atomically(json, render_json(result))
    raise typer.Exit(result.exit_code())
