"""This module defines a parsed plan and its steps, in one form for all planners."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from plandiff import limits
from plandiff.worker.wire import Contract

# These attributes are not arguments: each names a variable in which to save the step's result.
SAVING_ATTRIBUTES = ("setContextVariable", "appendToResult")
# This matches a `$NAME` in an attribute's text, and captures the name.
VARIABLE = re.compile(r"\$(\w+)")
_DOTTED_NAME = re.compile(r"(\w+)\.(\w+)(\..*)?")


class PlanError(ValueError):
    """A plan is past a limit, or cannot be edited as asked."""


@dataclass(frozen=True)
class Step:
    """A Step is one function call in a plan."""

    # The function's name as `Plugin-function`, even if the plan has `Plugin.function`.
    function: str
    # All the XML attributes of a sequential plan's step, in the plan's order.
    attributes: dict[str, str] = field(default_factory=dict)
    # The step's line number in the plan's text.
    line: int = 0
    # The XML comments that stand just before the step.
    comments: tuple[str, ...] = ()
    # The arguments of a basic or an action plan's step. A `$` in them is not a variable.
    values: dict[str, Any] = field(default_factory=dict)
    # The function's name as the plan spells it, if that is `Plugin.function`. Otherwise empty.
    dotted_name: str = ""

    @property
    def written_name(self) -> str:
        """Return the function's name as the plan spells it."""
        return self.dotted_name or self.function

    def supplies(self, name: str) -> bool:
        """Check whether the step passes an argument with this name."""
        return name in self.values or name in self.arguments

    @property
    def arguments(self) -> dict[str, str]:
        """Return the attributes that are arguments, leaving out those that save the result."""
        return {k: v for k, v in self.attributes.items() if k not in SAVING_ATTRIBUTES}

    @property
    def saves(self) -> list[str]:
        """Return the names of the variables in which the step saves its result."""
        return [v for k, v in self.attributes.items() if k in SAVING_ATTRIBUTES]

    def refers_to(self, function: str) -> bool:
        """Check whether this step calls `function`. A step may leave out the plugin's name."""
        return self.function in (function, function.partition("-")[2])


def step_from_name(written: str, **fields: Any) -> Step:
    """Return a Step for a function name as a plan spells it, with `fields` as its other fields.

    A name like `Plugin.function` becomes `Plugin-function`, and the original is kept in
    `dotted_name`.
    """
    if parts := _DOTTED_NAME.fullmatch(written):
        return Step(f"{parts[1]}-{parts[2]}", dotted_name=written, **fields)
    return Step(written, **fields)


@dataclass(frozen=True)
class Rejection:
    """A Rejection says why a plan's text does not parse, and where, counting from 1."""

    reason: str
    line: int
    column: int


@dataclass(frozen=True)
class DroppedTag:
    """A DroppedTag is an XML tag that the old parser silently ignores.

    It is either a child of `<plan>` that is not a step, or a step that is not a child of `<plan>`.
    """

    tag: str
    parent: str
    line: int


@dataclass(frozen=True)
class Plan:
    """A Plan holds a plan's text and the steps in it, or the reason why the text does not parse.

    Making a Plan with too many steps raises PlanError.
    """

    text: str
    steps: tuple[Step, ...] = ()
    rejection: Rejection | None = None
    dropped: tuple[DroppedTag, ...] = ()
    # The XML comments that follow the last step.
    closing_comments: tuple[str, ...] = ()
    planner: str = "sequential"

    def __post_init__(self) -> None:
        if len(self.steps) > limits.PLAN_STEPS:
            raise PlanError(f"the plan is past the limit on steps, {limits.PLAN_STEPS:,}")

    def first_input(self, goal: str) -> str:
        """Return the first step's fallback input, which is the goal, or empty if not sequential."""
        return goal if self.planner == "sequential" else ""


def contract_for(step: Step, contracts: Sequence[Contract]) -> Contract | None:
    """Return the contract (the signature) of the function that a step calls, or None if unknown."""
    return next((contract for contract in contracts if step.refers_to(contract.name)), None)
