"""`plandiff explain`: one case, step by step."""

from typing import Annotated

import typer

from plandiff.cli import options
from plandiff.cli.console import stdout
from plandiff.cli.starting import open_gate


def explain(
    *,
    case: options.CaseFile,
    run: options.RunName = None,
    code: Annotated[bool, typer.Option("--code", help="Also show the flow that ran.")] = False,
    flows: options.Flows,
    strict: options.Strict = False,
    unseen: options.Unseen = None,
    repeat: options.Repeat = 1,
    environments: options.Sides,
) -> None:
    """Show each step side by side, with causes and remedies."""
    quirks = flows.quirks()
    with open_gate([case], environments, strict=strict, repeat=repeat, preserve=quirks) as gate:
        from plandiff.cases.loading import load_case
        from plandiff.checks.review import run_findings
        from plandiff.compare.result import Report
        from plandiff.gate.selection import aim, pick_runs
        from plandiff.report.explanation import print_explanation
        from plandiff.report.findings import note
        from plandiff.report.listing import print_flow

        selection = pick_runs(aim(load_case(case), flows.target).with_unseen(unseen), run)
        report = Report(runs=list(gate.check(selection)))
        for picked, result in zip(selection, report.runs, strict=True):
            found = run_findings(*picked, result, gate.tasks.describe)
            notes = [note(finding) for finding in gate.secrets.conceal(selection, found)]
            print_explanation(stdout(), picked[1], result, notes)
            if code:
                flow = gate.tasks.work_for(*picked, "modern")
                is_ours = flow["kind"] == "translation"
                print_flow(stdout(), gate.secrets.conceal(selection, flow) if is_ours else flow)
    raise typer.Exit(report.exit_code())
