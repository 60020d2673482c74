"""This module defines `plandiff run`, the CI gate: it runs cases and fails if the sides differ."""

import os
from functools import partial
from typing import Annotated

import typer

from plandiff.cli import options
from plandiff.cli.console import progress, stdout
from plandiff.cli.outputs import Outputs
from plandiff.cli.startup import warm_pool
from plandiff.errors import NEEDS_ENDPOINT, UsageError


def run(
    *,
    paths: options.Paths,
    keyword: Annotated[
        str,
        typer.Option(
            "-k", metavar="TEXT", help="Only runs with TEXT in their name or case's path."
        ),
    ] = "",
    fail_fast: Annotated[
        bool, typer.Option("--fail-fast", "-x", help="Stop at the first run that fails.")
    ] = False,
    flows: options.FlowOptions,
    strict: options.Strict = False,
    unseen: options.Unseen = None,
    min_coverage: options.MinCoverage = None,
    repeat: options.Repeat = 1,
    jobs: Annotated[
        int | None,
        typer.Option(
            "--jobs", "-j", min=1, max=256, metavar="N", help="Runs at a time. [default: the cores]"
        ),
    ] = None,
    watch: Annotated[
        bool, typer.Option("--watch", help="Run again whenever a file is saved.")
    ] = False,
    shard: Annotated[
        str, typer.Option(metavar="I/N", help="Only the Ith of N even shares of the runs.")
    ] = "1/1",
    outputs: Outputs,
    record: Annotated[
        bool,
        typer.Option(
            "--record",
            help="Ask the real model at --endpoint and the real services, and save their answers.",
        ),
    ] = False,
    samples: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="Under function-calling, let the real model at --endpoint choose the steps, "
            "N times for each run.",
        ),
    ] = None,
    endpoint: Annotated[
        str | None,
        typer.Option(
            envvar="PLANDIFF_ENDPOINT",
            metavar="URL",
            help="An OpenAI-compatible base URL for --record and --samples. "
            "Its key comes from PLANDIFF_API_KEY.",
        ),
    ] = None,
    environments: options.SideOptions,
) -> None:
    """Run cases on both sides, and fail if they differ."""
    quirks = flows.quirks()
    _check_endpoint(endpoint, record=record, sample=bool(samples), watch=watch)
    with warm_pool(paths, environments) as pool:
        from plandiff.cases.case import Suite
        from plandiff.cases.loading import load_suite
        from plandiff.compare.result import Report
        from plandiff.gate.options import Options, core_count
        from plandiff.gate.selection import Shard
        from plandiff.gate.suite import Scope, input_files, run_suite
        from plandiff.replay.upstream import Upstream
        from plandiff.report import live

        api_key = os.environ.get("PLANDIFF_API_KEY", "")
        upstream = Upstream(endpoint, api_key) if endpoint and (record or samples) else None
        gate_options = Options(
            strict, repeat, jobs or core_count(), quirks, upstream, samples or 0, record
        )
        scope = Scope(keyword, Shard.parse(shard), flows.target, unseen, fail_fast, min_coverage)

        def run_and_report(suite: Suite) -> Report:
            """Run the suite, print its results, write the report files, and return the report."""
            outputs.refuse_to_overwrite(input_files(suite))
            display = partial(live.live_display, stdout())
            report = run_suite(pool, suite, gate_options, scope, display)
            live.print_conclusion(stdout(), report, len(suite.skipped))
            outputs.write(report)
            return report

        if watch:
            from plandiff.gate.watch import rerun_on_changes

            rerun_on_changes(paths, list(outputs.files.values()), run_and_report, progress)
        raise typer.Exit(run_and_report(load_suite(paths)).exit_code())


def _check_endpoint(endpoint: str | None, *, record: bool, sample: bool, watch: bool) -> None:
    """Raise UsageError if --endpoint, --record, --samples and --watch do not fit together."""
    if record and sample:
        raise UsageError("--samples asks afresh and saves nothing; use it without --record")
    if not (record or sample):
        # PLANDIFF_ENDPOINT may be set permanently, but a user who types a URL expects it to be
        # used.
        if endpoint and endpoint != os.environ.get("PLANDIFF_ENDPOINT"):
            raise UsageError(
                "--endpoint is used only with --record or --samples N; "
                "add one of those, or leave --endpoint out"
            )
        return
    option = "--record" if record else "--samples"
    if watch:
        raise UsageError(f"{option} would ask the real model at every save; use it without --watch")
    if sample and not endpoint:
        raise UsageError(f"--samples {NEEDS_ENDPOINT}")
