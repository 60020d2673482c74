"""A plan as its steps, whichever planner wrote it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from plandiff import limits
from plandiff.worker.wire import Contract

SAVING_ATTRIBUTES = ("setContextVariable", "appendToResult")
VARIABLE = re.compile(r"\$(\w+)")
_DOTTED = re.compile(r"(\w+)\.(\w+)(\..*)?")


class PlanError(ValueError):
    """A plan is past a limit, or cannot be edited as asked."""


@dataclass(frozen=True)
class Step:
    # As `Plugin-function`, however the plan spells it.
    function: str
    # All of a sequential step's, in the plan's order.
    attributes: dict[str, str] = field(default_factory=dict)
    line: int = 0
    comments: tuple[str, ...] = ()
    # A basic or an action step's arguments, in which a `$` is only itself.
    values: dict[str, Any] = field(default_factory=dict)
    # The plan's own spelling of the function, if that has a dot.
    dotted: str = ""

    @property
    def written(self) -> str:
        return self.dotted or self.function

    def supplies(self, name: str) -> bool:
        return name in self.values or name in self.arguments

    @property
    def arguments(self) -> dict[str, str]:
        return {k: v for k, v in self.attributes.items() if k not in SAVING_ATTRIBUTES}

    @property
    def saves(self) -> list[str]:
        return [v for k, v in self.attributes.items() if k in SAVING_ATTRIBUTES]

    def names(self, function: str) -> bool:
        """Whether this step calls `function`. A step may leave out the plugin."""
        return self.function in (function, function.partition("-")[2])


def step_named(written: str, **fields: Any) -> Step:
    dotted = _DOTTED.fullmatch(written)
    return (
        Step(f"{dotted[1]}-{dotted[2]}", dotted=written, **fields)
        if dotted
        else Step(written, **fields)
    )


@dataclass(frozen=True)
class Rejection:
    reason: str
    line: int
    column: int


@dataclass(frozen=True)
class DroppedTag:
    """A tag inside a plan that is no step, and that the old parser passes over in silence."""

    tag: str
    parent: str
    line: int


@dataclass(frozen=True)
class Plan:
    text: str
    steps: tuple[Step, ...] = ()
    rejection: Rejection | None = None
    dropped: tuple[DroppedTag, ...] = ()
    closing_comments: tuple[str, ...] = ()
    planner: str = "sequential"

    def __post_init__(self) -> None:
        if len(self.steps) > limits.PLAN_STEPS:
            raise PlanError(f"the plan is past the limit on steps, {limits.PLAN_STEPS:,}")

    def first_input(self, goal: str) -> str:
        """What the first step gets if nothing else gives it an input."""
        return goal if self.planner == "sequential" else ""


def contract_for(step: Step, contracts: Sequence[Contract]) -> Contract | None:
    return next((contract for contract in contracts if step.names(contract.name)), None)
