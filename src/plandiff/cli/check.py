"""`plandiff check`: reading plans and plugins without running a step."""

from contextlib import closing

import typer

from plandiff.cli import options
from plandiff.errors import UsageError


def check(
    paths: options.Paths,
    json: options.JsonFile = None,
    python: options.Python = None,
    old_sdk: options.OldSdk = None,
    modern_sdk: options.ModernSdk = None,
) -> None:
    """Find faults in plans and plugins, without running a step."""
    from plandiff.cli.shared import warm_pool

    with warm_pool(paths, python, old_sdk, modern_sdk) as pool:
        from plandiff.cases.loading import load_suite
        from plandiff.checks.review import review
        from plandiff.cli.console import stdout
        from plandiff.cli.outputs import Outputs, inputs_of
        from plandiff.files import write_atomically
        from plandiff.gate import Gate, Options
        from plandiff.report.findings import print_review, render_json

        suite = load_suite(paths)
        Outputs(json=json).spare(inputs_of(suite))
        if not suite.cases:
            raise UsageError(
                "no case was found; a case is a YAML file with `plan`, `flow` or `runs`"
            )
        with closing(Gate(pool, Options())) as gate:
            selection = [(case, run) for case in suite.cases for run in case.runs]
            result = gate.conceal(selection, review(suite.cases, gate.describe))
    print_review(stdout(), result)
    if json:
        write_atomically(json, render_json(result))
    raise typer.Exit(result.exit_code())
