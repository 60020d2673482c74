"""This module is `plandiff bisect`: it finds the SDK release at which a case stops passing.

`bisect` drives a binary search over the modern side's releases. A Search holds the state of that
search, and Trials builds each release and runs the case on it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Literal

from plandiff.cases.project import Project
from plandiff.compare.acceptance import why_not_acceptable
from plandiff.compare.result import RunResult
from plandiff.environments import published
from plandiff.environments.background_builds import BackgroundBuilds
from plandiff.environments.recipes import Recipe, recipe_for
from plandiff.errors import PlandiffError, UsageError
from plandiff.gate.main import Gate
from plandiff.gate.options import Options
from plandiff.gate.secrets import Secrets
from plandiff.gate.selection import Selection, require_supported_sdk
from plandiff.plans.targets import target_named
from plandiff.report import wording
from plandiff.report.boundary import Boundary, describe_first_failure
from plandiff.runtime.pool import EnvironmentOptions, Pool

Outcome = Literal["good", "bad", "skipped"]


def bisect(trials: "Trials", selection: Selection, releases: Sequence[str]) -> Boundary:
    """Search for the first release at which a run fails, and return the boundary that was found.

    `releases` are in order. Raise UsageError if nothing passes on the first or nothing fails on the
    last, and PlandiffError if nothing can be compared on one of those two.
    """
    bisection, search = _Bisection(trials, selection), Search(releases)
    bisection.keep_runs_passing_at_good_end(releases[0], releases[-1])
    bisection.check_bad_end(search)
    while release := search.candidate:
        left = wording.format_count(len(search.untried), "release")
        trials.say(f"{left} to go between {search.last_good} and {search.first_bad}")
        search = search.with_outcome(release, bisection.attempt(release, search.successors))
    return bisection.conclude(search)


@dataclass(frozen=True)
class Search:
    """A Search is the immutable state of a binary search over releases.

    `releases` are in order. The first is known to be good, and the last to be bad.
    """

    releases: Sequence[str]
    outcomes: Mapping[str, Outcome] = field(default_factory=dict)

    @property
    def first_bad(self) -> str:
        """Return the earliest release that is known to be bad."""
        return next((r for r in self.releases if self.outcomes.get(r) == "bad"), self.releases[-1])

    @property
    def last_good(self) -> str:
        """Return the latest release that is known to be good."""
        good = (r for r in reversed(self.releases) if self.outcomes.get(r) == "good")
        return next(good, self.releases[0])

    @property
    def between(self) -> Sequence[str]:
        """Return the releases after the last good one and before the first bad one.

        Once the search is over, these were all skipped, and any of them may be the first bad one.
        """
        index = self.releases.index
        return self.releases[index(self.last_good) + 1 : index(self.first_bad)]

    @property
    def untried(self) -> list[str]:
        """Return the releases in `between` that have no outcome yet."""
        return [release for release in self.between if release not in self.outcomes]

    @property
    def candidate(self) -> str | None:
        """Return the release to try next, or None when the search is over."""
        untried = self.untried
        return untried[len(untried) // 2] if untried else None

    @property
    def successors(self) -> list[str]:
        """Return a list of up to two releases that may be tried after the candidate.

        The release that follows a good candidate comes before the one that follows a bad candidate.
        An outcome that would end the search adds nothing, so a position does not tell the outcome.
        """
        if (candidate := self.candidate) is None:
            return []
        after = (self.with_outcome(candidate, "good"), self.with_outcome(candidate, "bad"))
        return [search.candidate for search in after if search.candidate]

    def with_outcome(self, release: str, outcome: Outcome) -> "Search":
        """Return a copy of the search with the outcome of one more release."""
        return replace(self, outcomes={**self.outcomes, release: outcome})


class Trials:
    """Trials runs a selection on one release at a time, as `plandiff run --modern-sdk` would."""

    def __init__(
        self, choices: EnvironmentOptions, options: Options, say: Callable[[str], None]
    ) -> None:
        self.say = say
        self._choices = choices
        self._options = options
        self._builds = BackgroundBuilds(say)

    def close(self) -> None:
        """Cancel the builds that are still running in the background."""
        self._builds.close()

    def releases(self, project: Project, good: str, bad: str) -> list[str]:
        """Return the published releases from `good` to `bad`, in order.

        This prints a note if the project's own interpreter or lock file will not be used.
        """
        recipe = self._recipe(project, None)
        if recipe.settings.interpreter:
            self.say("note: `interpreter` under [modern] is not used; each release is built anew")
        elif recipe.lock_file and recipe.lock_file.exists():
            self.say(f"note: {recipe.lock_file.name} holds one release; others are resolved anew")
        self.say("listing the releases")
        return published.between(recipe, good, bad)

    def run(self, selection: Selection, release: str, upcoming: Sequence[str]) -> list[RunResult]:
        """Build a release, run the selection on it, and return each run's result.

        The `upcoming` releases are built in the background meanwhile. If a run then fails on a
        timeout, those builds are cancelled and the selection is run again. Raise PlandiffError if
        nothing can run.
        """
        with self._pool(release) as pool:
            require_supported_sdk(pool, selection)
        needed = self._recipes(selection, [release])
        self._builds.build_only(needed)
        for recipe in needed:
            self._builds.wait_for(recipe)
        # The upcoming builds start only now, so that they do not slow down the one that is needed.
        self._builds.build_only(self._recipes(selection, upcoming))
        results = self._check(selection, release)
        if upcoming and any(map(_ran_out_of_time, results)):
            # The background builds may have caused the timeout, which is no fault of the release.
            self._builds.build_only(())
            return self._check(selection, release)
        return results

    def _recipe(self, project: Project, release: str | None) -> Recipe:
        """Return the recipe of the modern environment, for `release` or else for the usual one."""
        return recipe_for(project, "modern", python=self._choices.python, sdk=release)

    def _recipes(self, selection: Selection, releases: Sequence[str]) -> list[Recipe]:
        """Return a recipe for each modern environment that the selection needs, on each release."""
        environments = dict.fromkeys(
            (case.project, target_named(run.target).environment) for case, run in selection
        )
        return [
            replace(self._recipe(project, release), name=name)
            for release in releases
            for project, name in environments
        ]

    def _pool(self, release: str) -> Pool:
        """Return a new pool of workers whose modern side has this release."""
        return Pool(replace(self._choices, sdk={**self._choices.sdk, "modern": release}), self.say)

    def _check(self, selection: Selection, release: str) -> list[RunResult]:
        """Run and judge the selection on a release, with workers that are stopped afterwards."""
        with self._pool(release) as pool, closing(Gate(pool, self._options)) as gate:
            return list(gate.check(selection))


def _ran_out_of_time(result: RunResult) -> bool:
    """Check whether the run failed, and either side of it timed out."""
    return not result.passed and "timeout" in (result.old.status, result.modern.status)


@dataclass
class _Bisection:
    """A _Bisection tries releases, prints the progress, and keeps what is needed for the answer."""

    trials: Trials
    # The runs to make. After the good end is tried, only those that pass there are left.
    selection: Selection
    # The results of each release that was tried and not skipped.
    results: dict[str, list[RunResult]] = field(default_factory=dict)
    # The reason why each skipped release could not be compared.
    skipped: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def keep_runs_passing_at_good_end(self, good: str, bad: str) -> None:
        """Run the good release, and drop the runs that fail there from the selection, with a note.

        Raise an error only if every run fails.
        """
        results = self._run_end("--good", good, [bad])
        failing = [result for result in results if not result.passed]
        if len(failing) == len(results):
            raise _good_end_error(good, results)
        self.notes += [
            f"{result.key!r} is left out, as it is {result.verdict} at {good} already"
            for result in failing
        ]
        pairs = zip(self.selection, results, strict=True)
        self.selection = [picked for picked, result in pairs if result.passed]
        self.trials.say(f"{good}: good" + "".join(f"\n  {note}" for note in self.notes))

    def check_bad_end(self, search: Search) -> None:
        """Run the bad release, and raise an error unless some run is compared there and fails."""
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
                raise PlandiffError(
                    f"nothing was compared at --bad {bad}:\n{describe_first_failure(results)}"
                )
        self.trials.say(f"{bad}: bad")

    def attempt(self, release: str, upcoming: Sequence[str]) -> Outcome:
        """Run one release, and return its outcome. It is skipped if nothing could be compared."""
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
        """Return the boundary of a finished search, with the runs that fail just past it."""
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
        """Run one end of the range, and keep and return its results.

        An end cannot be skipped, so a failed build raises PlandiffError, which names the `option`.
        """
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
        """Keep the reason why a release is skipped, print that it is, and return "skipped"."""
        self.skipped[release] = reason
        self.trials.say(f"{release}: skipped, as nothing could be compared")
        return "skipped"

    def _concealed(self, error: PlandiffError) -> str:
        """Return an error's message with the secrets taken out."""
        return Secrets().conceal(self.selection, str(error))


