"""Finding the release at which a case stops agreeing: both ends first, and then the search."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from plandiff.compare.result import RunResult
from plandiff.compare.verdict import why_not_acceptable
from plandiff.errors import PlandiffError, UsageError
from plandiff.gate.bisecting import Outcome, Search
from plandiff.gate.secrets import Secrets
from plandiff.gate.selecting import Selection
from plandiff.gate.trials import Trials
from plandiff.report import wording
from plandiff.report.boundary import Boundary, describe


def bisect(trials: Trials, selection: Selection, releases: Sequence[str]) -> Boundary:
    bisection, search = _Bisection(trials, selection), Search(releases)
    bisection.check_good_end(releases[0], releases[-1])
    bisection.check_bad_end(search)
    while release := search.candidate:
        left = wording.count(len(search.untried), "release")
        trials.say(f"{left} to go between {search.last_good} and {search.first_bad}")
        search = search.told(release, bisection.attempt(release, search.successors))
    return bisection.conclude(search)


@dataclass
class _Bisection:
    trials: Trials
    # The runs that are followed, which are those that pass at the good end.
    selection: Selection
    results: dict[str, list[RunResult]] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def check_good_end(self, good: str, bad: str) -> None:
        results = self._run_end("--good", good, [bad])
        failing = [result for result in results if not result.passed]
        if len(failing) == len(results):
            raise _no_good_end(good, results)
        self.notes += [
            f"{result.key!r} is left out, as it is {result.verdict} at {good} already"
            for result in failing
        ]
        pairs = zip(self.selection, results, strict=True)
        self.selection = [picked for picked, result in pairs if result.passed]
        self.trials.say(f"{good}: good" + "".join(f"\n  {note}" for note in self.notes))

    def check_bad_end(self, search: Search) -> None:
        good, bad = search.last_good, search.first_bad
        results = self._run_end("--bad", bad, [search.candidate] if search.candidate else [])
        match _outcome(results):
            case "good":
                raise UsageError(
                    f"the ends do not differ: all that agrees at {good} agrees at {bad} too.\n"
                    "Give --bad a release at which `plandiff run --modern-sdk RELEASE` fails."
                    + _strict_hint(results)
                )
            case "skipped":
                raise PlandiffError(f"nothing was compared at --bad {bad}:\n{describe(results)}")
        self.trials.say(f"{bad}: bad")

    def attempt(self, release: str, upcoming: Sequence[str]) -> Outcome:
        self.trials.say(f"trying {release}")
        try:
            results = self.trials.run(self.selection, release, upcoming)
        except UsageError:
            raise
        except PlandiffError as error:
            return self._skip(release, self._concealed(error))
        outcome = _outcome(results)
        if outcome == "skipped":
            return self._skip(release, next(r.problems[0] for r in results if not r.passed))
        self.results[release] = results
        self.trials.say(f"{release}: {outcome}")
        return outcome

    def conclude(self, search: Search) -> Boundary:
        results, bad = self.results[search.first_bad], search.releases[-1]
        return Boundary(
            last_good=search.last_good,
            first_bad=search.first_bad,
            undecided=list(search.between),
            tried=list(self.results),
            skipped=self.skipped,
            runs=[result for result in results if not result.passed],
            notes=[*self.notes, *_later_changes(results, self.results[bad], bad)],
        )

    def _run_end(self, option: str, release: str, upcoming: Sequence[str]) -> list[RunResult]:
        self.trials.say(f"trying {release}, the {option} end")
        try:
            self.results[release] = self.trials.run(self.selection, release, upcoming)
        except UsageError:
            raise
        except PlandiffError as error:
            reason = self._concealed(error)
            raise PlandiffError(f"nothing was compared at {option} {release}: {reason}") from None
        return self.results[release]

    def _skip(self, release: str, reason: str) -> Outcome:
        self.skipped[release] = reason
        self.trials.say(f"{release}: skipped, as nothing could be compared")
        return "skipped"

    def _concealed(self, error: PlandiffError) -> str:
        return Secrets().conceal(self.selection, str(error))


def _outcome(results: Sequence[RunResult]) -> Outcome:
    """An error says nothing of the release, but one run that truly fails settles it."""
    failing = {result.verdict for result in results if not result.passed}
    if failing - {"error"}:
        return "bad"
    return "skipped" if failing else "good"


def _no_good_end(good: str, results: Sequence[RunResult]) -> PlandiffError:
    if _outcome(results) == "skipped":
        return PlandiffError(f"nothing was compared at --good {good}:\n{describe(results)}")
    remedy = "Give --good a release at which it passes."
    if acceptable := [result for result in results if not why_not_acceptable(result)]:
        command = wording.command("accept", acceptable[0])
        remedy += (
            " To look for another difference, accept this one, and bisect without --strict:\n"
            f'    {command} --reason "..."'
        )
    return UsageError(f"the case fails at --good {good} already:\n{describe(results)}\n{remedy}")


def _strict_hint(results: Sequence[RunResult]) -> str:
    is_accepted = any(result.verdict == "accepted" for result in results)
    return " To look for a difference that is accepted, add --strict." * is_accepted


def _later_changes(
    first: Sequence[RunResult], last: Sequence[RunResult], bad: str
) -> Iterator[str]:
    """What the user saw at the bad end need not be what was found."""
    for early, late in zip(first, last, strict=True):
        if not late.passed and early.passed:
            yield f"{late.key!r} stops agreeing later, by {bad}; --run looks for that"
        elif late.passed and not early.passed:
            yield f"{late.key!r} passes again at {bad}"
        elif _differences(early) != _differences(late):
            yield (
                f"{late.key!r} differs in another way at {bad}. To find where that begins, "
                "accept what is shown here, and bisect again"
            )


def _differences(result: RunResult) -> list[object]:
    return [(wording.place_of(d), d.modern) for d in result.differences if not d.accepted]
