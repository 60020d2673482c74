"""A function as one side's SDK sees it."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from plandiff.plans.plan import Step

# The parameters that the SDK fills in itself.
INJECTED = ("kernel", "service", "execution_settings", "arguments")


class Parameter(BaseModel):
    name: str
    description: str
    # The SDK's own word for the type, and the annotation as it was written.
    type: str
    annotation: str
    # The type that the SDK calls on an argument before the body gets it, if it does.
    converted_to: str | None
    required: bool
    # Encoded, as in a trace. The SDK does not tell no default from a default of None.
    default: Any


class Contract(BaseModel):
    name: str
    description: str
    is_prompt: bool
    may_return_list: bool
    # The message of a `deprecated` decorator.
    deprecated: str | None
    file: str | None
    line: int | None
    parameters: list[Parameter]

    def parameter(self, name: str) -> Parameter | None:
        return next((parameter for parameter in self.parameters if parameter.name == name), None)

    @property
    def sees_every_argument(self) -> bool:
        """Whether arguments that it does not declare can reach it, or a function that it calls."""
        return self.is_prompt or self.parameter("arguments") is not None


def contract_for(step: Step, contracts: Sequence[Contract]) -> Contract | None:
    return next((contract for contract in contracts if step.names(contract.name)), None)