def _outcome(results: Sequence[RunResult]) -> Outcome:
    """Return "bad" if any run was compared and failed, "skipped" for errors alone, or "good".

    An `error` verdict says nothing about the release, but one real failure settles it.
    """
    failing = {result.verdict for result in results if not result.passed}
    if failing - {"error"}:
        return "bad"
    return "skipped" if failing else "good"


def _good_end_error(good: str, results: Sequence[RunResult]) -> PlandiffError:
    """Return the error to raise when no run passes on the --good release."""
    if _outcome(results) == "skipped":
        return PlandiffError(
            f"nothing was compared at --good {good}:\n{describe_first_failure(results)}"
        )
    remedy = "Give --good a release at which it passes."
    if acceptable := [result for result in results if not why_not_acceptable(result)]:
        command = wording.format_command("accept", acceptable[0])
        remedy += (
            " To look for another difference, accept this one, and bisect without --strict:\n"
            f'    {command} --reason "..."'
        )
    return UsageError(
        f"the case fails at --good {good} already:\n{describe_first_failure(results)}\n{remedy}"
    )


def _strict_hint(results: Sequence[RunResult]) -> str:
    """Return a sentence that suggests --strict if any run passed by an acceptance, or else ""."""
    if any(result.verdict == "accepted" for result in results):
        return " To look for a difference that is accepted, add --strict."
    return ""


def _later_changes(
    at_first_bad: Sequence[RunResult], at_bad_end: Sequence[RunResult], bad: str
) -> Iterator[str]:
    """Yield a note for each run that behaves otherwise at the --bad end than at the boundary.

    The failure that the user saw at the --bad end need not be the one that the search found.
    """
    for early, late in zip(at_first_bad, at_bad_end, strict=True):
        if not late.passed and early.passed:
            yield f"{late.key!r} stops agreeing later, by {bad}; --run looks for that"
        elif late.passed and not early.passed:
            yield f"{late.key!r} passes again at {bad}"
        elif _unaccepted_differences(early) != _unaccepted_differences(late):
            yield (
                f"{late.key!r} differs in another way at {bad}. To find where that begins, "
                "accept what is shown here, and bisect again"
            )


def _unaccepted_differences(result: RunResult) -> list[object]:
    """Return the place and the modern value of each difference that is not accepted."""
    return [(wording.format_place(d), d.modern) for d in result.differences if not d.accepted]
