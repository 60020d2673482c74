"""`plandiff migrate`: writing the modern flow, and proving it."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from plandiff.cli import options
from plandiff.cli.console import progress, stdout
from plandiff.cli.starting import open_gate
from plandiff.errors import UsageError


def migrate(
    *,
    case: options.CaseFile,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write the flow here, and run the case against it.",
        ),
    ] = None,
    flows: options.Flows,
    run: Annotated[
        str | None, typer.Option(metavar="NAME", help="Translate this run's plan, with its edits.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite FILE if it exists.")] = False,
    environments: options.Environments,
) -> None:
    """Write a case's plan as a flow for the modern SDK."""
    from plandiff.cases.loading import load_case
    from plandiff.compare.result import Report
    from plandiff.files import write_atomically
    from plandiff.gate.selecting import aim, pick_runs
    from plandiff.porting import flow_files
    from plandiff.report import terminal

    quirks = flows.quirks()
    if output and output.suffix != ".py":
        raise UsageError(f"a flow is a Python module, so {output} must end in .py")
    if output and output.exists() and not force:
        raise UsageError(f"{output} exists already; add --force to overwrite it")
    loaded = aim(load_case(case), flows.target)
    subject = pick_runs(loaded, run)[0][1] if run else flow_files.unedited(loaded)

    # No worker is started ahead, since a plain translation needs none.
    with open_gate([], environments, preserve=quirks) as gate:
        flow = flow_files.write_flow(gate, loaded, subject)
        for warning in flow.warnings:
            progress(f"warning: {warning}")
        if output is None:
            # As bytes, since Python source is UTF-8 whatever the terminal's encoding.
            typer.echo(flow.source.encode(), nl=False)
            return
        # Once written, it would pass for a hand-written flow, which any release may be tried with.
        translated = replace(subject, modern=replace(subject.modern, flow=None))
        gate.sides.check_ranges([(loaded, translated)])
        write_atomically(output, flow.source)
        progress(f"wrote {output}")
        trials = flow_files.trials(loaded, subject, output)
        if not trials:
            progress(
                "warning: no run has this plan, so the flow is unproven; add one, or use --run"
            )
            raise typer.Exit(UsageError.exit_code)
        report = Report(runs=list(gate.check(trials)))
    for result in report.runs:
        terminal.log_run(stdout(), result)
    terminal.print_summary(stdout(), report)
    stdout().print("\n" + flow_files.adoption(loaded, subject, output), soft_wrap=True)
    raise typer.Exit(report.exit_code())
