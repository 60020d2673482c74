"""`plandiff migrate`: writing the modern flow, and proving it."""

from pathlib import Path
from typing import Annotated

import typer

from plandiff.cli import options
from plandiff.cli.console import progress, stdout
from plandiff.cli.starting import open_gate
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
    flows: options.Flows,
    run: Annotated[
        str | None, typer.Option(metavar="NAME", help="Translate this run's plan, with its edits.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite a flow that exists.")] = False,
    environments: options.Sides,
) -> None:
    """Write a case's plan as a flow for the modern SDK."""
    from plandiff.compare.result import Report
    from plandiff.files import write_atomically
    from plandiff.porting import flow_files, migrations
    from plandiff.report import terminal

    quirks = flows.quirks()
    chosen = migrations.choose(case, output, run, flows.target, progress)
    for file in () if force else (each.file for each in chosen):
        if file and file.exists():
            raise UsageError(f"{file} exists already; add --force to overwrite it")

    # No worker is started ahead, since a plain translation needs none.
    with open_gate([], environments, preserve=quirks) as gate:
        sources = []
        for each in chosen:
            flow = flow_files.write_flow(gate, each.case, each.subject)
            sources.append(flow.source)
            for warning in flow.warnings:
                progress(f"warning: {f'{each.case.path}: ' * case.is_dir()}{warning}")
        if output is None:
            # As bytes, since Python source is UTF-8 whatever the terminal's encoding.
            typer.echo(sources[0].encode(), nl=False)
            return
        # Once written, it would pass for a hand-written flow, which any release may be tried with.
        gate.sides.check_ranges([(c.case, flow_files.with_flow(c.subject, None)) for c in chosen])
        written = [(loaded, subject, file) for loaded, subject, file in chosen if file]
        for (*_, file), source in zip(written, sources, strict=True):
            write_atomically(file, source)
            progress(f"wrote {file}")
        trials = [flow_files.trials(*each) for each in written]
        if not all(trials):
            progress(
                "warning: no run has this plan, so the flow is unproven; add one, or use --run"
            )
            raise typer.Exit(UsageError.exit_code)
        report = Report(runs=list(gate.check([trial for own in trials for trial in own])))
    for result in report.runs:
        terminal.log_run(stdout(), result)
    terminal.print_summary(stdout(), report)
    for each_written in written:
        stdout().print("\n" + flow_files.adoption(*each_written), soft_wrap=True)
    raise typer.Exit(report.exit_code())
