"""`plandiff migrate`: writing the modern flow, and proving it."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from plandiff.cli import options
from plandiff.errors import UsageError


def migrate(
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
    target: options.Target = None,
    preserve: options.Preserve = False,
    preserve_only: options.PreserveOnly = None,
    run: Annotated[
        str | None, typer.Option(metavar="NAME", help="Translate this run's plan, with its edits.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite FILE if it exists.")] = False,
    python: options.Python = None,
    old_sdk: options.OldSdk = None,
    modern_sdk: options.ModernSdk = None,
) -> None:
    """Write a case's plan as a flow for the modern SDK."""
    from plandiff.cases.loading import load_case
    from plandiff.cli.console import progress, stdout
    from plandiff.cli.shared import aim, cores, pick_runs, quirks_to_keep
    from plandiff.compare.result import Report
    from plandiff.files import write_atomically
    from plandiff.gate import Gate, Options
    from plandiff.porting import flows
    from plandiff.report import terminal
    from plandiff.runtime.pool import Choices, Pool

    settings = Options(jobs=cores(), preserve=quirks_to_keep(preserve, preserve_only))
    if output and output.suffix != ".py":
        raise UsageError(f"a flow is a Python module, so {output} must end in .py")
    if output and output.exists() and not force:
        raise UsageError(f"{output} exists already; add --force to overwrite it")
    loaded = aim(load_case(case), target)
    subject = pick_runs(loaded, run)[0][1] if run else flows.unedited(loaded)

    choices = Choices(python, {"old": old_sdk, "modern": modern_sdk})
    with Pool(choices, progress) as pool, closing(Gate(pool, settings)) as gate:
        flow = flows.write_flow(gate, loaded, subject, preserving=bool(settings.preserve))
        for warning in flow.warnings:
            progress(f"warning: {warning}")
        if output is None:
            # As bytes, since Python source is UTF-8 whatever the terminal's encoding.
            typer.echo(flow.source.encode(), nl=False)
            return
        write_atomically(output, flow.source)
        progress(f"wrote {output}")
        trials = flows.trials(loaded, subject, output)
        if not trials:
            progress(
                "warning: no run has this plan, so the flow is unproven; add one, or use --run"
            )
            raise typer.Exit(UsageError.exit_code)
        report = Report(runs=list(gate.check(trials)))
    for result in report.runs:
        terminal.log_run(stdout(), result)
    terminal.print_summary(stdout(), report)
    stdout().print("\n" + flows.adoption(loaded, subject, output), soft_wrap=True)
    raise typer.Exit(report.exit_code())
