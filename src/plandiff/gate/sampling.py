"""How often a real model takes the plan's steps, and the one result that its samples make."""

from collections.abc import Iterable

from plandiff.cases.case import Run
from plandiff.compare.differences import find_differences
from plandiff.compare.noise import Filter
from plandiff.compare.origins import walk_plan
from plandiff.compare.result import EXIT_CODES, RunResult, Samples
from plandiff.trace import Trace


def tally(run: Run, planned: Trace, samples: Iterable[RunResult]) -> RunResult:
    """The worst sample's result, with the count. `planned` made the plan's calls as written."""
    results = []
    for result in samples:
        if result.verdict == "error":
            # A count would blame the model, and further samples cost money.
            return result
        results.append(result)
    strayed = [result for result in results if not _followed(run, planned, result.modern)]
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


def _followed(run: Run, planned: Trace, sample: Trace) -> bool:
    # A flow's own cap may have cut both short alike.
    left_out = walk_plan(run, sample.steps).remaining and not run.allow_missing_functions
    if left_out and sample.status == "completed":
        return False
    noise = Filter(run.compare)
    differences = find_differences(noise.quieten(planned), noise.quieten(sample), run.compare)
    return not any(d.field in ("call", "received") and not d.nesting for d in differences)
