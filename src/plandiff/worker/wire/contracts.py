"""The description of a kernel function that a worker gives the host."""

from dataclasses import dataclass, field, replace
from typing import Any

# The parameters that the SDK fills in itself.
INJECTED = ("kernel", "service", "execution_settings", "arguments")

# What the old SDK calls the parameters of every OpenAPI operation.
GROUPED_ARGUMENTS = ("path_params", "query_params", "headers", "request_body")


@dataclass
class Parameter:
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


@dataclass
class Contract:
    """A function as one side's SDK sees it."""

    name: str
    description: str
    is_prompt: bool
    # Whether it is made from an OpenAPI file.
    is_operation: bool
    may_return_list: bool
    # The message of a `deprecated` decorator.
    deprecated: str | None
    file: str | None
    line: int | None
    parameters: list[Parameter]
    # Where functions get a context: whether this one takes it, and its own name for the input.
    takes_context: bool = False
    text_name: str = ""
    # The entries that its body takes from the context with no fallback, in lower case.
    insists_on: list[str] = field(default_factory=list)

    def parameter(self, name: str) -> Parameter | None:
        return next((parameter for parameter in self.parameters if parameter.name == name), None)

    def as_ported(self, port: "Contract") -> "Contract":
        """A context has no types, no case and no need of declarations, so the port's count."""
        if not (self.takes_context or self.text_name):
            return self
        twins = {parameter.name.lower(): parameter for parameter in port.parameters}
        if (
            self.text_name
            and "input" not in twins
            and (twin := twins.pop(self.text_name.lower(), None))
        ):
            twins["input"] = twin
        own = []
        for parameter in self.parameters:
            if twin := twins.pop(parameter.name, None):
                is_other = parameter.default and parameter.default != str(twin.default)
                default = parameter.default if is_other else twin.default
                parameter = replace(twin, description=parameter.description, default=default)
            own.append(parameter)
        return replace(self, parameters=[*own, *(twins.values() if self.takes_context else ())])

    @property
    def sees_every_argument(self) -> bool:
        """Whether arguments that it does not declare can reach it, or a function that it calls."""
        return self.is_prompt or self.takes_context or self.parameter("arguments") is not None
