"""Taking the same runs through the gate with one release after another on the modern side."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

from plandiff.cases.case import Project
from plandiff.compare.result import RunResult
from plandiff.environments import published
from plandiff.environments.ahead import Builds
from plandiff.environments.recipes import Recipe, recipe_for
from plandiff.gate import ranges
from plandiff.gate.main import Gate
from plandiff.gate.options import Options
from plandiff.gate.selecting import Selection
from plandiff.plans.targets import target_named
from plandiff.runtime.pool import Choices, Pool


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
            ranges.refuse(pool, selection)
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
