"""Searching releases by halves. Pure: what a release does is told to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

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
