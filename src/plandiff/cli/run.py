"""`plandiff run`: the gate."""

import os
from functools import partial
from typing import Annotated

import typer

from plandiff.cli import options
from plandiff.cli.console import progress, stdout
from plandiff.cli.outputs import Outputs
from plandiff.cli.starting import warm_pool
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
    flows: options.Flows,
    strict: options.Strict = False,
    unseen: options.Unseen = None,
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
    environments: options.Sides,
) -> None:
    """Run cases on both sides, and fail if they differ."""
    quirks = flows.quirks()
    _check_endpoint(endpoint, record=record, sample=bool(samples), watch=watch)
    with warm_pool(paths, environments) as pool:
        from plandiff.cases.case import Suite
        from plandiff.cases.loading import load_suite
        from plandiff.compare.result import Report
        from plandiff.gate.options import Options, cores
        from plandiff.gate.selection import Shard
        from plandiff.gate.suite import Scope, inputs_of, run_suite
        from plandiff.replay.upstream import Upstream
        from plandiff.report import live

        key = os.environ.get("PLANDIFF_API_KEY", "")
        upstream = Upstream(endpoint, key) if endpoint and (record or samples) else None
        settings = Options(strict, repeat, jobs or cores(), quirks, upstream, samples or 0, record)
        scope = Scope(keyword, Shard.parse(shard), flows.target, unseen, fail_fast)

        def check(suite: Suite) -> Report:
            outputs.spare(inputs_of(suite))
            report = run_suite(pool, suite, settings, scope, partial(live.showing, stdout()))
            live.conclude(stdout(), report, len(suite.skipped))
            outputs.write(report)
            return report

        if watch:
            from plandiff.gate.watch import rerun_on_changes

            rerun_on_changes(paths, list(outputs.files.values()), check, progress)
        raise typer.Exit(check(load_suite(paths)).exit_code())


def _check_endpoint(endpoint: str | None, *, record: bool, sample: bool, watch: bool) -> None:
    if record and sample:
        raise UsageError("--samples asks afresh and saves nothing; use it without --record")
    if not (record or sample):
        # The variable may be set for good, but a typed URL is meant to be asked.
        if endpoint and endpoint != os.environ.get("PLANDIFF_ENDPOINT"):
            raise UsageError("--endpoint is asked only with --record or --samples N")
        return
    option = "--record" if record else "--samples"
    if watch:
        raise UsageError(f"{option} would ask the real model at every save; use it without --watch")
    if sample and not endpoint:
        raise UsageError(f"--samples {NEEDS_ENDPOINT}")
