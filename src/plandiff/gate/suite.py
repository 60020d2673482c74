"""Taking a whole suite through the gate, into a report."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext

from plandiff.cases import acceptances
from plandiff.cases.case import SIDES, Suite
from plandiff.compare import advice
from plandiff.compare.result import Part, Report, RunResult
from plandiff.compare.verdict import not_compared
from plandiff.errors import PlandiffError, UsageError
from plandiff.gate.main import Gate
from plandiff.gate.options import Options
from plandiff.gate.selecting import Selection, select
from plandiff.gate.sharding import WHOLE, Shard, fingerprint
from plandiff.gate.sides import is_steered
from plandiff.replay.tool_loop import PLUMBING_NOTE
from plandiff.runtime.pool import Choices, Pool

# From the number of runs to a function that shows each result.
Display = Callable[[int], AbstractContextManager[Callable[[RunResult], object]]]


def run(
    pool: Pool,
    suite: Suite,
    options: Options,
    keyword: str = "",
    shard: Shard = WHOLE,
    fail_fast: bool = False,
    display: Display = lambda _: nullcontext(id),
) -> Report:
    whole = select(suite, keyword)
    selection = shard.take(whole)
    identity = fingerprint(whole, _terms(whole, options, pool.choices))
    part = Part(suite=identity, shard=shard.number, shards=shard.total, selected=len(selection))
    report = Report(parts=[part])
    try:
        with _saving_replies(pool, options) as gate:
            # Ahead of the display, which a build's own progress would otherwise break into.
            gate.sides.prepare(selection)
            with display(len(selection)) as show:
                for result in gate.check(selection):
                    report.runs.append(result)
                    show(result)
                    if fail_fast and not result.passed:
                        break
    except UsageError:
        raise
    except PlandiffError as error:
        # Said once, but kept in every run: a CI that shows the reports must not show old ones.
        pool.say(f"error: {error}")
        report.runs += [not_compared(*left, str(error)) for left in selection[len(report.runs) :]]
    else:
        if not report.omissions():
            is_whole = shard == WHOLE and not keyword
            report.notes = list(_notes(selection, report, options, is_whole=is_whole))
    if any(PLUMBING_NOTE in result.notes for result in report.runs):
        report.notes.append(PLUMBING_NOTE)
    return report


def _terms(whole: Selection, options: Options, choices: Choices) -> list[object]:
    """What the shards of one suite have to agree on."""
    terms: list[object] = [options.strict, sorted(options.preserve)]
    terms += [*map(choices.sdk.get, SIDES), *filter(None, [choices.old_ref])]
    if any(run.unseen == "fail" for _, run in whole):
        terms.append("unseen fails")
    if options.samples:
        terms.append(f"{options.samples} samples")
        if not any(is_steered(run) or run.plans for _, run in whole):
            raise UsageError(
                "--samples needs a run with a plan, and a program or --target function-calling"
            )
    return terms


@contextmanager
def _saving_replies(pool: Pool, options: Options) -> Iterator[Gate]:
    with closing(Gate(pool, options)) as gate:
        try:
            yield gate
        finally:
            # Replies cost money, so those that were had are kept whatever happens next.
            for recording in gate.sides.recordings.values():
                if recording.save():
                    pool.say(f"recorded {recording.path}")


def _notes(
    selection: Selection, report: Report, options: Options, *, is_whole: bool
) -> Iterator[str]:
    checked = [(*picked, result) for picked, result in zip(selection, report.runs, strict=True)]
    # What is idle in these runs may be at work in those that were left out.
    if is_whole:
        yield from advice.idle_rules(checked)
        yield from advice.idle_stubs(checked)
    for case in () if options.strict else {case.path: case for case, _ in selection}.values():
        book = acceptances.load(case.path).renamed_for(case)
        yield from advice.orphaned_acceptances(case, book.runs)
