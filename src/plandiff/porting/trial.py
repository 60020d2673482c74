"""Run a project's cases on a port that has just been written, and list each failure at its line."""

from collections.abc import Callable, Iterator
from pathlib import Path

from plandiff.cases.loading import load_suite
from plandiff.cases.paths import display_path
from plandiff.compare.differences import CodeLines, Difference
from plandiff.compare.result import RunResult
from plandiff.errors import UsageError
from plandiff.gate.options import Options, core_count
from plandiff.gate.suite import Scope, run_suite
from plandiff.porting.changes import Leftover, Port
from plandiff.porting.evidence import find_cases
from plandiff.report.wording import format_count, format_value, shorten
from plandiff.runtime.pool import EnvironmentOptions, Pool

_LONGEST_VALUE = 80


def run_cases(
    port: Port, root: Path, environments: EnvironmentOptions, say: Callable[[str], None]
) -> None:
    """Run any cases below `root`, and add whatever fails to the port's leftovers."""
    cases = [display_path(file) for file in find_cases(root)]
    if not cases:
        return
    say(f"running {format_count(len(cases), 'case')}")
    try:
        with Pool(environments, say) as pool:
            report = run_suite(pool, load_suite(cases), Options(jobs=core_count()), Scope())
    except UsageError as error:
        port.leftovers.append(
            Leftover(
                cases[0].absolute(),
                1,
                f"the cases could not be run: {' '.join(str(error).split())}",
            )
        )
        return
    port.runs = len(report.runs)
    # Many runs may fail at one line for one reason, which is a single thing to do.
    by_place: dict[object, Leftover] = {}
    for result in (result for result in report.runs if not result.passed):
        for cause, leftover in _failures_of(result):
            by_place.setdefault((leftover.file, leftover.cell, leftover.line, cause), leftover)
    port.leftovers += by_place.values()
    if failure := report.coverage_failure():
        port.leftovers.append(Leftover(cases[0].absolute(), 1, failure))
    if report.coverage and report.coverage.ran < report.coverage.changed:
        port.notes.append(
            f"the cases reached {report.coverage.ran:,} of the {report.coverage.changed:,} "
            "changed lines; `plandiff run cases` lists the rest"
        )


def _failures_of(result: RunResult) -> Iterator[tuple[str, Leftover]]:
    """Yield at least one leftover for a run that did not pass, each with its cause."""
    in_case = CodeLines(file=result.case, lines=[result.line])
    unaccepted = [difference for difference in result.differences if not difference.accepted]
    differences = [d for d in unaccepted if d.cause != "knock-on"] or unaccepted[:1]
    for difference in differences:
        places = [
            *(place for place in difference.locations if place.side == "modern"),
            *difference.changes,
            in_case,
        ]
        yield (
            difference.cause,
            _leftover_at(places[0], f'run "{result.name}" differs: {_describe(difference)}'),
        )
    if not differences:
        problem = " ".join(" ".join(result.problems).split())
        yield problem, _leftover_at(in_case, f'run "{result.name}" is {result.verdict}: {problem}')


def _describe(difference: Difference) -> str:
    """Return a difference in one line."""
    old, modern = (
        shorten(format_value(value), _LONGEST_VALUE)
        for value in (difference.old, difference.modern)
    )
    return f"{difference.field} was {old}, and is now {modern} ({difference.cause})"


def _leftover_at(place: CodeLines, advice: str) -> Leftover:
    return Leftover(Path(place.file).absolute(), min(place.lines, default=1), advice, place.cell)
