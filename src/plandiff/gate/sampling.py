"""This module combines the samples of --samples, in which a real model chooses a run's steps."""

from collections.abc import Iterable

from plandiff.cases.case import Run
from plandiff.compare.differences import find_differences
from plandiff.compare.noise import NoiseFilter
from plandiff.compare.origins import walk_plan
from plandiff.compare.result import EXIT_CODES, RunResult, Samples
from plandiff.trace import Trace


def combine_samples(run: Run, planned: Trace, samples: Iterable[RunResult]) -> RunResult:
    """Return the worst sample's result, with a count of the samples that followed the plan.

    A passing verdict becomes `unmet` if any sample strayed from the plan. A sample with the verdict
    `error` is returned at once, with no count. `planned` is the modern trace in which the plan's
    calls were made as written.
    """
    results = []
    for result in samples:
        if result.verdict == "error":
            # A count would blame the model, and further samples cost money.
            return result
        results.append(result)
    strayed = [result for result in results if not _followed_plan(run, planned, result.modern)]
    worst = max([*strayed, *results], key=lambda result: EXIT_CODES[result.verdict])
    worst.samples = Samples(taken=len(results), followed_plan=len(results) - len(strayed))
    worst.notes.append(
        "the model took the plan's steps with the plan's arguments in "
        f"{worst.samples.followed_plan} of {worst.samples.taken} samples"
    )
    if strayed and worst.passed:
        worst.verdict = "unmet"
        worst.problems.append("not every sample took the plan's steps with the plan's arguments")
    return worst


def _followed_plan(run: Run, planned: Trace, sample: Trace) -> bool:
    """Check whether a sample took all the plan's steps, with the same arguments as `planned`."""
    # The plan itself is checked too, since a flow's limit on steps may have cut both traces short.
    left_out = walk_plan(run, sample.steps).remaining and not run.allow_missing_functions
    if left_out and sample.status == "completed":
        return False
    noise = NoiseFilter(run.compare)
    differences = find_differences(noise.apply(planned), noise.apply(sample), run.compare)
    return not any(d.field in ("call", "received") and not d.nesting for d in differences)
