"""A plan as its steps, whichever planner wrote it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from plandiff.worker.wire import Contract

SAVING_ATTRIBUTES = ("setContextVariable", "appendToResult")
VARIABLE = re.compile(r"\$(\w+)")


class PlanError(ValueError):
    """A plan is past a limit, or cannot be edited as asked."""


@dataclass(frozen=True)
class Step:
    function: str
    # All of them, in the plan's order.
    attributes: dict[str, str]
    line: int = 0
    comments: tuple[str, ...] = ()

    @property
    def arguments(self) -> dict[str, str]:
        return {k: v for k, v in self.attributes.items() if k not in SAVING_ATTRIBUTES}

    @property
    def saves(self) -> list[str]:
        return [v for k, v in self.attributes.items() if k in SAVING_ATTRIBUTES]

    def names(self, function: str) -> bool:
        """Whether this step calls `function`. A step may leave out the plugin."""
        return self.function in (function, function.partition("-")[2])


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


def contract_for(step: Step, contracts: Sequence[Contract]) -> Contract | None:
    return next((contract for contract in contracts if step.names(contract.name)), None)
