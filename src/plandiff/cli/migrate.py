"""This module defines `plandiff migrate`, which writes a plan as a flow and tests that flow."""

from pathlib import Path
from typing import Annotated

import typer

from plandiff.cli import options
from plandiff.cli.console import progress, stdout
from plandiff.cli.startup import open_gate
from plandiff.errors import UsageError


def migrate(
    *,
    case: Annotated[Path, typer.Argument(metavar="PATH", help="A case file, or a folder of them.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="PATH",
            help="Write the flow here, and run the case against it. A folder for a folder.",
        ),
    ] = None,
    flows: options.FlowOptions,
    run: Annotated[
        str | None, typer.Option(metavar="NAME", help="Translate this run's plan, with its edits.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite a flow that exists.")] = False,
    environments: options.SideOptions,
) -> None:
    """Write a case's plan as a flow for the modern SDK.

    \f
    Without --output, the flow is only printed. With it, the flow is written, the runs that have
    this plan are run against the new file, and their verdicts decide the exit code.
    """
    from plandiff.compare.result import Report
    from plandiff.files import write_atomically
    from plandiff.porting import flow_files, migrations
    from plandiff.report import terminal

    quirks = flows.quirks()
    selected = migrations.choose_migrations(case, output, run, flows.target, progress)
    if not force:
        for migration in selected:
            if migration.file and migration.file.exists():
                raise UsageError(f"{migration.file} exists already; add --force to overwrite it")

    # No worker is started ahead, since a plain translation needs none.
    with open_gate([], environments, preserve=quirks) as gate:
        sources = []
        for migration in selected:
            flow = flow_files.generate_flow(gate, migration.case, migration.migrated_run)
            sources.append(flow.source)
            for warning in flow.warnings:
                prefix = f"{migration.case.path}: " if case.is_dir() else ""
                progress(f"warning: {prefix}{warning}")
        if output is None:
            # The flow is printed as bytes, since Python source is UTF-8 whatever the terminal uses.
            typer.echo(sources[0].encode(), nl=False)
            return
        # The SDK releases are checked now. Once the flow is in a file, it would pass for a
        # hand-written flow, which may be tried with any release.
        gate.sides.check_sdk_releases(
            [(m.case, flow_files.with_flow(m.migrated_run, None)) for m in selected]
        )
        written = [(loaded_case, subject, file) for loaded_case, subject, file in selected if file]
        for (_, _, file), source in zip(written, sources, strict=True):
            write_atomically(file, source)
            progress(f"wrote {file}")
        trials_by_flow = [
            flow_files.proving_runs(loaded_case, subject, file)
            for loaded_case, subject, file in written
        ]
        if not all(trials_by_flow):
            progress(
                "warning: no run has this plan, so the flow is unproven; add one, or use --run"
            )
            raise typer.Exit(UsageError.exit_code)
        selection = [trial for flow_trials in trials_by_flow for trial in flow_trials]
        report = Report(runs=list(gate.check(selection)))
    for result in report.runs:
        terminal.log_run(stdout(), result)
    terminal.print_summary(stdout(), report)
    for loaded_case, subject, file in written:
        stdout().print(
            "\n" + flow_files.adoption_advice(loaded_case, subject, file), soft_wrap=True
        )
    raise typer.Exit(report.exit_code())
