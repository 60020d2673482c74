"""This module defines `plandiff probe`, which looks for differences that a case's runs miss."""

from typing import Annotated

import typer

from plandiff.cli import options
from plandiff.cli.console import stdout
from plandiff.cli.outputs import Outputs
from plandiff.cli.startup import open_gate
from plandiff.errors import UsageError


def probe(
    *,
    case: options.CaseFile,
    run: options.RunName = None,
    examples: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many inputs to try on each plan.")
    ] = 100,
    seed: Annotated[
        int, typer.Option(metavar="N", help="The same seed draws the same inputs.")
    ] = 0,
    no_faults: Annotated[bool, typer.Option("--no-faults", help="Try inputs only.")] = False,
    no_inputs: Annotated[bool, typer.Option("--no-inputs", help="Try faults only.")] = False,
    save: Annotated[
        bool, typer.Option("--save", help="Add the findings to the case as runs.")
    ] = False,
    flows: options.FlowOptions,
    strict: options.Strict = False,
    json: options.JsonFile = None,
    environments: options.SideOptions,
) -> None:
    """Look for differences with faults and drawn inputs."""
    if no_faults and no_inputs:
        raise UsageError("--no-faults and --no-inputs together leave nothing to try; drop one")
    with open_gate([case], environments, strict=strict, preserve=flows.quirks()) as gate:
        from hypothesis.configuration import set_hypothesis_home_dir

        from plandiff.cases.case import Suite
        from plandiff.cases.loading import load_case
        from plandiff.files import cache_folder
        from plandiff.gate.selection import pick_runs, with_target
        from plandiff.gate.suite import input_files
        from plandiff.probing import findings, matrix
        from plandiff.probing.search import Prober
        from plandiff.report import terminal, wording

        # Hypothesis would otherwise make a folder of its own among the user's files.
        set_hypothesis_home_dir(cache_folder() / "hypothesis")
        loaded_case = with_target(load_case(case), flows.target)
        outputs = Outputs(json=json)
        outputs.refuse_to_overwrite(input_files(Suite((loaded_case,))))
        runs = [case_run for _, case_run in pick_runs(loaded_case, run)]
        input_count = 0 if no_inputs else examples
        survey = Prober(gate, loaded_case).probe(
            runs, faults=not no_faults, examples=input_count, seed=seed
        )

    report = findings.report_of(survey)
    matrix.print_matrix(stdout(), survey.fault_trials)
    for result in report.runs:
        terminal.print_run(stdout(), result, can_explain=False)
    stdout().print(report.notes[0])
    outputs.write(report)
    if save:
        added = wording.format_count(findings.save(loaded_case, survey), "run")
        stdout().print(wording.make_visible(f"Added {added} to {case}."), soft_wrap=True)
    elif any(finding.run is not finding.base_run for finding in survey.findings):
        stdout().print("Add --save to keep them as runs, which you can then explain or accept.")
    raise typer.Exit(report.exit_code())
