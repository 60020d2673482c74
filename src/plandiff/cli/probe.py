"""`plandiff probe`: looking for the differences that a case's runs miss."""

from contextlib import closing
from typing import Annotated

import typer

from plandiff.cli import options
from plandiff.errors import UsageError


def probe(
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
    target: options.Target = None,
    preserve: options.Preserve = False,
    preserve_only: options.PreserveOnly = None,
    strict: options.Strict = False,
    json: options.JsonFile = None,
    python: options.Python = None,
    old_sdk: options.OldSdk = None,
    modern_sdk: options.ModernSdk = None,
) -> None:
    """Look for differences with faults and drawn inputs."""
    from plandiff.cli.shared import aim, cores, pick_runs, quirks_to_keep, warm_pool

    if no_faults and no_inputs:
        raise UsageError("--no-faults and --no-inputs together leave nothing to try")
    quirks = quirks_to_keep(preserve, preserve_only)
    with warm_pool([case], python, old_sdk, modern_sdk) as pool:
        from hypothesis.configuration import set_hypothesis_home_dir

        from plandiff.cases.case import Suite
        from plandiff.cases.loading import load_case
        from plandiff.cli.console import stdout
        from plandiff.cli.outputs import Outputs, inputs_of
        from plandiff.files import cache_folder
        from plandiff.gate import Gate, Options
        from plandiff.probing import findings, matrix
        from plandiff.probing.search import Prober
        from plandiff.report import terminal, wording

        # It would otherwise make a folder of its own among the user's files.
        set_hypothesis_home_dir(cache_folder() / "hypothesis")
        loaded, outputs = aim(load_case(case), target), Outputs(json=json)
        outputs.spare(inputs_of(Suite((loaded,))))
        runs = [picked for _, picked in pick_runs(loaded, run)]
        with closing(Gate(pool, Options(strict=strict, jobs=cores(), preserve=quirks))) as gate:
            survey = Prober(gate, loaded).probe(
                runs, faults=not no_faults, examples=0 if no_inputs else examples, seed=seed
            )

    report = findings.report_of(survey)
    matrix.print_matrix(stdout(), survey.faults)
    for result in report.runs:
        terminal.print_finding(stdout(), result)
    stdout().print(report.notes[0])
    outputs.write(report)
    if save:
        added = wording.count(findings.save(loaded, survey), "run")
        stdout().print(wording.visible(f"Added {added} to {case}."), soft_wrap=True)
    elif any(finding.run is not finding.base for finding in survey.findings):
        stdout().print("Add --save to keep them as runs, which you can then explain or accept.")
    raise typer.Exit(report.exit_code())
