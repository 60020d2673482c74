"""What is particular to judging a whole program."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from plandiff.cases.case import Compare, Run
from plandiff.compare.differences import Difference
from plandiff.compare.evidence import OUTCOME, Evidence
from plandiff.trace import Finding, Trace

# Python names the file of the module that lacks a name, which is a place in our cache.
_MODULES_FILE = re.compile(r"(?<=') \(.*\)$")
_TIMINGS = (
    r"(?<=CPU times: ).*|(?<=Wall time: ).*"
    r"|(?:The slowest run took .*\n)?\S+ \S+ \S+ \S+ \S+ per loop \(mean .*"
)


def rules_for(run: Run) -> Compare:
    """Return the run's `compare` rules. A notebook's also mask what `%time` and `%timeit` print."""
    if "notebook" not in (run.old.style, run.modern.style):
        return run.compare
    return replace(run.compare, mask=(*run.compare.mask, _TIMINGS))


def note_unloaded(olds: Sequence[Trace], moderns: Sequence[Trace]) -> None:
    """A program that ends on an import is unfit for its side, unless both sides end alike."""
    ended = [trace for trace in (*olds, *moderns) if trace.ended_on_an_import and trace.error]
    for trace in ended:
        assert trace.error is not None
        trace.error = replace(trace.error, message=_MODULES_FILE.sub("", trace.error.message))
    for trace in ended if str(olds[0].error) != str(moderns[0].error) else ():
        trace.loaded = False


def missing_plans(old: Trace, modern: Trace) -> Iterator[str]:
    for goal in dict.fromkeys([*old.unplanned, *modern.unplanned]):
        yield (
            f"the program's planner asked for {goal!r}, and the case has no plan left for that. "
            "Give one as `plan`, or under `plans`"
        )


def not_loaded(evidence: Evidence) -> str:
    error = evidence.modern.error
    if evidence.run.is_program and error and error.sdk_call.startswith("import "):
        return f"the program is not ported yet. On {evidence.modern.sdk}: {error.message}"
    return f"the modern side could not load the code: {error}"


def failure_cause(evidence: Evidence) -> Finding | None:
    """For a program that an exception ended on one side alone."""
    for side, trace, other in (
        ("modern", evidence.modern, evidence.old),
        ("old", evidence.old, evidence.modern),
    ):
        error = trace.error
        if trace.status == "failed" and error and error.type != "SystemExit" and not other.error:
            source = f"`{error.sdk_call}` on {trace.sdk}" if error.sdk_call else "it"
            return "program-failed", f"the {side} program stopped, since {source} raised {error}"
    return None


def output_cause(evidence: Evidence, difference: Difference) -> Finding | None:
    is_outcome = difference.is_the_runs_own and difference.field in OUTCOME
    if not (evidence.run.is_program and is_outcome):
        return None
    if not {evidence.old.status, evidence.modern.status} <= {"completed", "failed"}:
        return None
    if any(not (d.is_the_runs_own and d.field == "result") for d in evidence.earlier):
        return "knock-on", ""
    if difference.field != "result":
        return "program-output", "the calls agree, but the program ends otherwise"
    return "program-output", f"the calls agree, but {difference.label or 'the output'} does not"
