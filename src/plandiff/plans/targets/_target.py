"""What plandiff needs to know of a runtime."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from plandiff.plans.plan import Plan
from plandiff.trace import Finding, Trace

Translate = Callable[[Plan, str, bool], str]


@dataclass(frozen=True)
class Floor:
    """The earliest SDK release that a target runs on."""

    release: str
    # What is wrong with an earlier one, as a clause that follows its number.
    reason: str
    # Whether it holds for hand-written flows, and not only for a plan's translation.
    for_any_flow: bool = False
    # If it holds only for plans with more steps than this.
    past_steps: int = 0

    def holds_for(self, translated: Plan | None) -> bool:
        if translated is None:
            return self.for_any_flow
        return not self.past_steps or len(translated.steps) > self.past_steps


@dataclass(frozen=True)
class Target:
    # From a plan, its goal and allow_missing_functions to a module's source. The module has
    # `async def run(kernel, arguments)`, and if the runtime can resume, also
    #   async def pause(kernel, arguments, after) -> state, as plain data
    #   async def resume(kernel, state, answer) -> result
    # where `answer` is "confirm", "deny", "interrupt" or {"result": text}.
    translate: Translate
    # Its folder under envs/.
    environment: str = "modern"
    # Imported once, ahead of the runs. A name that begins with `..` is a module of the worker.
    preload: tuple[str, ...] = ()
    # Why it cannot resume, if it cannot.
    cannot_resume: str | None = None
    # Names the runtime's own trap, where the old and the modern trace show one.
    trap: Callable[[Trace, Trace], Finding | None] | None = None
    # Only where a model chooses the steps: a `translate` whose flow offers just these functions.
    offering: Callable[[Sequence[str]], Translate] | None = None
    # The latest first.
    floors: tuple[Floor, ...] = ()

    @property
    def model_chooses(self) -> bool:
        return self.offering is not None

    def floor_for(self, translated: Plan | None) -> Floor | None:
        """`translated` is None for a hand-written flow."""
        return next((floor for floor in self.floors if floor.holds_for(translated)), None)
