"""`plandiff explain`: one case, step by step."""

from contextlib import closing
from typing import Annotated

import typer

from plandiff.cli import options


def explain(
    case: options.CaseFile,
    run: options.RunName = None,
    code: Annotated[bool, typer.Option("--code", help="Also show the flow that ran.")] = False,
    target: options.Target = None,
    preserve: options.Preserve = False,
    preserve_only: options.PreserveOnly = None,
    strict: options.Strict = False,
    unseen: options.Unseen = None,
    repeat: options.Repeat = 1,
    python: options.Python = None,
    old_sdk: options.OldSdk = None,
    modern_sdk: options.ModernSdk = None,
) -> None:
    """Show each step side by side, with causes and remedies."""
    from plandiff.cli.shared import aim, cores, pick_runs, quirks_to_keep, warm_pool

    quirks = quirks_to_keep(preserve, preserve_only)
    with warm_pool([case], python, old_sdk, modern_sdk) as pool:
        from plandiff.cases.loading import load_case
        from plandiff.checks.notes import run_findings
        from plandiff.cli.console import stdout
        from plandiff.compare.result import Report
        from plandiff.gate import Gate, Options
        from plandiff.report.explanation import print_explanation
        from plandiff.report.findings import note
        from plandiff.report.listing import print_flow

        selection = pick_runs(aim(load_case(case), target).with_unseen(unseen), run)
        settings = Options(strict=strict, repeat=repeat, jobs=cores(), preserve=quirks)
        with closing(Gate(pool, settings)) as gate:
            report = Report(runs=list(gate.check(selection)))
            flows = [gate.program_for(*picked, "modern") for picked in selection]
            findings = [
                run_findings(*picked, result, gate.describe)
                for picked, result in zip(selection, report.runs, strict=True)
            ]
            findings = gate.conceal(selection, findings)
            flows = [gate.conceal(selection, f) if f["kind"] == "translation" else f for f in flows]
    for (_, picked), result, flow, found in zip(
        selection, report.runs, flows, findings, strict=True
    ):
        print_explanation(stdout(), picked, result, [note(finding) for finding in found])
        if code:
            print_flow(stdout(), flow)
    raise typer.Exit(report.exit_code())
