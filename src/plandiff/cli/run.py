"""`plandiff run`: the gate."""

import os
from typing import Annotated

import typer

from plandiff.cli import options
from plandiff.errors import UsageError


def run(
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
    target: options.Target = None,
    preserve: options.Preserve = False,
    preserve_only: options.PreserveOnly = None,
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
    json: options.JsonFile = None,
    junit: options.JunitFile = None,
    markdown: options.MarkdownFile = None,
    html: options.HtmlFile = None,
    annotations: options.Annotations = None,
    record: Annotated[
        bool,
        typer.Option(
            "--record",
            help="Ask the real model at --endpoint, and save its replies beside each case.",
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
    python: options.Python = None,
    old_sdk: options.OldSdk = None,
    modern_sdk: options.ModernSdk = None,
) -> None:
    """Run cases on both sides, and fail if they differ."""
    from plandiff.cli.outputs import Outputs, inputs_of
    from plandiff.cli.shared import aim, cores, quirks_to_keep, warm_pool
    from plandiff.sharding import Shard

    share = Shard.parse(shard)
    outputs = Outputs(json=json, junit=junit, markdown=markdown, html=html, annotate=annotations)
    quirks = quirks_to_keep(preserve, preserve_only)
    _check_endpoint(endpoint, record=record, sample=bool(samples), watch=watch)
    with warm_pool(paths, python, old_sdk, modern_sdk) as pool:
        from plandiff.cases.case import Suite
        from plandiff.cases.loading import load_suite
        from plandiff.cli import suite
        from plandiff.compare.result import Report
        from plandiff.gate import Options, Sampling
        from plandiff.replay.upstream import Upstream

        url, key = endpoint or "", os.environ.get("PLANDIFF_API_KEY", "")
        settings = Options(
            strict=strict,
            repeat=repeat,
            jobs=jobs or cores(),
            upstream=Upstream(url, key) if record else None,
            sampling=Sampling(Upstream(url, key), samples) if samples else None,
            preserve=quirks,
        )

        def check(cases: Suite) -> Report:
            outputs.spare(inputs_of(cases))
            aimed = (
                aim(case, target, all_allowed=True).with_unseen(unseen) for case in cases.cases
            )
            report = suite.run(
                pool,
                Suite(tuple(aimed), cases.skipped),
                settings,
                keyword=keyword,
                fail_fast=fail_fast,
                shard=share,
                sdks=(old_sdk, modern_sdk),
            )
            outputs.write(report)
            pool.stop_idle()
            return report

        if watch:
            from plandiff.cli import watching

            watching.watch(paths, list(outputs.files.values()), check)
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
    if not endpoint:
        raise UsageError(
            f"{option} needs the model's URL: add --endpoint URL, or set PLANDIFF_ENDPOINT"
        )
