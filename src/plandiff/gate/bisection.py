"""Finding the release at which a case stops agreeing, by a binary search over the releases."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Literal

from plandiff.cases.project import Project
from plandiff.compare.acceptance import why_not_acceptable
from plandiff.compare.result import RunResult
from plandiff.environments import published
from plandiff.environments.ahead import Builds
from plandiff.environments.recipes import Recipe, recipe_for
from plandiff.errors import PlandiffError, UsageError
from plandiff.gate.main import Gate
from plandiff.gate.options import Options
from plandiff.gate.secrets import Secrets
from plandiff.gate.selection import Selection, refuse
from plandiff.plans.targets import target_named
from plandiff.report import wording
from plandiff.report.boundary import Boundary, describe
from plandiff.runtime.pool import Choices, Pool

Outcome = Literal["good", "bad", "skipped"]


@dataclass(frozen=True)
class Search:
    """`releases` are in order. The first is known to be good, and the last to be bad."""

    releases: Sequence[str]
    outcomes: Mapping[str, Outcome] = field(default_factory=dict)

    @property
    def first_bad(self) -> str:
        return next((r for r in self.releases if self.outcomes.get(r) == "bad"), self.releases[-1])

    @property
    def last_good(self) -> str:
        good = (r for r in reversed(self.releases) if self.outcomes.get(r) == "good")
        return next(good, self.releases[0])

    @property
    def between(self) -> Sequence[str]:
        """Once the search is over, those that were skipped: any of them may be the first bad."""
        index = self.releases.index
        return self.releases[index(self.last_good) + 1 : index(self.first_bad)]

    @property
    def untried(self) -> list[str]:
        return [release for release in self.between if release not in self.outcomes]

    @property
    def candidate(self) -> str | None:
        """The release to try next. None when the search is over."""
        untried = self.untried
        return untried[len(untried) // 2] if untried else None

    @property
    def successors(self) -> list[str]:
        """What is tried after the candidate if that is good, and if it is bad."""
        if (candidate := self.candidate) is None:
            return []
        after = (self.told(candidate, "good"), self.told(candidate, "bad"))
        return [search.candidate for search in after if search.candidate]

    def told(self, release: str, outcome: Outcome) -> "Search":
        return replace(self, outcomes={**self.outcomes, release: outcome})


class Trials:
    """Each is what `plandiff run --modern-sdk RELEASE` does."""

    def __init__(self, choices: Choices, options: Options, say: Callable[[str], None]) -> None:
        self.say = say
        self._choices = choices
        self._options = options
        self._builds = Builds(say)

    def close(self) -> None:
        self._builds.close()

    def releases(self, project: Project, good: str, bad: str) -> list[str]:
        usual = self._recipe(project, None)
        if usual.settings.interpreter:
            self.say("note: `interpreter` under [modern] is not used; each release is built anew")
        elif usual.lock_file and usual.lock_file.exists():
            self.say(f"note: {usual.lock_file.name} holds one release; others are resolved anew")
        self.say("listing the releases")
        return published.between(usual, good, bad)

    def run(self, selection: Selection, release: str, upcoming: Sequence[str]) -> list[RunResult]:
        """The `upcoming` releases are built meanwhile. Raises PlandiffError if nothing can run."""
        with self._pool(release) as pool:
            refuse(pool, selection)
        needed = self._recipes(selection, [release])
        self._builds.keep_to(needed)
        for recipe in needed:
            self._builds.wait_for(recipe)
        # Only now, so that a guess never slows down the build that is waited for.
        self._builds.keep_to(self._recipes(selection, upcoming))
        results = self._check(selection, release)
        if upcoming and any(map(_ran_out_of_time, results)):
            # The builds may have taken its time, which is no fault of the release.
            self._builds.keep_to(())
            return self._check(selection, release)
        return results

    def _recipe(self, project: Project, release: str | None) -> Recipe:
        return recipe_for(project, "modern", python=self._choices.python, sdk=release)

    def _recipes(self, selection: Selection, releases: Sequence[str]) -> list[Recipe]:
        kinds = dict.fromkeys((c.project, target_named(r.target).environment) for c, r in selection)
        return [replace(self._recipe(p, r), name=name) for r in releases for p, name in kinds]

    def _pool(self, release: str) -> Pool:
        return Pool(replace(self._choices, sdk={**self._choices.sdk, "modern": release}), self.say)

    def _check(self, selection: Selection, release: str) -> list[RunResult]:
        with self._pool(release) as pool, closing(Gate(pool, self._options)) as gate:
            return list(gate.check(selection))


def _ran_out_of_time(result: RunResult) -> bool:
    return not result.passed and "timeout" in (result.old.status, result.modern.status)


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
