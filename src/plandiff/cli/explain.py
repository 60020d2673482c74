"""This module defines `plandiff explain`, which runs one case and shows it step by step."""

from typing import Annotated

import typer

from plandiff.cli import options
from plandiff.cli.console import stdout
from plandiff.cli.startup import open_gate


def explain(
    *,
    case: options.CaseFile,
    run: options.RunName = None,
    code: Annotated[bool, typer.Option("--code", help="Also show the flow that ran.")] = False,
    flows: options.FlowOptions,
    strict: options.Strict = False,
    unseen: options.Unseen = None,
    repeat: options.Repeat = 1,
    environments: options.SideOptions,
) -> None:
    """Show each step side by side, with causes and remedies."""
    quirks = flows.quirks()
    with open_gate([case], environments, strict=strict, repeat=repeat, preserve=quirks) as gate:
        from plandiff.cases.loading import load_case
        from plandiff.checks.review import findings_for_run
        from plandiff.compare.result import Report
        from plandiff.gate.selection import pick_runs, with_target
        from plandiff.report.explanation import print_explanation
        from plandiff.report.findings import format_note
        from plandiff.report.flow_source import print_flow

        selection = pick_runs(with_target(load_case(case), flows.target).with_unseen(unseen), run)
        report = Report(runs=list(gate.check(selection)))
        for (loaded_case, case_run), result in zip(selection, report.runs, strict=True):
            findings = findings_for_run(loaded_case, case_run, result, gate.tasks.describe)
            notes = [format_note(finding) for finding in gate.secrets.conceal(selection, findings)]
            print_explanation(stdout(), case_run, result, notes)
            if code:
                work = gate.tasks.work_for(loaded_case, case_run, "modern")
                if work["kind"] == "translation":
                    work = gate.secrets.conceal(selection, work)
                print_flow(stdout(), work)
    raise typer.Exit(report.exit_code())
