"""This module defines what plandiff needs to know about a runtime that a plan can move to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from plandiff.plans.plan import Plan
from plandiff.trace import CauseAndDetail, Trace

# A Translate takes a plan, its goal and `allow_missing_functions`, and returns a flow's source.
Translate = Callable[[Plan, str, bool], str]


@dataclass(frozen=True)
class MinimumRelease:
    """A `MinimumRelease` is the first SDK release that a target runs on, for some flows or all."""

    release: str
    # What is wrong with an earlier release, as a clause that follows that release's number.
    reason: str
    # Whether the minimum also applies to hand-written flows, and not only to translated plans.
    for_any_flow: bool = False
    # If this is not 0, the minimum applies only to plans with more steps than this.
    past_steps: int = 0

    def applies_to(self, translated: Plan | None) -> bool:
        """Check whether this minimum applies to a translated plan, or to a user's flow if None."""
        if translated is None:
            return self.for_any_flow
        return not self.past_steps or len(translated.steps) > self.past_steps


@dataclass(frozen=True)
class Target:
    """A Target is a runtime that a plan can move to: how to write its flow, and what it needs."""

    # The function that writes the flow. The flow's module has `async def run(kernel, arguments)`,
    # and if the runtime can resume, also
    #   async def pause(kernel, arguments, after) -> state, as plain data
    #   async def resume(kernel, state, answer) -> result
    # where `answer` is "confirm", "deny", "interrupt" or {"result": text}.
    translate: Translate
    # The folder under envs/ that defines the environment in which the flow runs.
    environment: str = "modern"
    # The modules to import once, ahead of the runs. A name that begins with `..` is a module of
    # the worker.
    preload: tuple[str, ...] = ()
    # The reason why the runtime cannot resume a paused flow, or None if it can.
    cannot_resume: str | None = None
    # A function that looks for this runtime's known pitfalls in the old and the modern trace. It
    # returns the cause and an explanation, or None.
    find_pitfall: Callable[[Trace, Trace], CauseAndDetail | None] | None = None
    # A function that takes function names, and returns a `translate` whose flow offers the model
    # only those. It is None unless a model chooses the steps.
    translator_for_tools: Callable[[Sequence[str]], Translate] | None = None
    # The minimum SDK releases, with the latest first.
    minimum_releases: tuple[MinimumRelease, ...] = ()

    @property
    def model_chooses(self) -> bool:
        """Check whether a model chooses the steps on this runtime, and not the flow's code."""
        return self.translator_for_tools is not None

    def minimum_release_for(self, translated: Plan | None) -> MinimumRelease | None:
        """Return the latest minimum release that applies to a translated plan, or None.

        `translated` is None for a hand-written flow.
        """
        return next(
            (floor for floor in self.minimum_releases if floor.applies_to(translated)), None
        )
